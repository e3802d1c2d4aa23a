"""A slow start uses up a health check's time and CPU. That alone must not take the listing offline."""

import threading
from types import SimpleNamespace

import pytest

from finch_agent.protocol.refusals import Refusal
from finch_agent.sandbox.messages import CheckHealth, Starting
from finch_agent.service.readiness import HEALTH_SECONDS, Readiness


class Sandbox:
    """The clock, and an agent whose start takes `seconds`. Its checks pass, and take all their time."""

    def __init__(self, seconds):
        self.time, self.left = 0, seconds
        self.readiness = Readiness(SimpleNamespace(now=lambda: self.time), self)

    def ready(self, until):
        waited = min(self.left, until - self.time)
        self.time, self.left = self.time + waited, self.left - waited
        return Starting() if self.left else None

    def run(self, job, until):
        self.time = until
        return {}

    def health(self, probe):
        try:
            self.readiness.report({"table": probe}, CheckHealth(direct=False), self.time + HEALTH_SECONDS)
        except Refusal as refusal:
            return refusal.cause
        return "ready"


@pytest.fixture
def hanging():
    over = threading.Event()
    yield over.wait
    over.set()


@pytest.mark.parametrize(("seconds", "excused"), [(0, 0), (4, 1), (6, 1), (13, 2), (17, 3)])
def test_a_probe_that_is_silent_counts_only_once_the_start_is_over(hanging, seconds, excused):
    sandbox = Sandbox(seconds)
    verdicts = [sandbox.health(hanging) for _ in range(excused + 1)]
    assert verdicts == ["ready"] * excused + ["table: did not answer in time"]


def test_a_probe_that_fails_counts_during_a_start():
    sandbox, failed = Sandbox(60), threading.Event()

    def denied():
        failed.set()
        raise PermissionError("denied")

    sandbox.ready = lambda until: failed.wait() and Starting()
    assert "PermissionError: denied" in sandbox.health(denied)
