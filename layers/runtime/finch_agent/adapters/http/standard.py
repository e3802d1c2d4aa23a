"""http.client, which urllib, httplib2 and xmlrpc use. It also makes the replies that urllib3 wraps.

A request is written to the connection in pieces, so it is collected there, and sent when its reply is wanted.
"""

import io
from collections.abc import Iterator
from functools import partial, wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from finch_agent.adapters.watching import current

if TYPE_CHECKING:
    from finch_agent.adapters.http.calls import Exchange, Incoming

BLOCK_BYTES = 64 * 1024


def hook(client: Any) -> None:
    connection = client.HTTPConnection
    send, getresponse, putrequest = connection.send, connection.getresponse, connection.putrequest

    @wraps(putrequest)
    def begun(self: Any, *arguments: Any, **keywords: Any) -> None:
        putrequest(self, *arguments, **keywords)
        is_carried = any(kind.__module__.startswith("urllib3") for kind in type(self).__mro__)
        vars(self)["_finch"] = True if current() and not is_carried else None

    @wraps(send)
    def collected(self: Any, data: Any) -> None:
        if (held := vars(self).get("_finch")) is True:  # this is its head
            self._finch = None
            if exchange := _begin(client, self, data):
                self._finch = exchange, data
                return None
        if not isinstance(held, tuple):
            return send(self, data)  # type: ignore[no-any-return]
        is_file = hasattr(data, "read")
        for chunk in iter(lambda: data.read(BLOCK_BYTES) or None, None) if is_file else _pieces(data):
            held[0].request.body.write(chunk.encode("latin-1") if isinstance(chunk, str) else chunk)
        return None

    @wraps(getresponse)
    def answered(self: Any) -> Any:
        if not isinstance(held := vars(self).pop("_finch", None), tuple):
            return getresponse(self)
        exchange, head = held

        def attempt(headers: dict[str, str]) -> "Incoming":
            old = [exchange.request.headers[name].encode("latin-1") for name in headers]
            send(self, head.replace(old[0], next(iter(headers.values())).encode("latin-1")) if old else head)
            for block in exchange.request.body:
                send(self, block)
            return arriving(response := getresponse(self), iter(partial(response.read1, BLOCK_BYTES), b""))

        try:
            return rebuilt(client, exchange, exchange.perform(attempt))
        finally:
            self._HTTPConnection__state = client._CS_IDLE  # as after any reply

    connection.putrequest, connection.send, connection.getresponse = begun, collected, answered


def arriving(response: Any, chunks: Iterator[bytes]) -> "Incoming":
    from finch_agent.adapters.http.calls import Incoming
    from finch_agent.adapters.http.records import Record

    record = Record(response.status, response.reason or "", list(response.headers.items()))
    return Incoming(record, chunks, response.close)


def rebuilt(client: Any, exchange: "Exchange", incoming: "Incoming") -> Any:
    """A real response, which reads from a socket that is not."""
    socket = SimpleNamespace(makefile=lambda *_: io.BufferedReader(_Wire(exchange, incoming), BLOCK_BYTES))
    response = client.HTTPResponse(socket, method=exchange.request.method)
    response.begin()
    response.will_close = False  # the real connection is dealt with
    return response


class _Wire(io.RawIOBase):
    def __init__(self, exchange: "Exchange", incoming: "Incoming") -> None:
        self._exchange, self._incoming, self._held = exchange, incoming, memoryview(b"")
        self._chunks = _travelling(exchange, incoming)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._held = self._held or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._held))
        buffer[:size], self._held = self._held[:size], self._held[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self._incoming.close:
                self._incoming.close()
            self._exchange.leave()


def _travelling(exchange: "Exchange", incoming: "Incoming") -> Iterator[bytes]:
    record = incoming.record
    lines = [
        f"HTTP/1.1 {record.status} {record.reason}",
        *(f"{name}: {value}" for name, value in record.headers),
    ]
    yield "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
    is_chunked = record.header("transfer-encoding").lower() == "chunked"
    for chunk in filter(None, exchange.chunks(incoming)):
        yield b"%x\r\n%s\r\n" % (len(chunk), chunk) if is_chunked else chunk
    yield b"0\r\n\r\n" * is_chunked


def _begin(client: Any, connection: Any, head: bytes) -> "Exchange | None":
    from finch_agent.adapters.http import calls

    lines = io.BytesIO(head)
    method, target, _ = lines.readline().decode("latin-1").split(" ")
    headers = dict(client.parse_headers(lines).items())
    scheme = "https" if connection.default_port == client.HTTPS_PORT else "http"
    host = headers.get("Host") or f"{connection.host}:{connection.port}"
    return calls.begin(method, target if "://" in target[:8] else f"{scheme}://{host}{target}", headers)


def _pieces(data: Any) -> Any:
    try:
        return [memoryview(data)]
    except TypeError:
        return data
