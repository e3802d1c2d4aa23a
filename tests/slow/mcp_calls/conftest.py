import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import pytest

from finch_agent import Agent
from finch_agent.durable import awaiting
from tests.slow.mcp_calls.shops import Shop


@pytest.fixture(autouse=True)
def nothing_is_held_back(monkeypatch):
    """A pause in a tool must not wait for a branch that stands back from a closing loop."""
    monkeypatch.setattr(awaiting, "STILL_SECONDS", 10**6)


@pytest.fixture
def agent(finch):
    finch.agent = Agent(mcp_rebuild={"shop": ["add"]})
    return finch.agent


@pytest.fixture(scope="session")
def remote(tmp_path_factory):
    """It starts before any order does, so it is no order's own."""
    log, script = tmp_path_factory.mktemp("remote") / "log", Path(__file__).with_name("sdk_server.py")
    # The server of 1.10.0 stops for everyone if a client ends its session in the middle of a call.
    variables = os.environ | {"PYTHONPATH": os.environ["PYTHONPATH"].replace("mcp-1.10.0", "mcp-1.30.0")}
    with socket.create_server(("127.0.0.1", 0)) as listening:
        command = [sys.executable, script, log, str(listening.fileno())]
        server = subprocess.Popen(command, env=variables, pass_fds=[listening.fileno()])
        port = listening.getsockname()[1]
    yield log, f"http://127.0.0.1:{port}"
    server.kill()
    server.wait()


@pytest.fixture
def shop(remote):
    with closing(Shop(*remote)) as shop:
        urlopen(f"{shop.url}/empty", b"", timeout=120).close()
        yield shop
