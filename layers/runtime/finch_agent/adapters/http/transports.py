"""Where httpx hands one request to a transport."""

from collections.abc import AsyncIterator, Iterator
from functools import wraps
from typing import Any

from finch_agent.adapters.http import calls
from finch_agent.adapters.http.identity import Body
from finch_agent.adapters.http.incoming import Incoming
from finch_agent.adapters.http.records import Record
from finch_agent.adapters.watching import looking
from finch_agent.durable.branches import out_of_sight


def hook(httpx: Any) -> None:
    streams = httpx.SyncByteStream, httpx.AsyncByteStream
    sent, heard = type("Sent", (_Sent, *streams), {}), type("Heard", (_Heard, *streams), {})

    def wrap(client: Any) -> None:
        choose = client._transport_for_url

        @wraps(choose)
        def chosen(self: Any, url: Any) -> Any:
            transport = choose(self, url)
            is_in_process = isinstance(transport, httpx.ASGITransport | httpx.WSGITransport)
            return _Saving(httpx, transport, sent, heard) if looking() and not is_in_process else transport

        client._transport_for_url = chosen

    wrap(httpx.Client)
    wrap(httpx.AsyncClient)


class _Saving:
    def __init__(self, httpx: Any, transport: Any, sent: type, heard: type) -> None:
        self._httpx, self._transport, self._sent, self._heard = httpx, transport, sent, heard

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: Any) -> Any:
        if (exchange := calls.begin(request.method, str(request.url), request.headers)) is None:
            with out_of_sight():
                return self._transport.handle_request(request)
        for chunk in request.stream:
            exchange.request.body.write(chunk)

        def attempt(replaced: dict[str, str]) -> Incoming:
            real = self._transport.handle_request(self._ready(request, exchange, replaced))
            return Incoming(_head(real), iter(real.stream), real.stream.close)

        return self._response(exchange, exchange.perform(attempt))

    async def handle_async_request(self, request: Any) -> Any:
        if (exchange := calls.begin(request.method, str(request.url), request.headers)) is None:
            with out_of_sight():
                return await self._transport.handle_async_request(request)
        async for chunk in request.stream:
            exchange.request.body.write(chunk)

        async def attempt(replaced: dict[str, str]) -> Incoming:
            real = await self._transport.handle_async_request(self._ready(request, exchange, replaced))
            return Incoming(_head(real), aiter(real.stream), real.stream.aclose)

        return self._response(exchange, await exchange.perform_async(attempt))

    def _ready(self, request: Any, exchange: calls.Exchange, replaced: dict[str, str]) -> Any:
        request.headers.update(replaced)
        if not isinstance(request.stream, self._httpx.ByteStream):
            request.stream = self._sent(exchange.request.body)
        return request

    def _response(self, exchange: calls.Exchange, incoming: Incoming) -> Any:
        record = incoming.record
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in record.headers]
        extensions = {"reason_phrase": record.reason.encode()}
        stream = self._heard(exchange, incoming)
        return self._httpx.Response(record.status, headers=headers, stream=stream, extensions=extensions)


class _Sent:
    def __init__(self, body: Body) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for block in self._body:
            yield block


class _Heard:
    def __init__(self, exchange: calls.Exchange, incoming: Incoming) -> None:
        self._exchange, self._incoming = exchange, incoming

    def __iter__(self) -> Iterator[bytes]:
        return self._exchange.chunks(self._incoming)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._exchange.chunks_async(self._incoming)

    def close(self) -> None:
        if self._incoming.close:
            self._incoming.close()
        self._exchange.leave()

    async def aclose(self) -> None:
        self._exchange.leave()
        if self._incoming.close:
            await self._incoming.close()


def _head(response: Any) -> Record:
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
    return Record(response.status_code, response.reason_phrase, headers)
