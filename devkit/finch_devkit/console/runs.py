"""Where a task's handler was started again, why, and how much saved work it then replayed."""

from typing import NamedTuple

from finch_agent.adapters.http.records import CREDENTIAL, TOO_LARGE
from finch_agent.durable.row import Kind
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.feed import Item
from finch_devkit.operate.orders.steps import Step

# By how the worker says that the run before ended. A worker that died says nothing.
REASONS = {
    "asked": "after the question",
    "paused": "after the wait",
    "postponed": "after it was put off",
    "unloaded": "after the agent failed to load",
    "overtaken": "after the agent was reloaded",
}
CUT_SHORT = "after a run was cut short"
HANDED_OVER = "handed over to a fresh worker"
CLEANING = "to clean up"
WORK = (Kind.STEP, Kind.TOOL, Kind.MODEL, Kind.HTTP, Kind.MCP)


class End(NamedTuple):
    at: float
    how: str


class Runs:
    def __init__(self) -> None:
        self._ends: dict[int, End] = {}

    def ended(self, number: int, how: str, at: float) -> None:
        self._ends[number] = End(at, how)

    def resumes(self, task: TaskRecord, steps: list[Step]) -> list[Item]:
        """`after` is how many of the steps came before. Runs that did nothing new share an item."""
        resumes: list[Item] = []
        end = End(task.created_at, "")
        for number in range(2, task.fence + 1):
            # A question is noticed only after it was asked, and a worker that died has logged no time.
            written = [step for step in steps if (step.row.run or number) < number]
            last_write = max([end.at, *(step.row.saved_at for step in written)])
            end = self._ends.get(number - 1, End(last_write, ""))
            began_by = max([end.at, *(step.started_at for step in written)])
            before = [step for step in steps if step.started_at <= began_by]
            cleaning = number == task.fence and task.status in ("canceled", "expired")
            why = CLEANING if cleaning and _is_stopped(before, task) else _reason(end, before)
            if resumes and (resumes[-1]["after"], resumes[-1]["why"]) == (len(before), why):
                resumes[-1]["last"] = number
                continue
            replayed = sum(_is_replayed(step, end) for step in before)
            resumes.append(
                {"first": number, "last": number, "after": len(before), "why": why, "replayed": replayed}
            )
        return resumes


def _reason(end: End, before: list[Step]) -> str:
    waits = any(not _over(step, end) for step in before)
    return HANDED_OVER if end.how == "paused" and not waits else REASONS.get(end.how, CUT_SHORT)


def _over(step: Step, end: End) -> bool:
    return step.ended_at is not None and step.ended_at <= end.at and step.state != "waiting"


def _is_stopped(before: list[Step], task: TaskRecord) -> bool:
    """Whether the task was still waiting when it ended."""
    return any(not _over(step, End((task.ended_at or 0) - 0.001, "")) for step in before)


def _is_replayed(step: Step, end: End) -> bool:
    row = step.row
    is_work = row.kind in WORK and row.replayed and not row.within
    return is_work and row.finished and row.encoding not in (CREDENTIAL, TOO_LARGE) and _over(step, end)
