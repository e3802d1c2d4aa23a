"""Do one job with a loaded agent. What comes back holds no exception, only the text of its traceback."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from finch_agent import telemetry
from finch_agent.alarm import ran_out
from finch_agent.durable.folder import own_folder
from finch_agent.durable.handlers import call
from finch_agent.errors import Misuse
from finch_agent.sandbox.child.remote import Remote
from finch_agent.sandbox.messages import SILENT, CheckHealth, Job, RunDirect, RunTask, RunTurn
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.direct_request import NOT_OFFERED, DirectRequest, run_direct
from finch_agent.sdk.execute import run_task, run_turn
from finch_agent.sdk.loading import describe

NO_HANDLER = "agent/app.py has no handler. Decorate one, such as with @agent.conversation."


def perform(agent: Agent, job: Job, remote: Remote) -> Any:
    outcome = _perform(agent, job, remote)
    if isinstance(cause := getattr(outcome, "cause", None), BaseException):
        return replace(outcome, cause=telemetry.describe(cause))
    return outcome


def _perform(agent: Agent, job: Job, remote: Remote) -> Any:
    match job:
        case RunTurn(dispatch, conversation):
            return run_turn(agent, dispatch, conversation, remote)
        case RunTask(dispatch):
            _, remote.ended_at, remote.worker_ends_at, remote.started_at, remote.wait_seconds = job
            return run_task(agent, dispatch, remote)
        case RunDirect(preflight, given, deadline):
            return run_direct(agent, DirectRequest(preflight, given, deadline), remote)
        case CheckHealth(direct):
            return _faults(agent, direct)
    try:
        return describe(agent)
    except Misuse as misuse:
        return str(misuse)


def _faults(agent: Agent, direct: bool) -> dict[str, str]:
    if not agent._direct and (direct or not any(kind.handlers for kind in agent._modes.values())):
        return {"agent": NOT_OFFERED.message if direct else NO_HANDLER}
    checks: dict[str, Callable[[], object]] = {"agent": agent._direct.verify} if agent._direct else {}
    checks |= {f"agent check {name}": partial(call, check) for name, check in agent._checks.items()}
    faults: dict[str, str] = {}
    for name, check in checks.items():
        try:
            with own_folder():
                check()
        except BaseException as error:
            if ran_out(error):
                return faults | {name: SILENT}
            faults[name] = telemetry.describe(error, limit=2000)
    return faults
