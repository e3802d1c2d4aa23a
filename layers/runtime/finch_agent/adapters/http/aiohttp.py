"""aiohttp. A model call is taken at the session, and any other request by the innermost middleware."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from http.client import responses
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from finch_agent.adapters.hooks import misfit
from finch_agent.adapters.http import calls
from finch_agent.adapters.http.incoming import Incoming
from finch_agent.adapters.http.records import Record
from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, plain_headers
from finch_agent.adapters.models.watch import spot
from finch_agent.adapters.watching import looking
from finch_agent.durable.branches import out_of_sight


def hook(aiohttp: Any) -> None:
    send = aiohttp.ClientSession._request
    broken = aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError

    @wraps(send)
    async def watched(session: Any, method: str, target: Any, **options: Any) -> Any:
        url = session._build_url(target) if session._base_url else target
        if not (seen := spot(method, str(url))):
            return await send(session, method, target, **_saving(aiohttp, session, options))
        content = (
            options.get("data") if options.get("json") is None else session.json_serialize(options["json"])
        )
        if not (call := seen({**session.headers, **dict(options.get("headers") or {})}, content)):
            return await send(session, method, target, **_saving(aiohttp, session, options))

        async def attempt(replaced: dict[str, str]) -> Reply:
            head, chunks, headers = Reply(), [], _headers(options.get("headers") or ()).copy()
            headers.update(replaced)
            try:
                ours = {"raise_for_status": False, "headers": headers}
                async with await send(session, method, target, **options | ours) as response:
                    head = Reply(response.status, plain_headers(response.headers))
                    async for chunk in response.content.iter_any():
                        chunks.append(chunk)
            except broken as error:
                head = head.broken_by(error, isinstance(error, TimeoutError))
            return head._replace(body=b"".join(chunks))

        reply = await call.perform_async(attempt)
        if reply.lost:
            kind = aiohttp.ServerTimeoutError if reply.lost == "timeout" else aiohttp.ClientConnectionError
            raise reply.error or kind(CUT_SHORT)
        info = aiohttp.RequestInfo(url := session._build_url(target), "POST", _headers(()), url)
        response = _response(
            aiohttp,
            info,
            Record(reply.status, responses.get(reply.status, ""), list(reply.headers.items()), reply.body),
        )
        response.content.feed_eof()
        check = (
            session.raise_for_status
            if options.get("raise_for_status") is None
            else options["raise_for_status"]
        )
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    aiohttp.ClientSession._request = watched


def _saving(aiohttp: Any, session: Any, options: dict[str, Any]) -> dict[str, Any]:
    if (watch := looking()) is None:
        return options
    if not (hasattr(session, "_middlewares") and hasattr(aiohttp.Payload, "as_bytes")):
        if not (watch.is_saving() or watch.options.budget):
            return options
        with watch.run.strictly():
            raise misfit("aiohttp", "3.12.1 or later is needed")
    given = session._middlewares if options.get("middlewares") is None else options["middlewares"]
    timeout = options.get("timeout", aiohttp.helpers.sentinel)
    timeout = session.timeout if timeout is aiohttp.helpers.sentinel else timeout
    total = getattr(timeout, "total", timeout)
    deadline = asyncio.get_running_loop().time() + total if total and total > 0 else None
    return options | {"middlewares": (*(given or ()), partial(_exchanged, aiohttp, deadline))}


async def _exchanged(aiohttp: Any, deadline: float | None, request: Any, handler: Any) -> Any:
    if (exchange := calls.begin(request.method, str(request.url), request.headers)) is None:
        with out_of_sight():
            return await handler(request)
    if request.body:
        exchange.request.body.write(
            await request.body.as_bytes()
        )  # a payload keeps what it cannot read again

    async def attempt(replaced: dict[str, str]) -> Incoming:
        request.headers.update(replaced)
        # The session stops its own alarm as `_request` ends, which a stream or a canceled effect outlasts.
        loop, timer = asyncio.get_running_loop(), request._timer
        alarm = loop.call_at(deadline, timer.timeout) if deadline and hasattr(timer, "timeout") else None
        disarm = alarm.cancel if alarm else lambda: None
        try:
            with timer:
                real = await handler(request)
        except BaseException:
            disarm()
            raise
        real.content.on_eof(disarm)

        async def close() -> None:
            disarm()
            real.release()

        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in real.raw_headers]
        head = Record(real.status, real.reason or "", headers)
        return Incoming(head, real.content.iter_any(), close, survives_cancel=True)

    with _spared(request._timer):
        incoming = await exchange.perform_async(attempt)
    response = _response(aiohttp, request.request_info, incoming.record._replace(body=b""))
    _feed(exchange, incoming, response)
    return response


@contextmanager
def _spared(timer: Any) -> Iterator[None]:
    """The timer of `total` cancels the tasks that are in it. Only the try is to be, so its error is saved."""
    tasks = getattr(timer, "_tasks", [])
    outside, tasks[:] = tasks[:], []
    try:
        yield
    finally:
        tasks.extend(outside)


def _feed(exchange: calls.Exchange, incoming: Incoming, response: Any) -> None:
    """A chunk is fetched when the reader has none left, so a stream is read no further than it is wanted."""
    content, first = response.content, iter([incoming.record.body])

    async def more(_: str) -> None:
        if chunk := next(first, b"") or await exchange.next_chunk(incoming):
            content.feed_data(chunk)
        else:
            content.feed_eof()

    def leave(method: Any) -> Any:
        exchange.leave()
        if incoming.close:
            with suppress(StopIteration):
                incoming.close().send(None)  # it awaits nothing
        return method()

    if not (incoming.rest or incoming.error) and incoming.record.ended:
        content.feed_data(incoming.record.body)
        content.feed_eof()
        return
    content.__class__ = type("StreamReader", (type(content),), {"__slots__": (), "_wait": staticmethod(more)})
    response.release, response.close = partial(leave, response.release), partial(leave, response.close)


def _headers(pairs: Any) -> Any:
    multidict = import_module("multidict")
    return multidict.CIMultiDictProxy(multidict.CIMultiDict(pairs))


def _response(aiohttp: Any, info: Any, record: Record) -> Any:
    """aiohttp has no public way to make a response, and its constructor changes between releases."""
    loop, response = asyncio.get_running_loop(), aiohttp.ClientResponse.__new__(aiohttp.ClientResponse)
    no_socket = SimpleNamespace(
        _reading_paused=False, resume_reading=lambda **_: None, pause_reading=lambda: None
    )
    content = aiohttp.StreamReader(no_socket, len(record.body) + 2**16, loop=loop)
    content.feed_data(record.body)
    raw = tuple(
        (name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in record.headers
    )
    headers = _headers((name.decode(), value.decode(errors="surrogateescape")) for name, value in raw)
    vars(response).update(
        method=info.method,
        version=aiohttp.HttpVersion11,
        status=record.status,
        reason=record.reason,
        content=content,
        _headers=headers,
        _raw_headers=raw,
        _raw_cookie_headers=tuple(headers.getall("set-cookie", ())) or None,
        _request_info=info,
        _url=info.url,
        _real_url=info.real_url,
        _loop=loop,
        _cache={},
        _traces=[],
    )
    return response
