"""Which execution drives a task. A newer generation replaces a lost or long one, which ends itself.

A late task has not always lost its execution: far more often Lambda is holding its worker back. A second
execution would only queue beside the first, and both would be paid for. So a poll replaces an execution only
once Step Functions says that it has ended. Starting it again under its own name asks that, and also starts
one that never began. New orders need the same quota, so a poll does not ask while the execution's callback
branch is still heard from.
"""

from functools import partial

from finch_agent.alarm import TimeUp, within
from finch_agent.protocol.documents import Document
from finch_agent.service.backend import Backend
from finch_agent.storage.aws import Unavailable, persist
from finch_agent.storage.executions import Unanswered
from finch_agent.storage.task_record import TaskRecord
from finch_agent.telemetry import logger, tag

CALLBACK_GRACE_SECONDS = 15 * 60
UNSTARTED_SECONDS = 5
RESTART_SECONDS = 20
REPLY_SECONDS = 1.5
UNCONFIRMED = "accepted a task whose execution is not confirmed"
OVERDUE_SECONDS = 3 * 60
# An execution fails at 25,000 history events, and a lap makes about ten. One worker run can add 1,500 laps.
MAX_LAPS = 500


def join(backend: Backend, event: Document) -> TaskRecord | None:
    """The task that a state machine event names, or None when this execution is no longer its driver."""
    generation = event["generation"]
    tag(task_id=event["task_id"], generation=generation)
    task = backend.tasks.get(event["task_id"])
    if task and task.generation < generation:
        task = backend.tasks.hand_to(task, generation)
    if task is None or task.generation != generation:
        return None
    tag(invocation_id=task.invocation_id, revision=task.revision)
    return task


def start_first(backend: Backend, task_id: str, ends_at: float) -> None:
    """Raises Unavailable, which refuses the order, only when nothing suggests that the task will run.

    A refused task that runs is work that nobody pays for. So a start that got no reply is repeated for as
    long as the request can wait, and the task is accepted either way. Finch's next poll is the last resort.
    A task can still run unpaid if our 202 never reaches Finch, or if AWS reports a failure for a start that
    worked, and the same befalls Finch's one retry.
    """
    start = partial(backend.executions.start, task_id, generation=1)
    try:
        start()
    except Unanswered:
        now = backend.clock.now()
        until = min(ends_at - REPLY_SECONDS, now + RESTART_SECONDS)
        try:
            within(until - now, partial(persist, backend.clock, start, until))
        except (Unavailable, TimeUp) as error:
            logger.warning(UNCONFIRMED, cause=str(error))
    except Unavailable as error:
        if not ((task := backend.tasks.get(task_id)) and task.driven):
            raise
        logger.warning(UNCONFIRMED, cause=str(error))


def start_next(backend: Backend, task: TaskRecord) -> None:
    """Writes nothing: an execution records its own generation, so none is recorded yet missing."""
    for generation in range(task.generation + 1, task.generation + 4):
        if backend.executions.start(task.task_id, generation):
            logger.info("started the next generation of execution", next_generation=generation)
            return


def is_silent(task: TaskRecord, now: float) -> bool:
    return now > (task.heard_at or task.created_at) + OVERDUE_SECONDS


def revive(backend: Backend, task: TaskRecord) -> None:
    """Never fails: the poll that calls it has a snapshot to give either way."""
    now = backend.clock.now()
    if task.status.terminal and not (task.unsent and now < task.deadline + CALLBACK_GRACE_SECONDS):
        return
    overdue = now > task.due_at + OVERDUE_SECONDS
    unstarted = not task.driven and now > task.created_at + UNSTARTED_SECONDS
    # Past its laps, an execution may be running with no work branch: that ends when it starts the next one.
    spent = overdue and task.laps > MAX_LAPS
    suspect = unstarted or (overdue and is_silent(task, now))
    try:
        if spent or (suspect and not backend.executions.start(task.task_id, task.generation)):
            start_next(backend, task)
    except Unavailable as error:
        logger.warning("could not start an overdue task's execution", cause=str(error))
