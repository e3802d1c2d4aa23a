"""http.client, which urllib, httplib2 and xmlrpc use. It also makes the replies that urllib3 wraps.

A request is written to the connection in pieces, so it is collected there, and sent once it is whole.
"""

import io
import selectors
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from itertools import chain
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from finch_agent.adapters.watching import current
from finch_agent.durable.branches import out_of_sight

if TYPE_CHECKING:
    from finch_agent.adapters.http.calls import Exchange
    from finch_agent.adapters.http.incoming import Incoming

BLOCK_BYTES = 64 * 1024


def hook(client: Any) -> None:
    kind = client.HTTPConnection
    putrequest, send, request, getresponse = kind.putrequest, kind.send, kind.request, kind.getresponse

    @wraps(putrequest)
    def begun(self: Any, *arguments: Any, **keywords: Any) -> None:
        putrequest(self, *arguments, **keywords)
        is_carried = any(each.__module__.startswith("urllib3") for each in type(self).__mro__)
        self._finch = _Held(client, self, send, getresponse) if current() and not is_carried else None

    @wraps(send)
    def collected(self: Any, data: Any) -> None:
        if not ((held := vars(self).get("_finch")) and held.take(data)):
            self._finch = None
            with out_of_sight():
                send(self, data)

    @wraps(request)
    def requested(self: Any, *arguments: Any, **keywords: Any) -> None:
        request(self, *arguments, **keywords)
        if held := vars(self).get("_finch"):
            held.perform()
            if getattr(held.error, "finch_unsent", False):  # urllib makes a URLError only of these
                self._finch = None
                raise held.error

    @wraps(getresponse)
    def answered(self: Any) -> Any:
        if not (held := vars(self).get("_finch")) or not held.exchange:
            return getresponse(self)
        held.perform()
        self._finch = None
        if held.error:
            raise held.error
        return rebuilt(client, held.exchange, held.incoming)

    kind.putrequest, kind.send, kind.request, kind.getresponse = begun, collected, requested, answered


class _Held:
    """One request on a connection."""

    def __init__(self, client: Any, connection: Any, send: Any, getresponse: Any) -> None:
        self._client, self._connection, self._send, self._getresponse = client, connection, send, getresponse
        self._head = b""
        self.exchange: Any = None
        self.incoming: Incoming | None = None
        self.error: Exception | None = None

    def take(self, data: Any) -> bool:
        """False if the request is to pass untouched. Its head is the first thing that is sent."""
        if not self._head:
            self._head, self.exchange = data, _begin(self._client, self._connection, data)
            return self.exchange is not None
        for chunk in (
            iter(lambda: data.read(BLOCK_BYTES) or None, None) if hasattr(data, "read") else _pieces(data)
        ):
            self.exchange.request.body.write(chunk.encode("latin-1") if isinstance(chunk, str) else chunk)
        return True

    def perform(self) -> None:
        if self.incoming or self.error:
            return
        self._connection._finch = None
        try:
            self.incoming = self.exchange.perform(self._attempt)
        except Exception as error:
            self.error = error
        finally:
            self._connection._HTTPConnection__state = self._client._CS_IDLE  # as after any reply
        self._connection._finch = self

    def _attempt(self, replaced: dict[str, str]) -> "Incoming":
        connection, request, head, is_sent = self._connection, self.exchange.request, self._head, False
        for name, value in replaced.items():
            head = head.replace(
                f": {request.headers[name]}\r\n".encode("latin-1"), f": {value}\r\n".encode("latin-1")
            )
        try:
            for block in chain([head], request.body):
                self._send(connection, block)
            connection._HTTPConnection__state, is_sent = self._client._CS_REQ_SENT, True
            response = self._getresponse(connection)
        except Exception as error:
            vars(error)["finch_unsent"] = not is_sent
            connection.close()
            raise
        return arriving(response, _read(self._client, response), response.close, response)


def _read(client: Any, response: Any) -> Iterator[bytes]:
    yield from iter(partial(response.read1, BLOCK_BYTES), b"")
    if response.length:  # read1 does not mind
        raise client.IncompleteRead(b"", response.length)


def arriving(response: Any, chunks: Iterator[bytes], close: Callable[[], None], beneath: Any) -> "Incoming":
    """`beneath` is http.client's own response, or None if the agent will read the body whole."""
    from finch_agent.adapters.http.incoming import Incoming
    from finch_agent.adapters.http.records import Record

    head = Record(response.status, response.reason or "", list(response.headers.items()))
    return Incoming(head, chunks, close, ready=None if beneath is None else partial(_is_ready, beneath))


def _is_ready(response: Any, seconds: float) -> bool:
    """It takes nothing, since a read that has timed out cannot be taken up again."""
    wire = getattr(getattr(getattr(response, "fp", None), "raw", None), "_sock", None)
    if not isinstance(wire, socket.socket) or response.length == 0:
        return True
    timeout, held = wire.gettimeout(), b""
    if timeout is not None and timeout <= seconds:  # the client's own limit comes first
        return True
    wire.settimeout(0)
    try:
        held = response.fp.peek(1)
    except OSError as error:
        if not type(error).__name__.startswith("SSLWant"):
            raise
    finally:
        wire.settimeout(timeout)
    framing = 2 if response.chunked and response.chunk_left == 0 else 0  # the line break after a chunk
    if len(held) > framing or getattr(wire, "pending", int)():
        return True
    with selectors.DefaultSelector() as selector:
        selector.register(wire, selectors.EVENT_READ)
        return bool(selector.select(seconds))


def rebuilt(client: Any, exchange: "Exchange", incoming: "Incoming") -> Any:
    """A real response, which reads from a socket that is not."""
    wire = _Wire(client, exchange, incoming)
    no_socket = SimpleNamespace(makefile=lambda *_: io.BufferedReader(wire, BLOCK_BYTES))
    response = client.HTTPResponse(no_socket, method=exchange.request.method)
    response.begin()
    response.will_close = False  # the real connection is dealt with
    return response


class _Wire(io.RawIOBase):
    def __init__(self, client: Any, exchange: "Exchange", incoming: "Incoming") -> None:
        self._exchange, self._incoming, self._held = exchange, incoming, memoryview(b"")
        self._chunks = _travelling(client, exchange, incoming)
        self._error: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._error:  # or the generator that it ended would look like the end of the body
            raise self._error
        try:
            self._held = self._held or memoryview(next(self._chunks, b""))
        except Exception as error:
            self._error = error
            raise
        size = min(len(buffer), len(self._held))
        buffer[:size], self._held = self._held[:size], self._held[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self._incoming.close:
                self._incoming.close()
            self._exchange.leave()


def _travelling(client: Any, exchange: "Exchange", incoming: "Incoming") -> Iterator[bytes]:
    record = incoming.record
    lines = [
        f"HTTP/1.1 {record.status} {record.reason}",
        *(f"{name}: {value}" for name, value in record.headers),
    ]
    yield "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
    is_chunked = record.header("transfer-encoding").lower() == "chunked"
    # Where a body falls short of its length, the response that reads this finds that out in its own way.
    with suppress(*() if is_chunked else (client.IncompleteRead,)):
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
    return calls.begin(
        method, target if "://" in target[:8] else f"{scheme}://{host}{target}", headers, or_model=True
    )


def _pieces(data: Any) -> Any:
    try:
        return [memoryview(data)]
    except TypeError:
        return data
