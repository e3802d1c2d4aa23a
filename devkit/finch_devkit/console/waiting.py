"""Tasks that wait: what one was held up by, and how one is moved to the agent's new code."""

import threading
import time
from contextlib import suppress

from finch_agent.clock import Clock
from finch_agent.durable.outcomes import Paused
from finch_agent.durable.row import Kind, State
from finch_agent.protocol.lifecycle import Status
from finch_agent.service.tasks import schedule
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.logged import Logged
from finch_devkit.console.work import merged, nested
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.logs import Line
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.orders.steps import Step
from finch_devkit.operate.records import Records
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem

LOOK_SECONDS = 0.5
MOST_NAMED = 4
NOUNS = {Kind.HTTP: "request", Kind.MCP: "MCP call", Kind.MODEL: "call to"}


def held_up_by(stack: Deployment, task_id: str, heard: dict[str, list[Line]]) -> str:
    """Finch is told only that the task expired, so this reads its record and its log."""
    records = Records(stack, Clock())
    order = Order(records, records.find(task_id))
    task, lines = order.task, list(heard.get(order.record.invocation_id, ()))
    steps = nested(merged(order.steps, Logged(lines).steps(task)), task)
    told = [stack.redact(words) for step in steps if (words := _at(step, task.deadline))]
    if more := told[MOST_NAMED:]:
        told[MOST_NAMED:] = [f"in {len(more):,} more"]
    if told:
        return f"It was {', and '.join(told)}."
    return (
        "Its handler was in its own code or a model call, and in no step."
        if task.fence
        else "It had not begun."
    )


def _at(step: Step, deadline: float) -> str:
    """What it was doing at the deadline, if anything. It may have ended since."""
    row = step.row
    if row.kind is Kind.SLEEP:
        left = row.until - deadline
        return f"in the sleep {row.name!r}, which had {left:,.0f} s to go" * (left >= 0)
    if step.state == "waiting":
        return f"waiting to try {row.name!r} again" if row.tries else f"waiting for {row.name!r}"
    is_open = step.state in ("running", "started") or (step.ended_at or 0) >= deadline
    return f"in the {NOUNS.get(row.kind, row.kind)} {row.name!r}" * (is_open and step.started_at <= deadline)


def pause_old_runs(stack: Deployment) -> None:
    """After a reload, each run that is under way pauses at its next wait, and is replayed on the new code.

    Killing its worker would count as a crash, and three saves would fail the task.
    """
    records = Records(stack, Clock())

    def follow(tasks: list[TaskRecord]) -> None:
        with suppress(Problem), explained("pause a task"):  # `dev` is stopping
            while tasks := [task for task in tasks if not _pause(records, task)]:
                time.sleep(LOOK_SECONDS)

    with explained("pause the tasks that wait"):
        live = records.newest((Status.WORKING, Status.INPUT_REQUIRED), 0, time.time() + 1)
        at_work = [task for task in live if task.run_id and not _pause(records, task)]
    threading.Thread(target=follow, args=[at_work], daemon=True).start()


def _pause(records: Records, old: TaskRecord) -> bool:
    """Ends that run if it is waiting. Returns whether it is over."""
    task, now = records.tasks.reread(old), time.time()
    if task.run_id != old.run_id or task.status.terminal:
        return True
    rows = records.tasks.journal(task).read()
    # A wait_for counts no tries, and does not store when its next check is due.
    waits = any(row.until > now or (row.state is State.WAITING and not row.tries) for row in rows)
    if not (waits or task.question) or any(row.state is State.STARTED for row in rows):
        return False
    return records.tasks.apply(task, schedule.leave(task, Paused(now), None, False, now), now)[1]
