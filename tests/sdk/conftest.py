import pytest

from finch_agent import Agent
from finch_agent.durable import divergence
from tests.world import World


@pytest.fixture
def agent(finch):
    """An empty agent, which the `finch` fixture runs."""
    finch.agent = Agent()
    return finch.agent


@pytest.fixture
def world(agent):
    """The same agent under the deployed handlers, for what happens between two steps of one run."""
    with World(agent) as world:
        yield world


@pytest.fixture
def ran():
    return []


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(divergence, "STILL_SECONDS", 0.05)
