"""POST /invoke: a conversation turn, or the start of a task."""

from dataclasses import replace

from finch_agent import telemetry
from finch_agent.protocol.conversation import read_conversation
from finch_agent.protocol.dispatch import read_dispatch
from finch_agent.protocol.documents import read_body
from finch_agent.protocol.envelopes import check_dispatch
from finch_agent.protocol.lifecycle import MAX_TASK_SECONDS
from finch_agent.protocol.refusals import Refusal, rejected
from finch_agent.protocol.urls import check_urls
from finch_agent.protocol.wire import Mode
from finch_agent.service.backend import Backend
from finch_agent.service.http.gateway import Request, Response
from finch_agent.storage.keyring import Revision


def invoke(backend: Backend, request: Request, revision: Revision) -> Response:
    if request.method != "POST":  # a Function URL sends every method here
        raise Refusal(404, "not_found", "the invocation URL takes only POST")
    document = read_body(request.body)
    check_dispatch(document, revision.wire)
    try:
        dispatch = read_dispatch(document, revision.wire)
    except (ValueError, OverflowError):
        raise rejected("limits.deadline_at or a slot's expires_at is not an ISO 8601 time") from None
    telemetry.tag(invocation_id=dispatch.invocation_id, dispatch_id=dispatch.dispatch_id)
    check_urls(dispatch.urls(), backend.settings.local_host)

    now = backend.clock.now()
    dispatch = replace(dispatch, deadline=min(max(dispatch.deadline, now), now + MAX_TASK_SECONDS))
    expires_at = int(dispatch.deadline) + backend.settings.retention_seconds
    # Each half is imported on demand: accepting a task needs none of the SDK.
    if dispatch.mode is Mode.CONVERSATION:
        from finch_agent.service.routes.converse import Round

        return Response(
            200, Round(backend, request, dispatch, read_conversation(document), expires_at).reply()
        )
    from finch_agent.service.routes.accept import accept

    return Response(202, accept(backend, request, dispatch, revision, expires_at))
