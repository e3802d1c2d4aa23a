"""Follows one job: serves its ports, and stops it when its time is up or its task has ended.

Agent code can take a signal away, swallow any exception, block in C, or leave a lock held when it is
stopped. So to stop a handler we raise in it once, give it a moment, and then give its process up.
"""

import select
import socket
import threading
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from finch_agent.durable.outcomes import TimedOut
from finch_agent.sandbox.channel import Channel
from finch_agent.sandbox.messages import TASK_ENDED, TIME_UP, Killed
from finch_agent.sandbox.parent.links import Link

if TYPE_CHECKING:  # a Direct call has no ports, and needs no DynamoDB
    from finch_agent.sandbox.parent.ports import Ports

UNWIND_SECONDS = 0.6  # for `finally` blocks, once the time is up
TICK_SECONDS = 0.25


class Watch:
    def __init__(self, process: Link, until: float, ports: "Ports | None") -> None:
        self._process, self.until, self._ports = process, until, ports
        self._rang_at = 0.0
        self.timed_out = False
        self.modules: list[str] | None = None  # that the job had to import, once it has answered

    def follow(self) -> Any:
        """The outcome. Raises EOFError or OSError if the process dies."""
        line, bell = self._process.line, self._process.bell
        while True:
            seconds = max(0, min(TICK_SECONDS, self.until - time.time()))
            readable = select.select([line.stream, bell], [], [], seconds)[0]
            if line.stream in readable:
                outcome, self.modules = line.receive()
                return outcome
            if readable:
                self._answer(socket.recv_fds(bell, 1, 1)[1])
            if outcome := self._hurry():
                return outcome

    def _hurry(self) -> TimedOut | Killed | None:
        now, ports = time.time(), self._ports
        if now >= self.until and self.timed_out:
            return TimedOut("The handler did not stop when its time was up, so its process was killed.")
        if now >= self.until:
            self.timed_out, self.until = True, now + UNWIND_SECONDS
            self._process.signal(TIME_UP)
        elif ports and not self.timed_out:
            ports.watch()
            if ports.out_of_grace:
                return Killed("A step went on after its task had ended, so its process was killed.")
            if ports.interrupting and now - self._rang_at >= TICK_SECONDS:
                self._rang_at = now
                self._process.signal(TASK_ENDED)
        return None

    def _answer(self, descriptors: list[int]) -> None:
        """In a thread, so that a slow upload holds up neither this watch nor the agent's other threads."""
        for descriptor in descriptors:
            channel = Channel(socket.socket(fileno=descriptor))
            threading.Thread(target=_serve, args=(channel, self._ports), daemon=True).start()


def _serve(channel: Channel, ports: "Ports | None") -> None:
    with closing(channel), suppress(EOFError, OSError):  # the job is over, or the caller was interrupted
        while ports:
            channel.send(ports.serve(*channel.receive()))
