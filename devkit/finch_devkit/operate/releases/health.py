"""The signed health check that ends a deploy or a rollback.

It goes straight to the health function, through Lambda's API. That way the function's log comes back with the
reply, and the log has the cause, which a signed reply never gives. `finch-agent check` tests the gateway.
"""

import base64
import json
import time
from collections.abc import Callable
from contextlib import suppress

import httpx

from finch_agent.events import Event
from finch_agent.service.readiness import DOWN_SECONDS
from finch_devkit.operate.deployed import DeployedStack
from finch_devkit.operate.keyring import newest_revision
from finch_devkit.operate.releases.catalog import Catalog
from finch_devkit.operate.releases.rollback import previous
from finch_devkit.operate.terminal import quoted
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.simulator import Finch, Violation
from finch_devkit.stack.events import reply_from, rest_event
from finch_devkit.stack.web import Request

MAX_FAULTS = 3  # a changed role can take some seconds to reach Lambda
MAX_CALLS = 30  # each gives an agent that is still starting about six more seconds


def check_health(catalog: Catalog, sleep: Callable[[float], None] = time.sleep) -> str:
    """Records the verdict on the current release and returns it, or raises it if the release is down."""
    stack, number = catalog.stack, catalog.current.number
    if not newest_revision(stack.keyring.read(), stack.wire):
        return f"Release {number} had no health check, since the stack has no key to sign one with."
    function = _HealthFunction(stack)
    fault = _fault(stack, function, sleep)
    if fault is None and function.starting:
        return f"Release {number} got no verdict from its health check: the agent is still starting."
    catalog.record(healthy=fault is None)
    if fault is None:
        return f"Release {number} passed a signed health check."
    advice = "There is no earlier release to go back to. Mend the cause, and deploy again."
    if earlier := previous(catalog.releases):
        command = stack.command(f"rollback {earlier.number}")
        advice = f"To go back to release {earlier.number}:\n\n  .venv/bin/{command}"
    raise Problem(
        f"Release {number} of {stack} is live, but fails its health check:\n\n{quoted(fault)}\n\n{advice}"
    )


def _fault(stack: DeployedStack, function: "_HealthFunction", sleep: Callable[[float], None]) -> str | None:
    faults: list[str] = []
    with Finch(stack.ready(), listen=None, transport=function) as finch:
        for _ in range(MAX_CALLS):
            try:
                finch.health()
            except Violation as violation:
                faults.append(function.cause or str(violation))
                if len(faults) == MAX_FAULTS:
                    return stack.redact(faults[-1])
                sleep(DOWN_SECONDS)  # for which the function repeats its last verdict
            else:
                if not function.starting:
                    return None
    return stack.redact(faults[-1]) if faults else None


class _HealthFunction(httpx.BaseTransport):
    def __init__(self, stack: DeployedStack) -> None:
        self._client, self._name = stack.client("lambda"), stack.resource("HealthFunction")
        self.cause, self.starting = "", False

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        path, headers = request.url.path, tuple(request.headers.multi_items())
        event = rest_event(Request("GET", path, "", headers, b""), path.split("/")[1], "/health", {})
        with explained("call the health function"):
            result = self._client.invoke(FunctionName=self._name, Payload=json.dumps(event), LogType="Tail")
            payload = result["Payload"].read().decode()
        if (reply := reply_from(payload)) is None:
            self.cause = f"The function crashed: {payload}"
            return httpx.Response(502, stream=httpx.ByteStream(b""))
        self.cause, self.starting = "", False
        for line in base64.b64decode(result.get("LogResult", "")).splitlines():
            with suppress(ValueError, LookupError, AttributeError):  # the agent can print anything
                # Health says ready while a slow agent starts, and only its log says otherwise.
                self.starting |= Event.of(entry := json.loads(line)) is Event.AGENT_STARTING
                self.cause = str(entry["cause"])
        return httpx.Response(reply.status, headers=list(reply.headers), stream=httpx.ByteStream(reply.body))
