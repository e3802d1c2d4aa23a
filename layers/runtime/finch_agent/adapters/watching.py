"""Where the adapters meet the running handler. Outside one, as in a health check, they change nothing."""

import importlib
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from contextvars import ContextVar
from threading import RLock, current_thread
from types import FrameType
from typing import Any, TypeVar, cast

from finch_agent.adapters import hooks
from finch_agent.adapters.options import Options
from finch_agent.durable.branches import here, is_foreign, unseen
from finch_agent.durable.changes import Changes
from finch_agent.durable.handlers import call
from finch_agent.durable.outcomes import causes
from finch_agent.durable.row import Kind, State
from finch_agent.durable.run import Run
from finch_agent.durable.waking import waking
from finch_agent.errors import Busy
from finch_agent.layer import is_the_agents

T = TypeVar("T")

UNMARKED = (Kind.QUESTION, Kind.DIVERGED)  # these have no branch in any release
_IMPORTS = getattr(importlib._bootstrap, "_module_locks", True)  # empty unless an import is under way

only_counted = ContextVar("finch_only_counted", default=False)  # set where no replay would make the call


class Watch:
    """One run, as the adapters see it."""

    def __init__(self, run: Run, options: Options, handler: Callable[..., Any]) -> None:
        self.run, self.options = run, options
        self.home = getattr(sys.modules.get(getattr(handler, "__module__", "")), "__file__", None)
        # A task that an earlier release began has no rows for its requests, so it goes on as it began.
        is_earlier = any(
            row.branch is None and row.replayed and row.kind not in UNMARKED
            for row in run.ledger.rows.values()
        )
        self.saves = run.durable and options.autosave and not is_earlier
        self._meters = options.budget is not None or bool(options.prices)  # any POST may then be a model's
        self.exits = ExitStack()  # closed once the handler has ended, and the calls under way are saved
        self.on_busy: list[Callable[[], object]] = []
        self._parts: dict[object, Any] = {}
        self._lock, self._pid = RLock(), os.getpid()

    def is_saving(self) -> bool:
        """Whether what crosses the process's edge here is a call: in a task, outside any step or import."""
        if unseen.get() or only_counted.get() or not self.saves:
            return False
        if os.getpid() != self._pid:  # a fork is a program of its own
            return False
        # A branch that has outlived the run still makes calls, so that they are refused: a replay sends them.
        if not ((branch := here()).maker or self.run.durable):
            return False
        if not Run.is_last and is_foreign() and not _is_the_imports():  # a test's own server, say
            return False
        return not ((branch.inside and (branch.step or branch.stranded)) or is_importing())

    def is_metering(self) -> bool:
        return self._meters and os.getpid() == self._pid

    def part(self, make: Callable[["Watch"], T]) -> T:
        """What one adapter keeps for this run. It is made on first use."""
        if make not in self._parts:
            with self._lock:
                if make not in self._parts:
                    self._parts[make] = make(self)
        return cast(T, self._parts[make])


def watched(handler: Callable[..., Any], options: Options, argument: Any) -> Any:
    """Call any kind of handler."""
    run: Run = Run.active
    run.watch = watch = Watch(run, options, handler)
    hooks.install(hooks.CLIENTS | (hooks.SOURCES if watch.saves else {}))
    run.changes = Changes(run, str(run.context.tmp)) if watch.saves else None
    with watch.exits:
        try:
            with waking(run) if run.durable else nullcontext():
                return call(handler, argument)
        except Busy as busy:
            run.busy = True
            run.wait_for_threads()
            if not any(error in causes(busy) for error, _ in run.errors if isinstance(error, Busy)):
                _reopen_last_requests(run)  # it is the handler's own Busy, and no step's
                for reopen in watch.on_busy:
                    reopen()
            raise
        finally:
            run.wait_for_threads()


def current() -> Watch | None:
    """None for the engine's own work, and beneath another adapter."""
    return None if unseen.get() else getattr(Run.current(), "watch", None)


def saving() -> Watch | None:
    return watch if (watch := current()) and watch.is_saving() else None


def looking() -> Watch | None:
    """If an HTTP request here is saved, or may have to be counted."""
    return watch if (watch := current()) and (watch.is_metering() or watch.is_saving()) else None


def is_importing() -> bool:
    """The next run may find that module loaded.

    Only an import that began inside the handler counts. An order's process descends from a fork that its
    function made while being imported, so that import is at the root of the main thread's stack for good.
    """
    frame: FrameType | None = sys._getframe() if _IMPORTS else None
    while frame and frame.f_code.co_name != "_find_and_load":
        frame = None if frame.f_code is watched.__code__ else frame.f_back
    return frame is not None


def _is_the_imports() -> bool:
    """Whether this thread runs a function of the agent's own."""
    job = getattr(thread := current_thread(), "_target", None) or thread.run
    return is_the_agents(getattr(job, "__globals__", {}).get("__file__"))


def _reopen_last_requests(run: Run) -> None:
    """Busy asks for a later try, which a saved "not yet" or refusal would answer for good."""
    is_last = True
    for key in dict.fromkeys(reversed(run.ledger.history)):
        row = run.ledger.rows[key]
        if row.within or not row.replayed or row.kind in (Kind.SPEND, Kind.SLEEP):
            continue
        # Busy is the agent's word that nothing happened, but only of an effect that has just failed.
        if row.kind not in (Kind.HTTP, Kind.MCP) or (
            row.effect and not (is_last and row.state is State.FAILED)
        ):
            return
        if row.finished:
            run.write_again(row)
        is_last = False
