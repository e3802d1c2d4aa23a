"""Answer one Direct API request. The deployed function and the fixture both come here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from finch_agent.alarm import ran_out
from finch_agent.durable.folder import own_folder
from finch_agent.durable.handlers import call
from finch_agent.durable.outcomes import (
    Failed,
    Postponed,
    Refused,
    Served,
    TimedOut,
    crashed,
    stop_for,
)
from finch_agent.durable.ports import Host
from finch_agent.durable.run import Run
from finch_agent.protocol.documents import MAX_REQUEST_BYTES, compact, decode
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.direct.api import DirectApi


class DirectRequest(NamedTuple):
    preflight: bool
    given: bytes | Mapping[str, list[str]]  # a POST's body, or a GET's query
    deadline: float


NOT_OFFERED = Refused(404, "not_offered", "This agent has no Direct API.")
DirectOutcome = Served | Refused | Postponed | TimedOut


def run_direct(agent: Agent, request: DirectRequest, host: Host) -> DirectOutcome:
    if not agent._direct:
        return NOT_OFFERED
    run = Run(host, request.deadline)
    outcome: DirectOutcome | Failed
    try:
        with own_folder(), run.serving():
            outcome = _serve(agent, agent._direct, request, run)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        outcome = TimedOut(error) if ran_out(error) else stop_for(error) or crashed(error)
    if isinstance(run.stop, Failed | Postponed):  # it holds, even if a framework has caught it
        outcome = run.stop
    run.close()
    if not isinstance(outcome, Failed):
        return outcome
    if outcome.meant:
        return Refused(422, outcome.code, outcome.message, outcome.cause)
    return Refused(500, "agent_error", "", outcome.cause)


def _serve(agent: Agent, api: DirectApi, request: DirectRequest, run: Run) -> Served | Refused:
    from finch_agent.protocol.direct import Mismatch

    function = agent._preflight if request.preflight else api.handler
    try:
        argument = api.argument(function or api.handler, _read_input(api, request))
    except Mismatch as error:
        return Refused(422, "invalid_input", f"The input {error}.")
    result = call(agent._watched(function, agent._direct_options), argument) if function else None
    try:
        # Escapes would double the length of Chinese text, and the limit may be on the bytes sent.
        return Served(compact({"accepted": True} if request.preflight else api.result(result)))
    except Mismatch as error:
        return Refused(500, "invalid_output", f"Finch would refuse the handler's output, which {error}")


def _read_input(api: DirectApi, request: DirectRequest) -> Any:
    from finch_agent.protocol.direct import MAX_BYTES, Mismatch

    if not isinstance(request.given, bytes):
        return api.input.contract.read_query(request.given)
    # The exact limit is on the value, since escapes and indents make its bytes longer.
    if len(request.given) > MAX_REQUEST_BYTES:
        raise Mismatch(f"has {len(request.given):,} bytes, but the limit is {MAX_BYTES:,}")
    try:
        return decode(request.given)
    except ValueError as error:
        raise Mismatch(f"is {error}") from None
