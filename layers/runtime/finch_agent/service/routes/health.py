"""GET /health: whether a paid call would work now."""

from finch_agent.sandbox.messages import CheckHealth
from finch_agent.service.backend import Backend
from finch_agent.service.http.gateway import Request, Response
from finch_agent.storage.keyring import Revision


def health(backend: Backend, request: Request, revision: Revision) -> Response:
    probes = {
        "table": backend.table.probe,
        "bucket": backend.payloads.probe,
        "state machine": backend.executions.probe,
        "keyring": backend.keyring.fetch,
    }
    return Response(200, backend.readiness.report(probes, CheckHealth(direct=False), request.ends_at))
