"""What the contract test cannot show, with two ordinary tasks: an answer, a refused callback and a cancel."""

import json
import uuid

from finch_devkit.check.offer import OUT_OF_REACH, ending
from finch_devkit.check.plan import Plan
from finch_devkit.check.rules import Broken, Skip
from finch_devkit.check.tasks import TaskChecks, settled, ticks
from finch_devkit.check.turns import ANSWER
from finch_devkit.simulator import TERMINAL, Exchange, Fault, Finch, Refused, State, Task, Violation


class LifecycleChecks(TaskChecks):
    """Each callback is added to `callbacks`. `tested` has made this Offer's contract test."""

    def __init__(
        self, finch: Finch, plan: Plan, mode: str, offer: str, callbacks: list[Exchange], tested: TaskChecks
    ) -> None:
        super().__init__(finch, plan, mode, offer)
        self._callbacks, self._tested = callbacks, tested
        self._settled: State | None = None

    def ordinary(self) -> str:
        self._task = task = self._prepare()
        # Not progress, which a provider may rightly drop for newer progress.
        statuses = ("input_required", *TERMINAL)
        self._finch.inject(
            Fault("callback", 503, times=1, invocation_id=task.invocation_id, statuses=statuses)
        )
        task.send()
        self._settled = state = self._until(task, settled)
        if state.ended and state.status != "completed":
            raise Broken("ordinary-call", f"A task with no contract_test flag {ending(state)}")
        return "A task with no contract_test flag is served."

    def retry(self) -> str:
        if not self._plan.reachable:
            raise Skip(OUT_OF_REACH)
        if self._tested.never_called_back:
            raise Skip("No callback came to be turned away.")
        if self._settled is None:
            raise Skip("The ordinary task came to no question and no ending.")
        refused: list[str] = []
        for _ in ticks(self._plan.callback_timeout):
            mine = [each for each in self._callbacks if each.invocation_id == self._task.invocation_id]
            if any(each.problem for each in mine):
                raise Skip("The callbacks themselves are faulty.")
            refused = [json.loads(each.request_body)["event_id"] for each in mine if each.status == 503]
            if any(event.body["event_id"] in refused for event in self._task.callbacks):
                return "A callback that got a 503 came again, as the same event with a new nonce."
        if not refused:
            raise Skip("No callback came to be turned away.")
        waited = f"{self._plan.callback_timeout:g} s"
        raise Broken("callback-retry", f"The refused callback did not come again within {waited}.")

    def answer(self) -> str:
        if not (self._settled and self._settled.questions):
            raise Skip("The agent asked nothing. Pass a --prompt that makes it ask.")
        task, keys = self._task, []

        def answer(question: State) -> State:
            keys.append(str(uuid.uuid4()))
            task.answer(ANSWER, key=keys[-1])
            # Only a listing makes it worth the wait to see what comes of the answer.
            return self._until(
                task, lambda s: s.body != question.body and (settled(s) or not self._plan.listed)
            )

        self._keep_to_rounds(self._settled, answer)
        if (status := _answer(task, ANSWER, keys[0])) is not None:
            raise Broken("idempotency", f"A repeated answer got {status}.")
        if _answer(task, "Something else.", keys[0]) != 409:
            raise Broken("idempotency", "Another answer under the same Idempotency-Key got no 409.")
        return "An answer moves the task on, and is safe to repeat."

    def cancel(self) -> str:
        task = self._prepare()
        task.send()
        try:
            if not self._tested.ran_twice:  # which has been reported
                self._repeat(task, new_key=True)
        except Violation as violation:
            self._finch.on_flaw(violation)
        try:
            task.cancel()
        except Refused as refusal:
            if refusal.status != 409 or not task.poll().ended:
                raise
        state = self._until(task, lambda state: state.ended, "cancel")
        if state.status != "canceled":
            raise Skip(f"The task was {state.status} before the cancel took hold.")
        if _answer(task, ANSWER, "") is None:
            raise Broken("final", "A canceled task accepted an answer.")
        # Work that goes on unseen would finish in about the time that another task took.
        seconds = min(2 * max(self._tested.waited, self.waited) + 0.2, self._plan.callback_timeout)
        for _ in ticks(seconds):
            task.poll()
        for late in self._finch.violations:
            if late.rule == "final" and late.exchange and late.exchange.invocation_id == task.invocation_id:
                raise late
        return f"A running task can be canceled, and was still so {seconds:.1f} s later."


def _answer(task: Task, text: str, key: str) -> int | None:
    """The status of the refusal, if there is one."""
    try:
        task.answer(text, key=key)
    except Refused as refusal:
        return refusal.status
    return None
