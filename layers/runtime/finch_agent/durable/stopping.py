"""One run of a handler: what is under way in it, and why it is stopping.

Once a run is pausing, the calls that have begun finish and are saved, and no new one leaves it. A cancel or
an expiry must stop the spending too, and still let the handler undo what it has begun. So:

- It is not raised while earlier work is being replayed, since that work says what there is to undo.
- An effect is let finish, and its result is returned. Nobody is interrupted until it has.
- Any other call is interrupted: by a signal on the main thread, and by asyncio's own cancel in a coroutine.
  One in another thread cannot be, so the host ends the process and the clean-up gets a run of its own.
- Code between calls is interrupted only once it has stood still for a while. Otherwise Canceled could fall
  between the step that orders something and the `try` that would undo it.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, NoReturn, get_args

from finch_agent.durable.branches import Try, following, here, unseen
from finch_agent.durable.outcomes import Ended, Failed, Overtaken, Pause, Paused, Stop, crashed
from finch_agent.durable.ports import CLEAN_UP_SECONDS, GRACE_SECONDS, Host
from finch_agent.errors import Canceled, Misuse

GLANCE_SECONDS = 0.005


class Stopping:
    active: ClassVar[Any] = None  # a process serves one order
    is_last: ClassVar[bool] = False  # the process ends with its run, which therefore stays active

    @staticmethod
    def current() -> Any:
        return here().run or Stopping.active

    def __init__(self, host: Host, durable: bool) -> None:
        self.host = host
        self.durable = durable  # it is a task's, so it can pause and be replayed
        self.replaying = durable  # it has yet to get as far as the runs before it
        # The reason is kept here, so it holds however the handler wraps or swallows the exception.
        self.stop: Stop | None = None
        self.busy = False  # a call has raised Busy
        self.told = False  # Canceled has been raised
        self.owed = False  # but where the handler cannot hear it, so it is being passed on
        self.tries: set[Try] = set()
        self.waits: list[Any] = []  # those of waiting.py, oldest first
        self.on_stop: Callable[[], object] | None = None  # these two only while an async handler runs
        self.cancel_handler: Callable[[], object] | None = None
        self.followers: list[Callable[[], object]] = []  # told of each stop, and of each call's end after one
        self._sheltered: set[Try] = set()
        self._moved = True  # since the last interruption, a call has ended or the host was used
        self._grace: float = GRACE_SECONDS
        self._lock = threading.RLock()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Round the handler. A thread that outlives it gets an exception from its next call."""
        Stopping.active = self
        try:
            with following(self, self.host.now()) if self.durable else nullcontext():
                yield
        finally:
            Stopping.active = self if self.is_last else None

    def close(self) -> None:
        self.stop, self.durable = Overtaken(), False

    @property
    def ended(self) -> bool:
        """Whether the task is known to be canceled or expired."""
        return self.durable and self.host.ended_at is not None

    @property
    def cleaning(self) -> bool:
        """Whether the caller is cleaning up after a cancel."""
        return self.ended and here().is_cleaning()

    @property
    def awaited(self) -> list[Try]:
        """The calls that must finish and be saved before this run ends."""
        pausing = not isinstance(self.stop, Ended | Overtaken) if self.stop else self.busy
        return [each for each in list(self.tries) if (each.sheltered if self.ended else pausing)]

    def note(self, stop: Stop) -> None:
        # The task must wake for the earliest of its waits, and keep a question that is open.
        stops = [*filter(None, [self.stop]), *(wait.stop for wait in list(self.waits) if wait.stop), stop]
        first, self.stop = self.stop is None, max(stops, key=_strength)
        for each in here().tries():
            each.halted |= not isinstance(stop, Ended)
        if first and (on_stop := self.on_stop):
            on_stop()
        for follower in self.followers:
            follower()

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
        self.cancel_async_calls()
        self._ask_for_grace()

    def pass_on(self) -> None:
        """Canceled was raised in a branch that an async handler does not await."""
        if cancel := self.cancel_handler:
            self.cancel_handler, self.owed = None, True
            cancel()

    def refuse_if_stopping(self) -> None:
        """Before anything leaves the run. Only what a call under way needs, or a clean-up, may go on."""
        if self.stop is None:
            return
        step = here().step
        may_finish = step and (step.sheltered or not isinstance(self.stop, Ended | Failed))
        if isinstance(self.stop, Overtaken) or not (may_finish or self.cleaning):
            self.halt(self.stop)

    def refuse_if_ended(self) -> None:
        """Before anything new."""
        if self.ended and not (here().sheltered or self.cleaning):
            self.halt(Ended())

    @contextmanager
    def strictly(self) -> Iterator[None]:
        """A misuse fails the order, even if a framework hands it to the model as a tool's error."""
        try:
            yield
        except Misuse as misuse:
            self.note(crashed(misuse))
            raise

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Round each use of the host."""
        token = unseen.set(True)
        try:
            yield
        except Pause as pause:
            self.note(pause.stop)
            raise
        finally:
            self._moved = True
            unseen.reset(token)

    def begin(self, each: Try) -> None:
        self.tries.add(each)
        each.caller.calls.add(each)
        if each.sheltered:
            self._sheltered.add(each)
        self._ask_for_grace()

    def land(self, each: Try) -> None:
        self._moved = True
        for holder in (self.tries, self._sheltered, each.caller.calls):
            holder.discard(each)
        self._ask_for_grace()
        for follower in self.followers if self.stop else ():
            follower()

    def wait_for_threads(self) -> None:
        """Once the handler has ended. A wait that it has left behind pauses the task."""
        for wait in list(self.waits):
            wait.abandon()
        for each in self.awaited if self.stop or self.ended else ():
            self.let_finish(each)

    def let_finish(self, each: Try) -> None:
        """It may be on a loop of the agent's own, which stopped when the pause came out of it."""
        while each in self.tries:
            if not each.loop or each.loop.is_running():
                time.sleep(GLANCE_SECONDS)
            elif each.thread is threading.current_thread() and not each.loop.is_closed():
                each.loop.run_until_complete(sys.modules["asyncio"].sleep(GLANCE_SECONDS))
            else:
                return

    def cancel_async_calls(self) -> None:
        for each in list(self.tries):
            if each.cancel and not each.sheltered and not each.interrupted:
                each.interrupted = True
                each.cancel()

    def interrupt(self) -> None:
        """The task has ended. The host says so again and again, from a signal handler on the main thread."""
        moved, self._moved = self._moved, False
        if self.replaying or not self.durable:
            return
        step, tries = here().step, list(self.tries)
        overdue = step is not None and step.interrupted and step.cancel is not None  # it blocks its loop
        self.cancel_async_calls()
        if self._sheltered:
            return
        if step and (overdue or not step.interrupted):
            step.interrupted, step.cancel = True, None
            self.halt(Ended())
        if not (step or moved or self.told or self.waits or any(each.cancel for each in tries)):
            if self.cancel_handler is None:
                self.halt(Ended())
            cancel, self.cancel_handler = self.cancel_handler, None  # if it blocks its loop, raise next time
            cancel()

    def _ask_for_grace(self) -> None:
        with self._lock:
            grace: float = CLEAN_UP_SECONDS if self.told and not self.tries else GRACE_SECONDS
            grace = math.inf if self._sheltered else grace
            if self.durable and grace != self._grace:
                self._grace = grace
                self.host.allow(grace)


def _strength(stop: Stop) -> tuple[int, float]:
    """Of two pauses, the one that wakes first is the stronger."""
    return get_args(Stop).index(type(stop)), -stop.until if isinstance(stop, Paused) else 0
