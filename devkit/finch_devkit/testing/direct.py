"""A Direct API call, sent as Finch would send it."""

import json
import time
from typing import Any

from finch_agent.durable.outcomes import Refused, Served, TimedOut
from finch_agent.errors import Fail
from finch_agent.protocol.documents import encode
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.direct_request import DirectRequest, run_direct
from finch_devkit.problem import Problem
from finch_devkit.testing.conversations import too_late
from finch_devkit.testing.limits import limited
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.result import Result


def call_direct(agent: Agent, data: Any, method: str, seconds: float, preflight: bool) -> Result:
    __tracebackhide__ = True
    if agent._direct:
        _ = agent._direct.input.contract  # now, so that jsonschema's import is not timed as part of the call
    request = DirectRequest(preflight, _as_sent(data, method), time.time() + seconds)
    match limited(seconds, lambda: run_direct(agent, request, Memory())):
        case Served(body):
            return Result("completed", data=json.loads(body))
        case Refused(500, _, message, cause):
            raise cause if isinstance(cause, BaseException) else AssertionError(f"{message}.")
        case Refused(_, code, message, cause):
            return Result("failed", error=cause if isinstance(cause, Fail) else Fail(code, message))
        case TimedOut():
            return too_late()
    return Result("busy")


def _as_sent(data: Any, method: str) -> bytes | dict[str, list[str]]:
    if method.upper() == "POST":
        return encode(data)
    if method.upper() != "GET" or not isinstance(data, dict):
        raise Problem('method is "POST", or "GET" with a dict as the input.')
    sent = {name: value for name, value in data.items() if value is not None}
    return {name: [value if isinstance(value, str) else json.dumps(value)] for name, value in sent.items()}
