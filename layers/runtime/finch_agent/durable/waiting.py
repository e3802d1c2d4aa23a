"""A wait: in the live process if it can be, so that nothing is lost, and otherwise by pausing the task.

Either way the handler must see the same. A replay has its answer at once, so nothing may happen *because* an
answer was slow: if the handler goes on without one, the task pauses, and the replay is the run that counts.
"""

import time
from collections.abc import Generator

from finch_agent.durable.branches import Branch, here, running_loop
from finch_agent.durable.call import Call
from finch_agent.durable.outcomes import Asked, Pause, Paused
from finch_agent.durable.progress import LOOK_SECONDS
from finch_agent.durable.row import Row
from finch_agent.durable.run import Run

TICK_SECONDS = 0.25
LEAVING_SECONDS = 30  # of the worker's time, kept for the pause


def refuse_if_stranded(run: Run, branch: Branch) -> None:
    """The next try makes this call too. Only this branch ends, so nothing is noted."""
    if branch.stranded:
        raise Pause(Paused(run.host.now()))


def go_on(run: Run, call: Call) -> None:
    """A new call is about to start. If that is in a waiting branch's maker, it has stopped waiting for it."""
    for wait in list(run.waits):
        if here() in wait.branch.lineage() or (wait.call.asks and not call.is_wait):
            wait.abandon()


class Wait:
    def __init__(self, run: Run, call: Call, row: Row) -> None:
        self._run, self.call, self._row, self.branch = run, call, row, here()
        can_pause = run.durable and call.saved and not (self.branch.step or run.cleaning)
        self.stop: Asked | Paused | None = (call.asks or Paused(row.until)) if can_pause else None

    def abandon(self) -> None:
        if self.stop and self.call.is_wait:
            self._run.note(self.stop)

    def last(self, blocking: bool) -> Generator[float, None, Row]:
        """Seconds to sleep. Returns the call's row, which for a question is its answer."""
        run, host, asks = self._run, self._run.host, self.call.asks
        loop, began = blocking and running_loop(), time.monotonic()
        run.waits.append(self)
        self.branch.calls.add(self)
        try:
            self._check()
            until = self._limit(loop)
            while True:
                # Only one question is open at a time. If the one before has paused the run, `_check` says so.
                is_next = asks and next(each for each in list(run.waits) if each.call.asks) is self
                self._check()
                with run.noting():
                    if asks and is_next and (answer := host.ask(asks)):
                        return answer
                if (left := until - host.now()) <= 0:
                    return run.halt(asks) if asks else self._row
                yield host.pace(min(left, TICK_SECONDS))
        except GeneratorExit:  # a timer has canceled it
            self.abandon()
            raise
        finally:
            run.waits.remove(self)
            self.branch.calls.discard(self)
            if loop and self.stop:
                from finch_agent.durable.loop import put_back

                put_back(loop, time.monotonic() - began)

    def _limit(self, blocked_loop: object) -> float:
        """When the wait in place ends. Pauses if there is to be none."""
        run, row, now = self._run, self._row, self._run.host.now()
        if self.stop is None:
            return row.until
        since = (self.call.every and row.started_at) or now  # all the checks of a wait_for are one wait
        limit = min(since + run.host.wait_seconds, run.host.worker_ends_at - LEAVING_SECONDS)
        holds_up_others = blocked_loop and any(each.loop is blocked_loop for each in list(run.tries))
        if limit <= now or row.until > limit or holds_up_others:
            run.halt(self.stop)
        return limit if self.call.asks else row.until

    def _check(self) -> None:
        if self.branch.given_up:
            self.abandon()
        if self.call.saved:
            refuse_if_stranded(self._run, self.branch)
        self._run.refuse_if_stopping()
        if not self._run.replaying:
            self._run.progress.check(every=LOOK_SECONDS)
