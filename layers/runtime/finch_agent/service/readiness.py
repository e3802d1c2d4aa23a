"""Run health checks side by side, within a time limit, and remember the verdict briefly."""

import math
import threading
from collections.abc import Callable, Mapping

from finch_agent.clock import Clock
from finch_agent.durable.outcomes import TimedOut
from finch_agent.events import Event
from finch_agent.protocol.documents import encode
from finch_agent.protocol.refusals import unavailable
from finch_agent.sandbox.messages import SILENT, CheckHealth, Killed, Starting, Unloaded
from finch_agent.sandbox.parent.process import AgentProcess
from finch_agent.storage.aws import Unavailable
from finch_agent.telemetry import describe, logger

Probes = Mapping[str, Callable[[], object]]

HEALTH_SECONDS = 8  # Finch hangs up at 10
REPLY_SECONDS = 1.5
LEAST_SECONDS = 1  # with less left after the start, the agent's checks are not begun
FAIR_SECONDS = 5  # checks that had less were cut short by the start
READY_SECONDS = 15
DOWN_SECONDS = 5


class Readiness:
    def __init__(self, clock: Clock, agent: AgentProcess) -> None:
        self._clock, self._agent = clock, agent
        self._faults: dict[str, str] = {}
        self._good_until = -math.inf
        self._excused = False  # the last checks ran out of time after a slow start

    def report(self, probes: Probes, job: CheckHealth, ends_at: float) -> bytes:
        """The body of a 200. A slow start alone is no fault, since Finch would take the listing offline."""
        if self._clock.now() >= self._good_until:
            self._examine(probes, job, ends_at - REPLY_SECONDS)
        if self._faults:
            raise unavailable(
                "\n".join(f"{name}: {fault}" for name, fault in self._faults.items()), "not_ready"
            )
        return encode({"status": "ready"})

    def _examine(self, probes: Probes, job: CheckHealth, until: float) -> None:
        faults = dict.fromkeys(probes, SILENT)

        def probe(name: str) -> None:
            try:
                probes[name]()
            except Exception as error:
                faults[name] = describe(error, limit=2000)
            else:
                del faults[name]

        threads = [threading.Thread(target=probe, args=[name], daemon=True) for name in probes]
        for thread in threads:
            thread.start()
        found, seconds = self._check_agent(job, until)
        for thread in threads:
            thread.join(max(0, until - self._clock.now()))
        self._faults = faults | (found or {})
        if found is not None:  # only once, or a check that hangs would never show
            cut_short = set(self._faults.values()) == {SILENT} and seconds < FAIR_SECONDS
            self._excused = cut_short and not self._excused
        if found is None or self._excused:
            # The start took the probes' time too, and their CPU. No verdict is kept, so it gets more.
            self._faults = {name: fault for name, fault in self._faults.items() if fault != SILENT}
            logger.warning(Event.AGENT_STARTING)
        else:
            self._good_until = self._clock.now() + (DOWN_SECONDS if self._faults else READY_SECONDS)

    def _check_agent(self, job: CheckHealth, until: float) -> tuple[dict[str, str] | None, float]:
        """Its faults, or None while it is starting; and the time that the start left for checks."""
        try:
            state = self._agent.ready(until)
        except Unavailable as error:
            return {"agent": str(error)}, 0
        if isinstance(state, Unloaded):
            return {"agent": describe(state.cause, limit=2000)}, 0
        if isinstance(state, Starting) and state.failure:  # it stands until an import succeeds
            return {"agent": describe(state.failure, limit=2000)}, 0
        seconds = until - self._clock.now()
        if isinstance(state, Starting) or seconds < LEAST_SECONDS:
            return None, 0
        outcome = self._agent.run(job, until)
        if isinstance(outcome, TimedOut | Killed):
            outcome = {"agent": SILENT if isinstance(outcome, TimedOut) else outcome.cause}
        return dict(outcome), seconds
