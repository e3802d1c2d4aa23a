import json
import logging

import pytest

from finch_agent import Agent
from finch_agent.telemetry import logger


@pytest.fixture
def agent():
    return Agent()


@pytest.fixture
def asking(agent):
    """An agent that asks once and returns the answer."""
    agent.task(lambda task: task.ask("tone", "Which tone?").text)


@pytest.fixture
def logs():
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(json.loads(logger.registered_formatter.format(record)))
    logging.getLogger(logger.name).addHandler(handler)
    yield lines
    logging.getLogger(logger.name).removeHandler(handler)
