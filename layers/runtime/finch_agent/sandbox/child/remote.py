"""The SDK's ports as the agent's process sees them: each use is a call to the function's `Ports`."""

import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from finch_agent.sandbox.channel import Channel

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
    """A `Host`. Whatever it does not define is a port."""

    def __init__(self, ask: Ask, now: Callable[[], float], pace: Callable[[float], float] = float) -> None:
        self._ask, self.now, self.pace = ask, now, pace
        self.pins: dict[object, tuple[object, Any]] = {}
        self.ended_at: float | None = None
        self.started_at = self.worker_ends_at = self.wait_seconds = 0.0

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: object) -> Any:
        result, ended_at = self._ask(name, arguments)
        self.ended_at = self.ended_at or ended_at
        if isinstance(result, BaseException):
            raise result
        return result
