"""The programs of one run, and when each is stopped.

A program that a model drives acts on its own, and takes a tool that has paused for one that failed. So it is
killed at any stop, unless it belongs to a step that may finish. Any other may be serving a call under way,
so at a pause it is killed once there is none. A clean-up may need it too, so after a cancel it lasts until
the handler has ended. An MCP server does nothing unasked, and always lasts until then.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import here, hook
from finch_agent.durable.outcomes import Ended, Failed, Pause, leaves
from finch_agent.errors import Canceled
from finch_agent.processes import is_running, with_descendants

MCP_CLIENTS = ("mcp.client.", "mcp.os.")


class Program:
    def __init__(self, watch: Watch, process: Any) -> None:
        self.watch, self.run, self.process = watch, watch.run, process
        self.starter, self.step, self.thread = here(), here().step, threading.current_thread()
        self.cleans_up, self.is_mcp_server = watch.run.cleaning, is_for_mcp()
        self.is_driven = False  # by a model
        self.is_killed = False
        self.on_kill: list[Callable[[], object]] = []

    def is_due(self) -> bool:
        stop = self.run.stop
        if self.is_killed or self.is_mcp_server or self.cleans_up:
            return False
        is_pause = not isinstance(stop, Ended | Failed)
        if not self.is_driven:
            return is_pause and self.run.durable and not self.run.tries
        return not (self.step and self.step.working and (is_pause or self.step.sheltered))

    def kill(self) -> None:
        """With its descendants. Each is frozen first, so that none starts another or sees its child die."""
        self.is_killed, frozen = True, set[int]()
        found = {self.process.pid} if is_running(self.process) else set()
        while found:
            _signal(found, signal.SIGSTOP)
            frozen |= found
            found = with_descendants(frozen) - frozen
        _signal(frozen, signal.SIGKILL)
        for each in self.on_kill:
            each()


class Programs:
    def __init__(self, watch: Watch) -> None:
        self._run, self._all = watch.run, list[Program]()
        self._unheard: list[Program] = []  # killed, though their starter has not been told why
        self.is_closed = False
        watch.run.followers.append(self._follow)
        watch.exits.callback(self._close)

    def add(self, program: Program) -> None:
        for ended in [each for each in self._all if each.process.returncode is not None and not each.on_kill]:
            with suppress(ValueError):  # another thread has removed it
                self._all.remove(ended)
        self._all.append(program)
        if self._run.durable:
            hook(sys.modules["subprocess"].Popen, "wait", self._wait)
            if runner := getattr(sys.modules.get("asyncio"), "Runner", None):
                hook(runner, "close", self._close_loop, by=__name__)
        if self._run.stop:  # it came while the program was starting
            self._follow()

    def _follow(self) -> None:
        for program in [each for each in self._all if each.is_due() and is_running(each.process)]:
            callers = [here(), *(each.caller for each in here().tries())]
            if isinstance(self._run.stop, Ended) and callers[-1] not in program.starter.lineage():
                self._run.pass_on()
            self._unheard.append(program)
            program.kill()

    def _wait(self, wait: Callable[..., Any], process: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return wait(process, *arguments, **keywords)
        finally:
            self._tell(lambda program: program.process is process)

    def _close_loop(self, close: Callable[[Any], None], runner: Any) -> None:
        """As the agent's own asyncio.run ends."""
        try:
            close(runner)
        finally:
            self._tell(lambda program: program.thread is threading.current_thread())

    def _tell(self, is_awaited: Callable[[Program], bool]) -> None:
        """Whoever waited for a killed program gets the stop, and not what the program had got to."""
        heard = list(filter(is_awaited, self._unheard))
        self._unheard = [each for each in self._unheard if each not in heard] if heard else self._unheard
        errors = leaves(error) if (error := sys.exception()) else []
        if heard and self._run.stop and not any(isinstance(each, Pause | Canceled) for each in errors):
            self._run.halt(self._run.stop)

    def _close(self) -> None:
        """After a whole order the others end with its process. The fixture's globals may hold them."""
        self.is_closed = True
        for program in list(self._all):
            if program.is_driven or (self._run.durable and (self._run.stop or self._run.busy)):
                program.kill()


def is_for_mcp() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith(MCP_CLIENTS):
        frame = frame.f_back
    return frame is not None


def _signal(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
