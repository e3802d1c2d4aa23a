"""Versions of `mcp` that the adapter does not fit. tests/slow/test_mcp.py runs those that it does."""

import sys
from types import ModuleType

import pytest

from finch_agent import Agent
from finch_agent.errors import Misuse

SESSION = """
async def _default_elicitation_callback(): ...

class ClientSession:
    sent = []

    async def __aenter__(self): return self
    async def __aexit__(self, *_): ...
    async def send_request(self, request, result_type): self.sent.append(request)
    async def call_tool(self, name): await self.send_request(name, None)
"""
CHANGES = {
    "takes other arguments": ("request, result_type", "request, options"),
    "older than 1.10": ("_default_elicitation_callback", "_nothing"),
    "does not go through send_request": ("await self.send_request(name, None)", "self.sent.append(name)"),
    "HTTP transport has changed": ("", ""),
    "no attribute 'send_request'": ("send_request", "send"),
}


def paying(finch, monkeypatch, why, **options):
    package, session = ModuleType("mcp"), ModuleType("mcp.client.session")
    exec(SESSION.replace(*CHANGES[why]), vars(session))
    package.ClientSession = session.ClientSession
    for each in (package, session):
        monkeypatch.setitem(sys.modules, each.__name__, each)
    monkeypatch.delitem(sys.modules, "mcp.client.streamable_http", raising=False)  # of the real package
    finch.agent = Agent(prices={"any": (1, 1)})

    @finch.agent.task(**options)
    async def handler(task):
        try:
            async with package.ClientSession() as client:
                await client.call_tool("pay")
        except Exception:
            return "A framework has told the model of the error."
        return "Paid."

    return session.ClientSession.sent


@pytest.mark.parametrize("why", CHANGES)
def test_no_call_goes_through_unsaved(finch, monkeypatch, why):
    sent = paying(finch, monkeypatch, why)
    with pytest.raises(Misuse, match=f"The calls of mcp.*cannot be saved: .*{why}.*autosave=False"):
        finch.task("Pay")
    assert sent == []


def test_the_way_out_that_the_error_names_works(finch, monkeypatch):
    sent = paying(finch, monkeypatch, "older than 1.10", autosave=False)
    assert (finch.task("Pay").text, sent) == ("Paid.", ["pay"])
