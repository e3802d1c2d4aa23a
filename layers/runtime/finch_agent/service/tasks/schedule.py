"""The worker's rules for what runs next. They only decide; worker.py reads and writes.

Each call of the worker makes three decisions. `take` says whether to run the agent now. If so, the run gets
the next fencing number, which stops every older run, so a dead worker is replaced at once.
`leave` records how the run ended, and when the next is due. `next_move` tells the state machine how to wait
until then.

Three counters keep a task from going round for ever. `stalls` rises when a run starts, and is cleared by a
clean exit, a question or saved progress, so it counts the runs in a row that died having achieved nothing:
three fail the task. `retries` counts the runs in a row that were put off, by Busy or by an outage. It only
lengthens the wait, because our trouble must never fail an order. `unloaded_since` lets a task wait ten
minutes for an agent that cannot be imported, which is time to mend the release or roll it back.

After a cancel or an expiry, an agent that has run must get to clean up. If it did not hear of the end while
it was running, it gets one more run, and `cleaned` records that it has heard. No deadline bounds that
run's retries, so their number does.
"""

import math
from typing import Any

from finch_agent.durable.outcomes import Asked, Completed, Failed, Outcome, Paused, Postponed, TimedOut
from finch_agent.protocol import replies
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.sandbox.messages import Killed, Unloaded
from finch_agent.service.endings import Ending
from finch_agent.storage.record import Count
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Change

MAX_STALLS = 3
MAX_RETRY_SECONDS = 60
MAX_CLEAN_UP_RETRIES = 20  # a quarter of an hour, or more
UNLOADED_SECONDS = 10 * 60
MAX_IMPORT_RETRY_SECONDS = 30
SHORT_WAIT_SECONDS = 10  # a longer one waits on a token, so that a cancel can end it
LONG_WAIT_SECONDS = 900  # the callback branch makes up for a lost wake well before this
DONE = {"next": "done", "seconds": 0, "sequence": 0}
CRASHED = "The task was interrupted three times in a row."

RunEnd = Outcome | Killed | Unloaded


def finished(task: TaskRecord) -> bool:
    if task.status in (Status.CANCELED, Status.EXPIRED):
        given_up = task.stalls >= MAX_STALLS or task.retries >= MAX_CLEAN_UP_RETRIES
        return task.cleaned or task.fence == 0 or given_up
    return task.status.terminal


def take(task: TaskRecord, run_id: str, now: float, ends_at: float) -> Change | None:
    resting = task.run_id is None and now < task.due_at and task.status is not Status.QUEUED
    if task.run_id == run_id or finished(task) or (resting and not task.status.terminal):
        return None
    if task.status is Status.INPUT_REQUIRED and now < (task.answer_by or 0):
        return Change(None, values={"run_id": None, "due_at": task.answer_by})  # its worker died as it waited
    if task.stalls >= MAX_STALLS:
        why = task.cause or "The worker died (out of memory?), or one step took more than 13 minutes."
        values = {"cause": f"{CRASHED} {why}", "run_id": None}
        return Change(Status.FAILED, replies.failure("agent_crashed", CRASHED), values)
    run = {"fence": task.fence + 1, "run_id": run_id, "stalls": task.stalls + 1, "due_at": ends_at}
    waiting = task.status in (Status.QUEUED, Status.INPUT_REQUIRED)
    return Change(Status.WORKING if waiting else None, values=run | {"laps": Count(1)})


def ask(task: TaskRecord, asked: Asked, now: float) -> Change:
    answer_by = task.deadline if asked.timeout is None else min(task.deadline, now + asked.timeout)
    values = {"question": asked.name, "asked": asked.name, "answer_by": answer_by, "stalls": 0, "retries": 0}
    return Change(Status.INPUT_REQUIRED, replies.asking(asked.questions), values)


def waited_enough(task: TaskRecord, now: float) -> bool:
    """For an agent that cannot be imported."""
    return task.unloaded_since is not None and now - task.unloaded_since >= UNLOADED_SECONDS


def leave(task: TaskRecord, outcome: RunEnd, result: Ending | None, cleaning: bool, now: float) -> Change:
    """`result` is the ending that the outcome leads to, if any. `cleaning`: the run began after the end."""
    left: dict[str, Any] = {"run_id": None, "due_at": now, "unloaded_since": None, "cause": None}
    if task.status is Status.INPUT_REQUIRED:  # a question stays open, unless another branch has failed
        closed = Change(Status.WORKING, values={"asked": None})
        return closed if result else Change(None, values=left | {"due_at": task.answer_by})
    if isinstance(outcome, Killed) or (isinstance(outcome, TimedOut) and not cleaning):
        # A stall tells the clean-up run that this one did not pause.
        trace = {"stalls": max(task.stalls, 1)} if task.status.terminal else {"cause": str(outcome.cause)}
        return Change(None, values=left | trace)
    left |= {"stalls": 0, "retries": 0}
    if isinstance(outcome, Unloaded) and not result:
        since = task.unloaded_since or now
        delay = min(max(1, now - since), MAX_IMPORT_RETRY_SECONDS)
        return Change(None, values=left | {"unloaded_since": since, "due_at": now + delay})
    if isinstance(outcome, Postponed):
        delay = min(2 ** min(task.retries, 10), MAX_RETRY_SECONDS)
        return Change(None, values=left | {"retries": task.retries + 1, "due_at": now + delay})
    if task.status.terminal:  # if the run paused or ended without hearing of it, the next one will
        unaware = isinstance(outcome, Paused | Asked if cleaning else Paused | Asked | Failed | Completed)
        return Change(None, values=left | {"cleaned": not unaware})
    if result:
        return Change(result.status, result.detail, left | {"cause": result.cause})
    if isinstance(outcome, Asked) and outcome.name != task.asked:
        change = ask(task, outcome, now)
        return change._replace(values={**left, **change.values, "due_at": change.values["answer_by"]})
    until = outcome.until if isinstance(outcome, Paused) else now
    return Change(None, values=left | {"due_at": min(task.deadline, until)})


def next_move(task: TaskRecord, now: float) -> Document:
    if finished(task):
        return DONE
    seconds = math.ceil((task.due_at if task.status.terminal else min(task.due_at, task.deadline)) - now)
    if task.run_id:  # overtaken: leave the newer run alone for a while
        move, seconds = "wait", SHORT_WAIT_SECONDS
    elif seconds <= 0:
        move = "again"
    elif task.status is Status.INPUT_REQUIRED or seconds > SHORT_WAIT_SECONDS:
        move, seconds = "park", min(seconds, LONG_WAIT_SECONDS)
    else:
        move = "wait"
    return {"next": move, "seconds": max(seconds, 0), "sequence": task.sequence}
