"""The function's hold on the agent's processes."""

import os
import select
import socket
import time
from contextlib import closing, suppress

from finch_agent.sandbox.channel import Channel
from finch_agent.sandbox.forks import ForkServer
from finch_agent.sandbox.messages import Load, Tidy
from finch_agent.sandbox.parent.nursery import ANSWER_SECONDS

MESSAGE_SECONDS = 10  # to send or read one that has begun


class Link:
    """A new fork. Messages go over `line`, and `bell` is for an order's calls to its ports."""

    def __init__(self, server: ForkServer) -> None:
        (line, their_line), (self.bell, their_bell) = socket.socketpair(), socket.socketpair()
        line.settimeout(MESSAGE_SECONDS)
        self.line, self._server = Channel(line), server
        with their_line, their_bell:
            self._fork = server.fork(their_line.fileno(), their_bell.fileno())

    def has_spoken(self, seconds: float) -> bool:
        """A process that has died has spoken too."""
        return bool(select.select([self.line.stream], [], [], max(0, seconds))[0])

    def signal(self, number: int) -> None:
        with suppress(OSError):  # a dead process shows on its line
            os.kill(self._fork.pid, number)

    def end(self) -> int:
        """Kills it and every process that it started. Returns its exit code."""
        with closing(self.line), self.bell:
            return self._server.end(self._fork)


class Import(Link):
    """The process that imports the agent. If nothing stands in the way, its bell then asks for forks."""

    def __init__(self, nursery: ForkServer) -> None:
        super().__init__(nursery)
        self.bell.settimeout(ANSWER_SECONDS)
        self._own_server, self.forked_at = ForkServer(self.bell), time.time()
        self.load: Load | None = None
        self.obstacle: str | None = None
        self.checker: Link | None = None  # serves no buyer, so it stays, with its caches
        self._forks: list[Link] = []
        self.asked: Load | Tidy | None = None  # and has not answered
        self.waited = 0.0  # for that answer

    def ask(self, message: Load | Tidy) -> None:
        self.asked, self.waited = message, 0.0
        with suppress(OSError):  # a dead process shows when we wait for it
            self.line.send(message)

    def is_lost(self) -> bool:
        """It has died, or did not answer its bell, which is then closed."""
        return self.bell.fileno() < 0 or self.has_spoken(0)

    def process_for(self, health: bool) -> Link:
        if self.obstacle:
            return self
        if health and self.checker:
            return self.checker
        self._forks.append(fork := Link(self._own_server))
        if health:
            self.checker = fork
        return fork

    def end_fork(self, fork: Link) -> int:
        if fork is self.checker:
            self.checker = None
        code = fork.end()
        self._forks.remove(fork)
        return code

    def end(self) -> int:
        code = super().end()
        for fork in self._forks:
            fork.end()
        return code
