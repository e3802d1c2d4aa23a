import os
import subprocess

import pytest

from finch_agent import Agent
from tests.models.server import KEY, serving


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    """A developer's own must reach no program."""
    for name in list(os.environ):
        if name.upper().startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def agent(finch):
    finch.agent = Agent(prices={"small": (1000, 1000)})  # $0.12 a call
    return finch.agent


@pytest.fixture
def service(monkeypatch):
    with serving() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


@pytest.fixture
def start():
    """As Popen. What is left of these is ended after the test."""
    started = []

    def start(*arguments, **keywords):
        started.append(process := subprocess.Popen(*arguments, **keywords))
        return process

    yield start
    for process in started:
        with process:
            process.kill()
