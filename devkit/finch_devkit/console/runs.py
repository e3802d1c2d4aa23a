"""Where a task's handler was started again, why, and how much saved work it then replayed."""

from collections.abc import Mapping

from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.feed import Item
from finch_devkit.console.logged import Run
from finch_devkit.operate.orders.steps import Step

# By how the worker says that the run before ended.
REASONS = {
    "asked": "after the question",
    "paused": "after the wait",
    "postponed": "after it was put off",
    "unloaded": "after the agent failed to load",
    "overtaken": "after the agent was reloaded",
    "killed": "after a run was cut short",
    "timedout": "after a run was cut short",
}
HANDED_OVER = "handed over to a fresh worker"
CLEANING = "to clean up"


def resumes(task: TaskRecord, steps: list[Step], ended: Mapping[int, Run]) -> list[Item]:
    """`after` is how many of the steps are drawn above it. Runs that did nothing new share an item.

    Only a run itself knows what it came back to, and it says so as it ends. Of the others we claim nothing.
    """
    items: list[Item] = []
    end = Run(task.created_at)
    for number in range(2, task.fence + 1):
        # A question is noticed only after it was asked, and a worker that died has logged no time.
        written = [step for step in steps if (step.row.run or number) < number]
        end = ended.get(number - 1) or Run(max([end.at, *(step.row.saved_at for step in written)]))
        began_by = max([end.at, *(step.started_at for step in written)])
        before = {n: step for n, step in enumerate(steps, 1) if step.started_at <= began_by}
        cleaning = number == task.fence and task.status in ("canceled", "expired")
        if cleaning and _waits(list(before.values()), (task.ended_at or 0) - 0.001):
            why = CLEANING
        elif end.how == "paused" and not _waits(list(before.values()), end.at):
            why = HANDED_OVER
        else:
            why = REASONS.get(end.how, "")
        after, replayed = max(before, default=0), ended.get(number, Run()).replayed
        if items and (items[-1]["after"], items[-1]["why"]) == (after, why):
            counts = filter(None, [items[-1]["replayed"], replayed])
            items[-1] |= {"last": number, "replayed": min(counts, default=0)}
        else:
            items.append({"first": number, "last": number, "after": after, "why": why, "replayed": replayed})
    return items


def _waits(steps: list[Step], at: float) -> bool:
    return any(step.ended_at is None or step.ended_at > at or step.state == "waiting" for step in steps)
