"""The SDK's ports as the agent's process sees them: each use is a call to the function's `Ports`."""

import socket
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document
from finch_agent.sandbox.channel import Channel
from finch_agent.sdk.replay.ports import Entry, Host

# Given a port's name and arguments: its result or error, and when the task ended, if it has.
Ask = Callable[[str, tuple[Any, ...]], tuple[Any, float | None]]


class Lines:
    """A call has a line to itself, so threads never queue, and an interrupted call garbles no other.

    A new line costs the function a thread, so one whose call came to its end is used again.
    """

    def __init__(self, bell: socket.socket) -> None:
        self._bell = bell
        self._idle: list[Channel] = []

    def ask(self, name: str, arguments: tuple[Any, ...]) -> Any:
        try:
            line = self._idle.pop()
        except IndexError:
            line = self._open()
        try:
            line.send((name, arguments))
            reply = line.receive()
        except BaseException:
            line.close()
            raise
        self._idle.append(line)
        return reply

    def hang_up(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _open(self) -> Channel:
        ours, theirs = socket.socketpair()
        ours.settimeout(None)  # the agent may have set a default
        theirs.settimeout(None)
        with theirs:
            socket.send_fds(self._bell, [b"?"], [theirs.fileno()])
        return Channel(ours)


class Remote:
    def __init__(self, ask: Ask, now: Callable[[], float]) -> None:
        self._ask, self._now = ask, now
        self.ended_at: float | None = None
        self.worker_ends_at = self.started_at = 0.0
        self.host = Host(self, self, now, {}, self)

    def entries(self) -> Iterable[Entry]:
        return [
            Entry(name, facts, partial(self._value, stored), asked and partial(self._value, asked))
            for name, facts, stored, asked in self._call("rows")
        ]

    def save(self, name: str, facts: Document, value: bytes = b"") -> None:
        self._call("save", name, facts, value)

    def keep(self, sha256: str, source: Path) -> None:
        self._call("keep", sha256, source)

    def fetch(self, sha256: str, sink: Path) -> None:
        self._call("fetch", sha256, sink)

    def download(self, file: FilePart, sink: Path) -> None:
        self._call("download", file, sink)

    def upload(self, slot: Slot, artifact: Artifact, source: Path, tried_before: bool, insist: bool) -> bool:
        return bool(self._call("upload", slot, artifact, source, tried_before, insist))

    def recall(self) -> bytes:
        return bytes(self._call("recall"))

    def remember(self, value: bytes) -> None:
        self._call("remember", value)

    def checkpoint(self, progress: Document | None) -> None:
        self._call("checkpoint", progress)

    def allow(self, seconds: float) -> None:
        self._call("allow", seconds)

    def seconds_left(self) -> float:
        return self.worker_ends_at - self._now()

    def _value(self, stored: bytes | str) -> bytes:
        return stored if isinstance(stored, bytes) else bytes(self._call("load", stored))

    def _call(self, name: str, *arguments: object) -> Any:
        result, ended_at = self._ask(name, arguments)
        self.ended_at = self.ended_at or ended_at
        if isinstance(result, BaseException):
            raise result
        return result
