import pytest

from finch_agent.durable import divergence


@pytest.fixture
def ran():
    return []


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(divergence, "STILL_SECONDS", 0.05)
