"""urllib3, which requests and botocore send through. The seam is one try on one connection."""

from collections.abc import Iterator
from functools import partial, wraps
from importlib import import_module
from typing import Any

from finch_agent.adapters.hooks import misfit
from finch_agent.adapters.http import standard
from finch_agent.adapters.watching import current
from finch_agent.durable.branches import out_of_sight

OPTIONS = {"body", "headers", "retries", "response_conn", "preload_content"}
PASSED_ON = ("retries", "preload_content", "decode_content", "enforce_content_length")


def hook(urllib3: Any) -> None:
    make = urllib3.HTTPConnectionPool._make_request

    @wraps(make)
    def watched(pool: Any, connection: Any, method: str, target: str, *more: Any, **options: Any) -> Any:
        send = partial(make, pool, connection, method, target)
        if (watch := current()) is None:
            return send(*more, **options)
        from finch_agent.adapters.http import calls

        if more or not options.keys() >= OPTIONS:
            with watch.run.strictly():
                raise misfit("urllib3", "version 2 is needed")
        host = (f"[{pool.host}]" if ":" in pool.host else pool.host) + f":{pool.port}" * bool(pool.port)
        url = target if "://" in target[:8] else f"{pool.scheme}://{host}{target}"
        if (exchange := calls.begin(method, url, options["headers"] or {}, or_model=True)) is None:
            with out_of_sight():
                return send(**options)
        body = options["body"]
        for chunk in urllib3.util.request.body_to_chunks(body, method, standard.BLOCK_BYTES).chunks or ():
            exchange.request.body.write(chunk.encode() if isinstance(chunk, str) else chunk)
        if not isinstance(body, str | bytes | bytearray | memoryview | None):
            options["body"] = exchange.request.body
        incoming = exchange.perform(partial(_attempt, send, connection, options))
        original = standard.rebuilt(import_module("http.client"), exchange, incoming)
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
            connection=options["response_conn"],
            **{name: options[name] for name in PASSED_ON if name in options},
        )

    urllib3.HTTPConnectionPool._make_request = watched


def _attempt(send: Any, connection: Any, options: dict[str, Any], replaced: dict[str, str]) -> Any:
    """The response that the agent gets is the one that gives the connection back to its pool."""
    raw: dict[str, Any] = {"response_conn": None, "preload_content": False, "decode_content": False}
    if replaced:
        raw["headers"] = {name: replaced.get(name.lower(), each) for name, each in options["headers"].items()}
    is_read = False

    def chunks() -> Iterator[bytes]:
        nonlocal is_read
        yield from iter(partial(response.read1, standard.BLOCK_BYTES, decode_content=False), b"")
        is_read = True

    def close() -> None:
        response.close()
        if not is_read:
            connection.close()

    try:
        response = send(**options | raw)
    except BaseException:
        connection.close()
        raise
    beneath = None if options["preload_content"] else getattr(response, "_original_response", None)
    return standard.arriving(response, chunks(), close, beneath)
