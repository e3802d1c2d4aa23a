"""Passes on what the agent's processes print, in whole lines, so that no line of the log holds two things.

They all write to one pipe, which keeps their order. The runtime's own log lines go through it too, in pieces
that a pipe never splits, each between two copies of a random marker.
"""

import os
import select
import threading
from contextlib import suppress

from finch_agent import telemetry

PIPE_BYTES = 2**20  # the most that one can hold, so a read never ends inside a piece
MAX_LINE_BYTES = 256 * 1024  # CloudWatch splits longer lines too


class Output:
    def __init__(self) -> None:
        self._source, self._sink = os.pipe()
        os.set_blocking(self._source, False)
        self._marker = os.urandom(8).hex().encode()
        self._unfinished = [b"", b""]  # what was printed, and what was logged
        self._lock = threading.Lock()

    def adopt(self) -> None:
        """In the nursery, for it and all below it."""
        os.close(self._source)
        for descriptor in (1, 2):
            os.dup2(self._sink, descriptor)
        telemetry.write_to(_Pieces(self._sink, self._marker))

    def start(self) -> None:
        """Once the nursery has been forked."""
        threading.Thread(target=self._follow, daemon=True).start()

    def drain(self) -> None:
        """Before Lambda freezes us, and so that the next order's words start a line of their own."""
        with self._lock:
            self._read()
            for logged in (False, True):
                self._finish(logged)

    def _follow(self) -> None:
        while select.select([self._source], [], []):
            with self._lock:
                self._read()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            for index, piece in enumerate(os.read(self._source, PIPE_BYTES).split(self._marker)):
                logged = bool(index % 2)
                lines, end, self._unfinished[logged] = (self._unfinished[logged] + piece).rpartition(b"\n")
                if end:
                    _write(lines, logged)
                if len(self._unfinished[logged]) >= MAX_LINE_BYTES:
                    self._finish(logged)

    def _finish(self, logged: bool) -> None:
        if line := self._unfinished[logged]:
            self._unfinished[logged] = b""
            _write(line, logged)


class _Pieces:
    def __init__(self, sink: int, marker: bytes) -> None:
        self._sink, self._marker = sink, marker

    def write(self, text: str) -> None:
        data, size = text.encode(errors="backslashreplace"), select.PIPE_BUF - 2 * len(self._marker)
        for start in range(0, len(data), size):
            os.write(self._sink, self._marker + data[start : start + size] + self._marker)


def _write(lines: bytes, logged: bool) -> None:
    text = lines.decode(errors="replace")
    telemetry.write_lines(text if logged else telemetry.mask(text))
