"""urllib3, which requests and botocore send through. The seam is one try on one connection."""

from functools import wraps
from importlib import import_module
from typing import Any

from finch_agent.adapters.hooks import misfit
from finch_agent.adapters.http import standard
from finch_agent.adapters.watching import saving
from finch_agent.durable.branches import out_of_sight


def hook(urllib3: Any) -> None:
    make = urllib3.HTTPConnectionPool._make_request

    @wraps(make)
    def watched(pool: Any, connection: Any, method: str, target: str, *more: Any, **options: Any) -> Any:
        if (watch := saving()) is None:
            return make(pool, connection, method, target, *more, **options)
        from finch_agent.adapters.http import calls

        with watch.run.strictly():
            if more or not {"body", "headers", "response_conn", "preload_content"} <= options.keys():
                raise misfit("urllib3", "version 2 is needed")
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        url = (
            target
            if "://" in target[:8]
            else f"{pool.scheme}://{host}{f':{pool.port}' * bool(pool.port)}{target}"
        )
        if (exchange := calls.begin(method, url, options["headers"] or {})) is None:
            with out_of_sight():
                return make(pool, connection, method, target, **options)
        return _exchanged(
            urllib3,
            exchange,
            lambda **each: make(pool, connection, method, target, **each),
            pool,
            target,
            options,
        )

    urllib3.HTTPConnectionPool._make_request = watched


def _exchanged(
    urllib3: Any, exchange: Any, make: Any, pool: Any, target: str, options: dict[str, Any]
) -> Any:
    body, method = options["body"], exchange.request.method
    for chunk in urllib3.util.request.body_to_chunks(body, method, standard.BLOCK_BYTES).chunks or ():
        exchange.request.body.write(chunk.encode() if isinstance(chunk, str) else chunk)
    if not isinstance(body, str | bytes | bytearray | memoryview | None):
        body = exchange.request.body
    is_sent = False

    def attempt(replaced: dict[str, str]) -> Any:
        nonlocal is_sent
        headers = options["headers"]
        if replaced:
            headers = {name: replaced.get(name.lower(), value) for name, value in headers.items()}
        raw = {"body": body, "headers": headers, "preload_content": False, "decode_content": False}
        response, is_sent = make(**options | raw), True
        chunks = iter(lambda: response.read1(standard.BLOCK_BYTES, decode_content=False), b"")
        incoming = standard.arriving(response, chunks)
        incoming.close = lambda: (response.closed or response.close(), response.release_conn())
        return incoming

    incoming = exchange.perform(attempt)
    original = standard.rebuilt(import_module("http.client"), exchange, incoming)
    if not is_sent and options["response_conn"]:
        pool._put_conn(options["response_conn"])
    return urllib3.HTTPResponse(
        original,
        urllib3.HTTPHeaderDict(list(incoming.record.headers)),
        original.status,
        version=original.version,
        reason=original.reason,
        original_response=original,
        request_method=method,
        request_url=target,
        pool=pool,
        retries=options.get("retries"),
        preload_content=options["preload_content"],
        decode_content=options.get("decode_content", True),
        enforce_content_length=options.get("enforce_content_length", True),
    )
