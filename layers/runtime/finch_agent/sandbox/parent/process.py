"""The agent, seen from the function: imported once, and forked for each order."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from finch_agent import telemetry
from finch_agent.durable.outcomes import Postponed
from finch_agent.events import Event
from finch_agent.sandbox.messages import (
    CheckHealth,
    Imported,
    Job,
    Killed,
    Load,
    Spoiled,
    Starting,
    Tidy,
    Unloaded,
)
from finch_agent.sandbox.parent.links import Import, Link
from finch_agent.sandbox.parent.nursery import Nursery
from finch_agent.sandbox.parent.watch import Watch
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.secrets import Secret

if TYPE_CHECKING:
    from finch_agent.sandbox.parent.ports import Ports

IMPORT_SECONDS = 180
STALE_SECONDS = 10  # longer than a start can take, so the sandbox has been frozen since
FLUSH_SECONDS = 2  # for an order's libraries to send their traces


class AgentProcess:
    def __init__(
        self,
        load: Callable[[str, dict[str, str]], Load],
        secret: Secret[dict[str, str]] | None,
        nursery: Nursery,
    ) -> None:
        """`load` takes the agent's folder and its secrets."""
        self._load, self._secret, self._nursery = load, secret, nursery
        self._import: Import | None = None
        self._failed = False  # the last import did
        self._failure: str | None = None  # why, if that was seen as it happened
        self._shunned: set[str] = set()  # packages that spoiled a process when it learned them
        self._flush_was_cut = False
        self.warning: str | None = None  # why each order has to wait for an import

    def fork(self) -> Import:
        if self._import is None:
            try:
                self._import = Import(self._nursery)
            except OSError:  # the nursery was killed
                self._nursery = self._nursery.replace()
                self._import = Import(self._nursery)
        return self._import

    def fetch_secrets(self) -> dict[str, str]:
        """After a failed import, look for newer ones: a missing secret is the usual cause."""
        secrets = self._secret.get(suspect=self._failed) if self._secret else {}
        telemetry.hide(secrets)
        return secrets

    def begin_import(self) -> Import:
        load = self._load(self._nursery.folder, self.fetch_secrets())
        if (process := self._import) and not process.asked and process.has_spoken(0):
            telemetry.logger.warning("the agent's process died while idle", cause=_death(self._discard()))
        elif process and process.load not in (None, load):  # module-level clients hold the old secrets
            self._discard()
        elif process and not process.asked and process.checker and process.checker.has_spoken(0):
            self._end(process, process.checker, [])
        return self._start(load)

    def await_import(self, until: float) -> None:
        """Whatever comes of it is kept for `ready`."""
        if self._import and self._import.asked:
            self._import.has_spoken(until - time.time())

    def ready(self, until: float) -> Starting | Unloaded | None:
        """None once the agent is imported. Raises Unavailable for trouble that is ours."""
        process = self.begin_import()
        if (asked := process.asked) is None:
            return None
        # Only the waits count, since Lambda freezes the import between requests.
        began = time.time()
        stale = not process.waited and began - process.forked_at > STALE_SECONDS
        spoke = process.has_spoken(min(until - began, IMPORT_SECONDS - process.waited))
        process.waited += time.time() - began
        if not spoke and process.waited < IMPORT_SECONDS:
            return Starting(self._failure)
        answer = self._hear(process) if spoke else Unloaded(f"The import took {IMPORT_SECONDS} s.")
        self._nursery.output.drain()
        if isinstance(answer, Imported):
            process.asked, process.obstacle = None, answer.obstacle
            self._failed, self._failure = False, None
            self._warn_of(answer)
            return self.ready(until) if isinstance(asked, Tidy) else None  # it may have died since
        self._discard()  # a package that was stopped half-way never imports in that process again
        if isinstance(asked, Tidy):
            blamed = answer.modules if isinstance(answer, Spoiled) else asked.modules
            self._shunned |= set(map(_package, blamed))
            telemetry.logger.warning("the agent is imported again", cause=telemetry.describe(answer.cause))
            return self.ready(until)
        self._failed = True
        if stale:  # its cause may be long gone, or be the freeze itself, in a network call
            return self.ready(until)
        self._failure = answer.cause
        if isinstance(answer, Postponed):
            raise Unavailable(answer.cause)
        return Unloaded(answer.cause)

    def run(self, job: Job, until: float, ports: "Ports | None" = None) -> Any:
        """The job's own outcome, TimedOut or Killed. The agent must be ready."""
        imported, is_health = self._import, isinstance(job, CheckHealth)
        assert imported and not imported.asked
        process: Link = imported
        try:
            try:
                process = imported.process_for(is_health)
                process.line.send((job, telemetry.ids))
                outcome = (watch := Watch(process, until, ports)).follow()
            except (EOFError, OSError):
                return Killed(_death(self._end(imported, process, [])))
            finally:
                if ports:
                    ports.close()
            if not is_health and watch.modules is not None:
                self._await_flush(process, watch.until)
            if not is_health or watch.timed_out or isinstance(outcome, Killed):
                self._end(imported, process, watch.modules or [])
            elif process is not imported:
                imported.ask(Tidy([], keep_files=True))
            return outcome
        except BaseException:  # our own time is up
            self._discard()
            raise
        finally:
            self._nursery.output.drain()

    def _await_flush(self, process: Link, until: float) -> None:
        if not process.has_spoken(min(FLUSH_SECONDS, until - time.time())) and not self._flush_was_cut:
            self._flush_was_cut = True
            telemetry.logger.warning("a library was slow to exit, so an order's traces may be lost")

    def _end(self, imported: Import, process: Link, modules: list[str]) -> int:
        """Returns its exit code. The next order's process is got ready meanwhile."""
        code = self._discard() if process is imported else imported.end_fork(process)
        if process is imported or imported.is_lost():
            assert imported.load
            self._discard()
            with suppress(OSError):  # `ready` tries again
                self._start(imported.load)
        else:
            imported.ask(Tidy([name for name in modules if _package(name) not in self._shunned]))
        return code

    def _start(self, load: Load) -> Import:
        if (process := self.fork()).load is None:
            process.load = load
            process.ask(load)
        return process

    def _hear(self, process: Import) -> Imported | Spoiled | Unloaded | Postponed:
        try:
            answer: Imported | Spoiled | Unloaded | Postponed = process.line.receive()
        except (EOFError, OSError):
            return Unloaded(f"While the agent was being imported: {_death(self._discard())}")
        return answer

    def _warn_of(self, answer: Imported) -> None:
        if answer.obstacle and self.warning is None:
            self.warning = telemetry.redact(
                f"Importing the agent leaves {answer.obstacle}, which two orders cannot share. So each order "
                f"waits for an import of its own, which took {answer.seconds:.1f} s. To save that, start it "
                "inside the handler."
            )
            telemetry.logger.warning(Event.IMPORT_REPEATED, cause=self.warning)

    def _discard(self) -> int:
        """Returns the imported process's exit code."""
        process, self._import = self._import, None
        return process.end() if process else 0


def _package(module: str) -> str:
    return module.partition(".")[0]


def _death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "The agent's process was killed. It may have run out of memory: try a higher MemoryMb."
    how = f"of the signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with the exit code {code}"
    return f"The agent's process died {how}."
