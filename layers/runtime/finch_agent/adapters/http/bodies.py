"""How much of a reply's body is read before the agent sees the reply, and so what its row can hold."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from finch_agent.adapters.http.incoming import Incoming
from finch_agent.adapters.http.records import STREAMED, TOO_LARGE, WHOLE, Record

STREAMS = re.compile(r"event-stream|ndjson|jsonl|json-seq|stream\+json|x-mixed-replace|eventstream|^audio/")
WAIT_SECONDS = 1.0  # a body of no stated length that takes longer may never end

_piecemeal = ContextVar[bool | None]("finch_piecemeal", default=None)


@contextmanager
def asking(piecemeal: bool) -> Iterator[None]:
    """Round a request, for a client that knows whether the agent wants the body piece by piece."""
    token = _piecemeal.set(piecemeal)
    try:
        yield
    finally:
        _piecemeal.reset(token)


class Intake:
    """The body of one reply, for as long as it is small enough to store."""

    def __init__(self, method: str, most: int, always_ends: bool = False) -> None:
        self._method, self._most, self._size, self._always_ends = method, most, 0, always_ends
        self._chunks: list[bytes] = []
        self.encoding = WHOLE

    @property
    def body(self) -> bytes:
        return b"".join(self._chunks)

    def keep(self, chunk: bytes) -> bool:
        """False once it is too large."""
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > self._most:
            self.encoding = TOO_LARGE
        return self.encoding != TOO_LARGE

    def read(self, incoming: Incoming) -> None:
        may_be_endless, deadline = self._examine(incoming.record), time.monotonic() + WAIT_SECONDS
        while self.encoding == WHOLE:
            left = deadline - time.monotonic()
            if may_be_endless and incoming.ready and not (left > 0 and incoming.ready(left)):
                self.encoding = STREAMED
            elif (chunk := next(incoming.rest, None)) is None or not self.keep(chunk):
                return

    async def read_async(self, incoming: Incoming) -> None:
        import asyncio

        may_be_endless = self._examine(incoming.record)
        wait = asyncio.timeout(WAIT_SECONDS if may_be_endless and incoming.survives_cancel else None)
        try:
            async with wait:
                while self.encoding == WHOLE and (chunk := await anext(incoming.rest, None)) is not None:
                    self.keep(chunk)
        except TimeoutError:
            if not wait.expired():
                raise
            self.encoding = STREAMED

    def _examine(self, head: Record) -> bool:
        """Settle what the head can. True if only time will tell whether it is a stream."""
        if self._method == "HEAD" or self._always_ends:
            return False
        if length := head.header("content-length"):
            if length.isdecimal() and int(length) > self._most:
                self.encoding = TOO_LARGE
            return False
        is_stream = _piecemeal.get() or STREAMS.search(head.header("content-type"))
        if is_stream and head.status in (200, 201, 202, 206):
            self.encoding = STREAMED
        return _piecemeal.get() is not False
