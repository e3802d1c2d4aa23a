"""The one way in which a task changes: read, decide, write if unchanged, then wake whoever waits."""

from collections.abc import Callable

from finch_agent.protocol.lifecycle import Status
from finch_agent.protocol.refusals import Refusal
from finch_agent.service.backend import Backend
from finch_agent.service.http.gateway import Request
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.keyring import Revision
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Change
from finch_agent.telemetry import count, logger, tag

Decision = Callable[[TaskRecord], Change | None]

MAX_TRIES = 25
METRICS = {Status.COMPLETED: "Completed", Status.FAILED: "Failed", Status.EXPIRED: "Failed"}


def find_task(backend: Backend, request: Request, revision: Revision) -> TaskRecord:
    if request.task_id is None:
        raise Refusal(404, "not_found", "there is no such route")
    plausible = request.task_id.isascii() and len(request.task_id) <= 64
    task = backend.tasks.get(request.task_id) if plausible else None
    if task is None or task.key_id != revision.key_id:
        raise Refusal(
            404, "task_not_found", "another key admitted this task" if task else "there is no such task"
        )
    tag(task_id=task.task_id, invocation_id=task.invocation_id)
    return task


def advance(backend: Backend, task: TaskRecord, decide: Decision = lambda _: None) -> TaskRecord:
    """`decide` is asked again whenever the task has changed under it. The deadline comes before it."""
    for _ in range(MAX_TRIES):
        now = backend.clock.now()
        expiring = now >= task.deadline and not task.status.terminal
        change = Change(Status.EXPIRED) if expiring else decide(task)
        if change is None:
            return task
        task, written = backend.tasks.apply(task, change, now)
        if written and change.status:
            _record(change.status)
            if not task.just_begun:  # which `announce` sends
                wake(backend, task)
        if written and not expiring:
            return task
    raise Unavailable("the task keeps changing")


def _record(status: Status) -> None:
    if status.terminal:
        logger.info("the task ended", outcome=status)
    if status in METRICS:
        count(METRICS[status])


def announce(backend: Backend, task: TaskRecord) -> None:
    """The worker calls this once a run has lasted a moment, and when it leaves.

    Each wake is a billed transition. So the news that the work has begun waits that moment, and a quick task
    sends it together with its ending.
    """
    if task.just_begun:
        wake(backend, task)


def wake(backend: Backend, task: TaskRecord) -> None:
    """Never fails: the change is stored, and every wait has a timeout, so a lost wake only delays."""
    for token in filter(None, (task.work_token, task.callback_token)):
        try:
            backend.executions.answer(token, {"next": "again"})
            backend.tasks.forget_token(task, token)
        except Unavailable as error:
            logger.warning("a wake may be lost", cause=str(error))
