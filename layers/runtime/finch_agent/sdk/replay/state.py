"""The state of one run of a handler: what is saved, what is in flight, and why it is stopping.

A cancel or an expiry must stop the spending, and still let the handler undo what it has begun. So:

- It is not raised while earlier work is being replayed, since that work says what there is to undo.
- A `once=True` step is let finish, and its result is returned. Nobody is interrupted until it has.
- Any other step is interrupted: by a signal on the main thread, and by asyncio's own cancel in a coroutine.
  A step in another thread cannot be, so the host ends the process and the clean-up gets a run of its own.
- Code between steps is interrupted only once it has stood still for a while. Otherwise Canceled could fall
  between the step that orders something and the `try` that would undo it.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, get_args

from finch_agent.sdk.errors import Canceled, Misuse
from finch_agent.sdk.replay.flights import Flight, current_step, left_behind
from finch_agent.sdk.replay.outcomes import (
    Asked,
    Ended,
    Failed,
    Overtaken,
    Pause,
    Paused,
    Postponed,
    Stop,
    crashed,
)
from finch_agent.sdk.replay.ports import CLEAN_UP_SECONDS, GRACE_SECONDS, Entry, Host, Supervisor

if TYPE_CHECKING:
    from finch_agent.sdk.replay.finishes import Finishes


class Run:
    active: ClassVar["Run | None"] = None  # a process serves one order

    def __init__(self, host: Host, deadline: float, supervisor: Supervisor | None = None) -> None:
        self.host, self._deadline, self._supervisor = host, deadline, supervisor
        self.context: Any = None  # the handler's Task or Turn
        # The reason is kept here, so it holds however the handler wraps or swallows the exception.
        self.stop: Stop | None = None
        self.busy = False  # a step has raised Busy
        self.told = False  # Canceled has been raised
        self.reached: set[str] = set()  # each key that this run has come to, saved or not
        self.on_stop: Callable[[], object] | None = None  # only while an async handler runs
        self.lines: dict[tuple[str, ...], Finishes] = {}
        self.flights: set[Flight] = set()
        self.cancel_handler: Callable[[], object] | None = None  # only while an async handler runs
        self.lock = threading.RLock()
        self._occurrences = Counter[str]()
        self._moved = True  # since the last interruption, a step has ended or the host was used
        self._grace: float = GRACE_SECONDS

    @cached_property
    def saved(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.host.journal.entries()}

    @cached_property
    def unreplayed(self) -> set[str]:
        """What this run has yet to pass again. A finished step is skipped with all that is inside it."""
        rows = self.saved.values()
        return {row.name for row in rows if not row.facts.get("nested") and row.facts["state"] != "raised"}

    def occurrence(self, what: str) -> int:
        """1 the first time that this run asks, then 2."""
        with _COUNT_LOCK:
            self._occurrences[what] += 1
            return self._occurrences[what]

    def rewind(self, key: str, since: dict[str, Entry]) -> list[str]:
        """Stand at the start of this step, as a replay would. Returns the keys of the rows inside it."""
        self.saved = self.saved | since  # a new dict, since another thread may be going through the old
        inner = [name for name, row in self.saved.items() if key in row.facts.get("within", ())]
        inner = [name for name in inner if name.startswith(("step:", "tool:"))]
        self.reached.difference_update(inner)
        with _COUNT_LOCK:
            for name in inner:
                self._occurrences.pop(name.rpartition("#")[0], None)
        for scope in [scope for scope in list(self.lines) if key in scope]:
            del self.lines[scope]
        return inner

    def seconds_left(self) -> float:
        return self._deadline - self.host.now()

    @contextmanager
    def serving(self, context: object = None) -> Iterator[None]:
        """Round the whole call."""
        Run.active, self.context = self, context
        try:
            yield
        finally:
            Run.active = self.context = None

    def recall(self, name: str) -> Entry | None:
        self.unreplayed.discard(name)
        self.reached.add(name)
        return self.saved.get(name)

    @property
    def pausing(self) -> bool:
        """Whether steps in flight should finish: for a later run, or for the record of what was paid."""
        return isinstance(self.stop, Paused | Postponed | Asked | Failed) or (self.stop is None and self.busy)

    @property
    def ended(self) -> bool:
        """Whether the task is known to be canceled or expired."""
        return self._supervisor is not None and self._supervisor.ended_at is not None

    @property
    def awaited(self) -> list[Flight]:
        """The steps that must finish and be saved before this run ends."""
        pausing = self.pausing and not self.ended
        return [flight for flight in list(self.flights) if pausing or (self.ended and flight.sheltered)]

    def enclosing(self) -> tuple[str, ...]:
        """The journal keys of the steps that the caller is inside, outermost first."""
        return step.path if (step := current_step()) else ()

    def note(self, stop: Stop) -> None:
        first, self.stop = self.stop is None, max(self.stop or stop, stop, key=_strength)
        if not isinstance(stop, Ended) and (path := self.enclosing()):
            for flight in list(self.flights):
                flight.halted |= flight.path[-1] in path
        if first and (on_stop := self.on_stop):
            on_stop()

    def halt(self, stop: Stop) -> NoReturn:
        self.note(stop)
        if not isinstance(self.stop, Ended):
            raise Pause(stop)
        self.tell()
        raise Canceled

    def tell(self) -> None:
        """Canceled is on its way to the handler, whose clean-up begins now."""
        self.note(Ended())
        self.told = True
        self.cancel_async_steps()
        self._ask_for_grace()

    def refuse_if_ended(self) -> None:
        """Before anything new."""
        if self.ended and not sheltered():
            self.halt(Ended())

    def refuse_if_halted(self, flight: Flight) -> None:
        """What a step gives after it has swallowed a pause is not its real result."""
        if flight.halted and self.stop:
            self.halt(self.stop)

    def refuse_if_left_behind(self) -> None:
        """Before a step, which the next try would run too. Only that branch ends, so nothing is noted.

        A model call is let through, since a library's lasting worker may have been started in that try.
        """
        if left_behind():
            raise Pause(Paused(self.host.now()))

    @contextmanager
    def strictly(self) -> Iterator[None]:
        """A misuse fails the call, even if a framework hands it to the model as a tool's error."""
        try:
            yield
        except Misuse as misuse:
            self.note(crashed(misuse))
            raise

    @contextmanager
    def call(self) -> Iterator[None]:
        """Round each use of the host. Once the run is stopping, only a step in flight may go on."""
        over = isinstance(self.stop, Ended | Failed) and not sheltered()
        stopped = over or isinstance(self.stop, Overtaken)
        if self.stop and (stopped or current_step() is None):
            self.halt(self.stop)
        with self.noting():
            yield

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Pause as pause:
            self.note(pause.stop)
            raise
        finally:
            self._moved = True

    def take_off(self, name: str, key: str | None = None) -> Flight:
        self.flights.add(flight := Flight(name, (*self.enclosing(), key or name)))
        return flight

    def shelter(self, flight: Flight) -> None:
        flight.sheltered = True
        self._ask_for_grace()

    def land(self, flight: Flight) -> None:
        self._moved = True
        self.flights.discard(flight)
        self._ask_for_grace()
        flight.landed.set()

    def wait_for_threads(self) -> None:
        for flight in self.awaited:
            if (self.stop or self.ended) and flight.cancel is None:
                flight.landed.wait()

    def cancel_async_steps(self) -> None:
        for flight in list(self.flights):
            if flight.cancel and not flight.sheltered and not flight.interrupted:
                flight.interrupted = True
                flight.cancel()

    def interrupt(self) -> None:
        """The task has ended. The host says so again and again, from a signal handler on the main thread."""
        moved, self._moved = self._moved, False
        if "unreplayed" not in vars(self) or self.unreplayed:
            return
        step, flights = current_step(), list(self.flights)
        overdue = step is not None and step.interrupted and step.cancel is not None  # it blocks its loop
        self.cancel_async_steps()
        if any(flight.sheltered for flight in flights):
            return
        if step and (overdue or not step.interrupted):
            step.interrupted, step.cancel = True, None
            self.halt(Ended())
        if not (step or moved or self.told or any(flight.cancel for flight in flights)):
            if self.cancel_handler is None:
                self.halt(Ended())
            cancel, self.cancel_handler = self.cancel_handler, None  # if it blocks its loop, raise next time
            cancel()

    def close(self) -> None:
        """A thread that outlives the run gets an exception from its next call."""
        self.stop, self._supervisor = Overtaken(), None

    def _ask_for_grace(self) -> None:
        with _GRACE_LOCK:
            flights = list(self.flights)
            grace: float = CLEAN_UP_SECONDS if self.told and not flights else GRACE_SECONDS
            if any(flight.sheltered for flight in flights):
                grace = math.inf
            if self._supervisor and grace != self._grace:
                self._grace = grace
                self._supervisor.allow(grace)


_GRACE_LOCK, _COUNT_LOCK = threading.RLock(), threading.Lock()


def sheltered() -> bool:
    return (step := current_step()) is not None and step.sheltered


def refuse_inside_step(what: str) -> None:
    if step := current_step():
        raise Misuse(
            f"{what} was called inside the step {step.name!r}, but a step cannot pause. "
            "Call it from the handler, and pass the result to the step."
        )


def _strength(stop: Stop) -> tuple[int, float]:
    """Of two pauses, the one that wakes first is the stronger."""
    return get_args(Stop).index(type(stop)), -stop.until if isinstance(stop, Paused) else 0
