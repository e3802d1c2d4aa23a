import pytest

from finch_agent import Agent
from finch_agent.durable import notices
from finch_devkit.testing.memory import Memory
from tests.models.calling import PRICES
from tests.models.server import serving


@pytest.fixture
def agent(finch):
    finch.agent = Agent(prices=PRICES)
    return finch.agent


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def slept(monkeypatch):
    """The seconds that the fixture has skipped in waits that could not pause."""
    pace, waits = Memory.pace, []
    monkeypatch.setattr(Memory, "pace", lambda self, seconds: waits.append(seconds) or pace(self, seconds))
    return waits


@pytest.fixture
def logged(caplog):
    """The fields of each line with this in its message."""
    notices.warn_once.cache_clear()
    return lambda words: [
        getattr(each, "fields", {}) for each in caplog.records if words in each.getMessage()
    ]
