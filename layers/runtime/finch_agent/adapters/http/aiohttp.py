"""aiohttp, which google-genai's async client prefers to httpx whenever it is installed."""

import asyncio
from functools import wraps
from http.client import responses
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, plain_headers
from finch_agent.adapters.models.watch import spot


def hook(aiohttp: Any) -> None:
    send = aiohttp.ClientSession._request
    broken = aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError

    @wraps(send)
    async def watched(session: Any, method: str, target: Any, **options: Any) -> Any:
        url = session._build_url(target) if session._base_url else target
        if not (seen := spot(method, str(url))):
            return await send(session, method, target, **options)
        content = (
            options.get("data") if options.get("json") is None else session.json_serialize(options["json"])
        )
        if not (call := seen({**session.headers, **dict(options.get("headers") or {})}, content)):
            return await send(session, method, target, **options)

        async def attempt() -> Reply:
            head, chunks = Reply(), []
            try:
                async with await send(
                    session, method, target, **options | {"raise_for_status": False}
                ) as response:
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
        response = _response(aiohttp, session._build_url(target), reply)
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


def _response(aiohttp: Any, url: Any, reply: Reply) -> Any:
    """aiohttp has no public way to make a response, and its constructor changes between releases."""
    multidict, loop = import_module("multidict"), asyncio.get_running_loop()
    response = aiohttp.ClientResponse.__new__(aiohttp.ClientResponse)
    no_socket = SimpleNamespace(_reading_paused=False, resume_reading=lambda **_: None)
    content = aiohttp.StreamReader(no_socket, len(reply.body) + 2**16, loop=loop)
    content.feed_data(reply.body)
    content.feed_eof()
    vars(response).update(
        method="POST",
        status=reply.status,
        reason=responses.get(reply.status, ""),
        content=content,
        _headers=multidict.CIMultiDictProxy(multidict.CIMultiDict(reply.headers)),
        _raw_headers=tuple((name.encode(), value.encode()) for name, value in reply.headers.items()),
        _request_info=aiohttp.RequestInfo(
            url, "POST", multidict.CIMultiDictProxy(multidict.CIMultiDict()), url
        ),
        _url=url,
        _real_url=url,
        _loop=loop,
        _cache={},
        _traces=[],
    )
    return response
