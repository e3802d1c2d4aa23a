import pytest

from finch_agent import Agent
from tests.saving.clients import CLIENTS
from tests.saving.shop import serving
from tests.world import World


@pytest.fixture
def agent(finch):
    finch.agent = Agent()
    return finch.agent


@pytest.fixture
def world(agent):
    with World(agent) as world:
        yield world


@pytest.fixture
def shop():
    with serving() as shop:
        yield shop


@pytest.fixture(params=CLIENTS)
def send(request):
    return request.param
