"""A buyer's side of a task, with the state machine's waits skipped."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from finch_agent.alarm import within
from finch_agent.durable.outcomes import Asked, Completed, Ended, Failed, Outcome, Paused, Postponed
from finch_agent.durable.ports import CLEAN_UP_SECONDS
from finch_agent.durable.row import Row
from finch_agent.durable.run import Run
from finch_agent.protocol import replies
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.execute import run_task
from finch_devkit.problem import Problem
from finch_devkit.testing import orders
from finch_devkit.testing.connections import noticing_connections
from finch_devkit.testing.limits import limited
from finch_devkit.testing.replaying import Replaying
from finch_devkit.testing.result import Result, Sequel, describe

RETRY_SECONDS = 10
EXPIRY_LAG_SECONDS = 1  # so that a slow test machine does not expire a short task


class Job(Sequel):
    def __init__(
        self,
        agent: Agent,
        memory: Replaying,
        dispatch: Callable[[], Dispatch],
        terms: orders.Terms,
        until: str | None,
    ) -> None:
        """Each run calls `dispatch` afresh, so what one run does to `task.data` is lost to the next."""
        self.memory, self._dispatch = memory, dispatch
        self._agent, self._until, self._deadline = agent, until, self._dispatch().deadline
        self._latest, self._due_at = Result("working"), memory.time
        self._question: Asked | None = None
        self._terms, self._asked = terms, 0

    def answer(self, parts: tuple[orders.Part, ...]) -> Result:
        __tracebackhide__ = True
        self._require("answered", "input_required")
        self._close_question(orders.content(parts, self.memory))
        self._due_at = self.memory.time
        return self._work()

    def cancel(self) -> Result:
        __tracebackhide__ = True
        self._require("canceled", "input_required", "working")
        return self._clean_up("canceled")

    def wait(self) -> Result:
        __tracebackhide__ = True
        self._require("waited for", "input_required", "working")
        if self._due_at < self._deadline:
            self._close_question([])
        return self._work()

    def _require(self, action: str, *statuses: str) -> None:
        __tracebackhide__ = True
        if self._latest.status not in statuses:
            raise Problem(f"The task cannot be {action}, because it stands at {self._latest!r:.500}")

    def _close_question(self, content: list[Document]) -> None:
        if self._question:
            row = Row.read(self._question.name, {"state": "done", "timed_out": not content})
            asked = encode(replies.asking(self._question.questions))
            self.memory.save(row._replace(value=encode(content), question=asked))
            self._question = None

    def _work(self) -> Result:
        __tracebackhide__ = True
        memory = self.memory
        while self._due_at < self._deadline:
            memory.time = max(memory.time, self._due_at)
            memory.check(outcome := self._run())
            if isinstance(outcome, Asked):
                self._question, self._asked = outcome, self._asked + 1
                orders.check_rounds(self._terms, self._asked)
                self._due_at = self._deadline if outcome.timeout is None else memory.time + outcome.timeout
            if isinstance(outcome, Completed | Failed | Asked):
                return self._result(**describe(outcome, memory))
            if not isinstance(outcome, Paused | Postponed):  # the deadline passed in real time
                return self._result(status="expired")
            self._due_at = outcome.until if isinstance(outcome, Paused) else memory.time + RETRY_SECONDS
            if self._until and memory.reached(self._until):
                self._until = None
                return self._result(status="working")
        memory.time = self._deadline
        return self._clean_up("expired")

    def _clean_up(self, status: str) -> Result:
        __tracebackhide__ = True
        self.memory.ended_at = self.memory.time
        self._run()
        return self._result(status=status)

    def _run(self) -> Outcome:
        __tracebackhide__ = True
        run = partial(run_task, self._agent, self._dispatch(), self.memory)
        left = self._deadline - self.memory.time
        if self.memory.ended_at is None:
            run = partial(within, left + EXPIRY_LAG_SECONDS, run, self._expire)
        with noticing_connections():
            outcome = limited(CLEAN_UP_SECONDS + (0 if self.memory.ended_at else left), run)
        if isinstance(outcome, Ended) and isinstance(outcome.cause, BaseException):
            raise outcome.cause
        return outcome

    def _expire(self) -> None:
        self.memory.ended_at = self._deadline
        if Run.active:
            Run.active.interrupt()

    def _result(self, status: str, **fields: Any) -> Result:
        __tracebackhide__ = True
        if self._until and status == "completed":
            raise Problem(f"The task completed with no step, sleep or wait_for named {self._until!r}.")
        self._latest = Result(status, progress=list(self.memory.progress), _sequel=self, **fields)
        return self._latest


def new_job(
    agent: Agent, mode: Mode, parts: tuple[orders.Part, ...], terms: orders.Terms, until: str | None
) -> Job:
    memory = Replaying()
    order = mode, orders.content(parts, memory), terms, memory.time, str(uuid.uuid4())
    return Job(agent, memory, partial(orders.dispatch, *order), terms, until)
