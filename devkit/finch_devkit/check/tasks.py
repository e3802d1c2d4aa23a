"""P2 and P3: the contract test of a task or generation, from its dispatch until after its ending."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Unpack
from urllib.parse import quote

from finch_devkit.check.door import CANCEL
from finch_devkit.check.duplicates import repeat_every_way
from finch_devkit.check.offer import OUT_OF_REACH, OfferChecks
from finch_devkit.check.plan import Plan
from finch_devkit.check.rules import Broken, Skip
from finch_devkit.simulator import Finch, Refused, State, Task, Terms, Violation
from finch_devkit.simulator.envelopes import Resending


class TaskChecks(OfferChecks):
    def __init__(self, finch: Finch, plan: Plan, mode: str, offer: str) -> None:
        super().__init__(finch, plan, mode, offer)
        self.dispatch_mode = mode
        self.waited = 0.0  # in all, for its tasks to get on
        self.never_called_back = self.ran_twice = False
        self._started: list[Task] = []

    def close(self) -> None:
        """Leaves no task running, since each may be costing its provider money."""
        for task in self._started:
            if task.id and not (task.latest and task.latest.ended):
                with contextlib.suppress(Violation):
                    task.cancel()

    def callbacks(self) -> str:
        if not self._plan.reachable:
            raise Skip(OUT_OF_REACH)
        try:
            self._task.wait_for_callback(timeout=self._plan.callback_timeout)
        except Violation as violation:
            if violation.rule == "stalled":
                self.never_called_back = not self._task.callbacks
                message = f"The ending was not called back within {self._plan.callback_timeout:g} s."
                raise Broken("callback", message, fault=message) from None
            raise
        if not self._finch.ready.callback_secret:
            raise Skip("They came, but with no callback_secret their signatures were not checked.")
        return f"Signed, in order and in step with the polls: {_statuses(self._task)}."

    def duplicate(self) -> str:
        repeat_every_way(self._finch.ready.wire, partial(self._repeat, self._task), "was given a second task")
        self._task.poll()
        return "A repeated dispatch gets the same task, whichever of its IDs is the same."

    def final(self) -> str:
        with refusable():
            self._task.answer("This comes too late.")
            raise Broken("final", "A completed task accepted an answer.")
        with refusable():
            self._task.cancel()
        self._task.poll()
        return "A late answer or cancel leaves a completed task as it was."

    def _contract_test(self) -> State:
        self._task = self._prepare(contract_test=True)
        self._task.send()
        return self._until(self._task, settled)

    def _without_content(self, terms: Terms) -> State:
        self._started.append(task := self._finch.follow(self._finch.build(self._mode, **terms)))
        task.send()
        return self._until(task, settled)

    def _repeat(self, task: Task, **changes: Unpack[Resending]) -> None:
        """Cancels any second task at once."""
        try:
            task.send(**changes)
        except Violation as violation:
            if violation.rule == "duplicate" and violation.exchange:
                self.ran_twice = True
                second = quote(violation.exchange.json()["merchant_task_id"], safe="")
                url = f"{self._finch.ready.task_url.rstrip('/')}/{second}/cancel"
                request = self._finch.signer.sign(
                    "POST", url, CANCEL, headers={"Idempotency-Key": str(uuid.uuid4())}
                )
                with contextlib.suppress(Violation):
                    self._finch.client.send(request, "cancel")
            raise

    def _prepare(self, contract_test: bool = False) -> Task:
        terms = self._test_terms if contract_test else self._terms
        self._started.append(self._finch.follow(self._finch.build(self._mode, self._plan.prompt, **terms)))
        return self._started[-1]

    def _until(self, task: Task, reached: Callable[[State], bool], rule: str = "stalled") -> State:
        """Polls only, so that a bad callback fails its own check and not this one."""
        start = time.monotonic()
        for _ in ticks(self._plan.task_timeout):
            if reached(state := task.poll()):
                self.waited += time.monotonic() - start
                return state
        raise Broken(rule, f"The task is still {state.status} after {self._plan.task_timeout:g} s.")


def settled(state: State) -> bool:
    return state.ended or bool(state.questions)


def ticks(seconds: float) -> Iterator[None]:
    """At once, and then less and less often."""
    end, pause = time.monotonic() + seconds, 0.02
    yield
    while time.monotonic() < end:
        time.sleep(pause := min(pause * 1.5, 2))
        yield


@contextlib.contextmanager
def refusable() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status >= 500:
            raise


def _statuses(task: Task) -> str:
    return ", ".join(dict.fromkeys(event.status for event in task.callbacks))
