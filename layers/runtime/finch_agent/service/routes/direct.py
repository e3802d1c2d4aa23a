"""The Direct API: plain JSON, with no envelope and no HMAC."""

import hmac

from finch_agent import telemetry
from finch_agent.durable.outcomes import Postponed, Refused, Served, TimedOut
from finch_agent.events import Event
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.refusals import Refusal, unauthenticated, unavailable
from finch_agent.sandbox.messages import STILL_STARTING, CheckHealth, Killed, RunDirect, Starting, Unloaded
from finch_agent.service.backend import Backend, LambdaContext, process_backend
from finch_agent.service.endings import FOR_THE_SELLER
from finch_agent.service.http.errors import reply
from finch_agent.service.http.gateway import Request, Response, read_request, write_response
from finch_agent.service.readiness import HEALTH_SECONDS

STOP_SECONDS = 1.5
MESSAGES = {
    401: "The credential is missing or wrong.",
    500: "The agent could not finish this request.",
    503: "The agent cannot take this request now. Try again shortly.",
    504: "The agent did not finish in time.",
}


def direct(event: Document, context: LambdaContext, backend: Backend | None = None) -> Document:
    backend = backend or process_backend()
    telemetry.begin(context, "direct")
    now, seconds = backend.clock.now(), backend.settings.sync_seconds
    request = read_request(event, context, now, seconds)
    route = request.path.rpartition("/")[2]
    if route == "health":
        request = read_request(event, context, now, min(seconds, HEALTH_SECONDS))
    response = reply(request, now, lambda: _route(backend, request, route), _error_body)
    challenge = response.status == 401 and backend.settings.direct_auth == "Bearer"
    return write_response(response, {"WWW-Authenticate": "Bearer"} if challenge else {})


def _error_body(refusal: Refusal) -> bytes:
    return encode({"code": refusal.code, "message": MESSAGES.get(refusal.status, refusal.cause)})


def _route(backend: Backend, request: Request, route: str) -> Response:
    if (request.method, route) == ("GET", "health"):
        probes = {} if backend.settings.direct_auth == "None" else {"token": lambda: _tokens(backend, False)}
        return Response(200, backend.readiness.report(probes, CheckHealth(direct=True), request.ends_at))
    if request.method not in ("GET", "POST") or route not in ("invoke", "preflight"):
        raise Refusal(404, "not_found", "There is no such route.")
    _authenticate(backend, request)
    until = request.ends_at - STOP_SECONDS
    job = RunDirect(route == "preflight", request.query if request.method == "GET" else request.body, until)
    began, outcome = backend.clock.now(), backend.agent.ready(until) or backend.agent.run(job, until)
    if route == "invoke":  # by this, `finch-agent report` tells a paid call from a preflight or a probe
        telemetry.tag(seconds=round(backend.clock.now() - began, 3))
    if isinstance(outcome, Served):
        return Response(200, outcome.body)
    refusal = _refusal(outcome)
    if refusal.status in (500, 504):
        telemetry.logger.error(Event.AGENT_FAILED, code=refusal.code, cause=telemetry.describe(refusal.cause))
        raise Refusal(refusal.status, refusal.code, Event.AGENT_FAILED.value)
    if isinstance(outcome, Refused) and outcome.status == 422 and outcome.code in FOR_THE_SELLER:
        cause = telemetry.describe(outcome.cause or outcome.message)
        telemetry.logger.error(Event.AGENT_FAILED, code=outcome.code, cause=cause)
    raise refusal


def _refusal(outcome: Refused | Postponed | TimedOut | Starting | Unloaded | Killed) -> Refusal:
    match outcome:
        case Refused(500, code, message, cause):
            return Refusal(500, code, str(cause or message))
        case Refused(status, code, message):
            return Refusal(status, code, telemetry.mask(message or code))
        case Postponed(cause):
            return unavailable(cause, "busy")
        case Starting():
            return Refusal(504, "deadline_exceeded", STILL_STARTING)
        case TimedOut(cause):
            return Refusal(504, "deadline_exceeded", str(cause))
    return Refusal(500, "agent_error", str(outcome.cause))


def _authenticate(backend: Backend, request: Request) -> None:
    settings = backend.settings
    if settings.direct_auth == "None":
        return
    if settings.direct_auth == "Header":
        given = request.header(settings.direct_header) or ""
    else:
        scheme, _, token = (request.header("Authorization") or "").strip().partition(" ")
        given = token if scheme.lower() == "bearer" else ""
    offered = given.strip().encode(errors="replace")
    for suspect in (False, True):
        if any(hmac.compare_digest(offered, token) for token in _tokens(backend, suspect)) and offered:
            return
    raise unauthenticated(f"the {settings.direct_auth} token is {'wrong' if offered else 'missing'}")


def _tokens(backend: Backend, suspect: bool) -> list[bytes]:
    if (
        tokens := backend.keyring.get(suspect).direct_tokens
        or backend.keyring.get(suspect=True).direct_tokens
    ):
        return tokens
    raise unavailable("the keyring has no Direct API token; add one with `finch-agent keys add --direct`")
