"""httpx and httpx2. A model call is taken at `send`, and any other request at its transport."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import wraps
from typing import Any

from finch_agent.adapters.http import bodies, transports
from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, plain_headers
from finch_agent.adapters.models.watch import spot


def hook(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @wraps(send)
    def watched(client: Any, request: Any, **options: Any) -> Any:
        seen = spot(request.method, str(request.url))
        if not (call := seen and seen(request.headers, request.read())):
            with bodies.asking(bool(options.get("stream"))):
                return send(client, request, **options)
        arrival = _Arrival(httpx, request)

        def attempt(replaced: dict[str, str]) -> Reply:
            with arrival.trying(replaced):
                response = arrival.begin(send(client, request, **options | {"stream": True}))
                try:
                    arrival.chunks.extend(response.iter_bytes())
                finally:
                    response.close()
            return arrival.reply()

        response = arrival.response(call.perform(attempt))
        if not options.get("stream"):
            response.read()
        return response

    @wraps(send_async)
    async def watched_async(client: Any, request: Any, **options: Any) -> Any:
        seen = spot(request.method, str(request.url))
        if not (call := seen and seen(request.headers, await request.aread())):
            with bodies.asking(bool(options.get("stream"))):
                return await send_async(client, request, **options)
        arrival = _Arrival(httpx, request)

        async def attempt(replaced: dict[str, str]) -> Reply:
            with arrival.trying(replaced):
                response = arrival.begin(await send_async(client, request, **options | {"stream": True}))
                try:
                    async for chunk in response.aiter_bytes():
                        arrival.chunks.append(chunk)
                finally:
                    await response.aclose()
            return arrival.reply()

        response = arrival.response(await call.perform_async(attempt))
        if not options.get("stream"):
            await response.aread()
        return response

    transports.hook(httpx)
    httpx.Client.send, httpx.AsyncClient.send = watched, watched_async


class _Arrival:
    """As much of a reply as has come."""

    def __init__(self, httpx: Any, request: Any) -> None:
        self._httpx, self._request, self._began = httpx, request, time.monotonic()
        self._head = Reply()
        self.chunks: list[bytes] = []

    @contextmanager
    def trying(self, replaced: dict[str, str]) -> Iterator[None]:
        self._request.headers.update(replaced)
        httpx, self._head, self.chunks = self._httpx, Reply(), []
        try:
            yield
        except (httpx.UnsupportedProtocol, httpx.LocalProtocolError):  # a bad URL or header stays bad
            raise
        except (httpx.TransportError, httpx.DecodingError) as error:
            self._head = self._head.broken_by(error, isinstance(error, httpx.TimeoutException))

    def begin(self, response: Any) -> Any:
        self._head = Reply(response.status_code, plain_headers(response.headers))
        return response

    def reply(self) -> Reply:
        return self._head._replace(body=b"".join(self.chunks))

    def response(self, reply: Reply) -> Any:
        httpx = self._httpx
        if reply.lost:
            kind = httpx.ReadTimeout if reply.lost == "timeout" else httpx.ReadError
            error: Any = reply.error or kind(CUT_SHORT)
            error.request = self._request
            raise error
        headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
        stream = httpx.ByteStream(reply.body)
        response = httpx.Response(reply.status, headers=headers, stream=stream, request=self._request)
        response.elapsed = timedelta(seconds=time.monotonic() - self._began)
        return response
