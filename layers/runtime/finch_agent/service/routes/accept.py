"""Accept a task. The 202 leaves only once the task is stored and its execution has been started."""

from finch_agent.protocol import replies
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.refusals import conflict
from finch_agent.service.backend import Backend
from finch_agent.service.http.gateway import Request
from finch_agent.service.tasks.executions import start_first
from finch_agent.storage.invocations import Claim
from finch_agent.storage.keyring import Revision
from finch_agent.storage.table import Conflict
from finch_agent.storage.task_record import TaskRecord
from finch_agent.telemetry import logger, tag


def accept(
    backend: Backend, request: Request, dispatch: Dispatch, revision: Revision, expires_at: int
) -> bytes:
    now, invocations = backend.clock.now(), backend.invocations
    task = TaskRecord.queued(dispatch, revision.wire, revision.key_id, revision.number, now, expires_at)
    task.callback_url = _callback_url(dispatch, revision)
    claim = Claim.for_task(dispatch.invocation_id, expires_at, task.task_id)
    try:
        invocations.open(claim, dispatch.dispatch_id, now, *backend.tasks.creation(task, request.body))
    except Conflict:
        claim, _ = invocations.find(dispatch.invocation_id, dispatch.dispatch_id)
        tag(duplicate=claim.task_id != task.task_id)
    if claim.task_id is None:
        raise conflict("idempotency_conflict", "this invocation or dispatch is a conversation, not a task")
    tag(task_id=claim.task_id)
    start_first(backend, claim.task_id, request.ends_at)
    return replies.accepted(claim.invocation_id, claim.task_id)


def _callback_url(dispatch: Dispatch, revision: Revision) -> str | None:
    if dispatch.callback_key_id in (None, revision.key_id):
        return dispatch.callback_url
    logger.warning("callback_key_id names another key than the request's, so this task relies on polls")
    return None
