"""Takes one task from its dispatch to its ending. The simulator checks each reply and callback."""

import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from benchmarks.soak.audit import answers_of, source_of
from benchmarks.soak.plans import Plan
from finch_devkit.simulator import TERMINAL, Attachment, Fault, Finch, Refused, State, Task

T = TypeVar("T")


class Buyer:
    def __init__(self, finch: Finch, plan: Plan, diaries: Path, give_up_at: float) -> None:
        self._plan, self._give_up_at = plan, give_up_at
        parts = dataclasses.asdict(plan), Attachment(source_of(plan), "application/octet-stream")
        quantity = len(plan.files) if plan.mode == "generation" else 1
        self.task = finch.follow(finch.build(plan.mode, *parts, quantity=quantity, seconds=self._left()))
        self.diary = diaries / self.task.invocation_id
        self.diary.touch()
        finch.inject(_refusal(plan, self.task))

    def buy(self) -> State:
        task, plan = self.task, self._plan
        # One duplicate races the dispatch itself. A second comes after the ending.
        with ThreadPoolExecutor() as pool:
            sends = [partial(task.send, new_dispatch_id=n > 0) for n in range(1 + bool(plan.duplicates))]
            list(pool.map(self._insist, sends))
        if plan.holds:
            self._interrupt()
        else:
            self._converse()
        called_back = task.wait_for_callback(timeout=self._left())
        if plan.duplicates > 1:
            self._insist(task.send)
        # The simulator refuses a snapshot that differs from the callback of the same sequence.
        return self._insist(partial(task.wait, called_back.status, timeout=0))

    def _interrupt(self) -> None:
        while "holding" not in self.diary.read_text() and self._left() > 0:
            if self.task.latest and self.task.latest.ended:  # a kill has left it in doubt
                return
            time.sleep(0.5)
        self._insist(partial(self.task.cancel, key="cancel"))

    def _converse(self) -> None:
        task, sequence = self.task, 0
        for answer in answers_of(self._plan):
            # Half of the buyers learn of a question by polling, and half by its callback.
            if self._plan.number % 2:
                state = self._insist(partial(task.wait, after=sequence, timeout=self._left(), every=3))
            else:
                state = task.wait_for_callback(
                    "input_required", *TERMINAL, after=sequence, timeout=self._left()
                )
            if state.ended:
                return
            time.sleep(self._plan.thinks)
            if self._plan.ending == "canceled":
                self._insist(partial(task.cancel, key="cancel"))
                return
            self._insist(partial(task.answer, answer, key=f"answer-{state.sequence}"))
            sequence = state.sequence

    def _insist(self, request: Callable[[], T]) -> T:
        """Through an outage, in which a request rightly gets a signed 503."""
        while True:
            try:
                return request()
            except Refused as refused:
                if not (refused.exchange and refused.exchange.status == 503) or self._left() < 0:
                    raise
            time.sleep(1)

    def _left(self) -> float:
        return self._give_up_at - time.monotonic()


def _refusal(plan: Plan, task: Task) -> Fault:
    status = int(plan.refusal) if plan.refusal.isdigit() else 0
    return Fault(
        "callback",
        status=status,
        drop=not status,
        after=plan.refusal == "lose the reply",
        times=plan.refusals,
        invocation_id=task.invocation_id,
    )
