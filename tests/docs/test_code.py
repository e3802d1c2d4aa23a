"""A page's Python blocks run in order, as one module. Then so do its tests, and every handler."""

import inspect
import socket
import sys
from types import ModuleType

import pytest

from finch_agent import Agent
from finch_devkit.testing import Finch
from tests.docs.pages import PAGES, ROOT, TUTORIAL, python_blocks

PROMPT = "Describe your capabilities."
# These need packages installed, so tests/deploy runs them, in test_tutorial.py and test_programs.py.
RUN_HERE = [page for page in PAGES if page not in (TUTORIAL, "docs/packages.md") and python_blocks(page)]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("A page's code used the network"))


def load(page, monkeypatch):
    """The module, and each agent that it made."""
    module, agents = ModuleType("page"), {}
    monkeypatch.setitem(sys.modules, "page", module)
    for block in python_blocks(page):
        exec(compile(block, ROOT / page, "exec"), vars(module))
        agents |= {each: None for each in vars(module).values() if isinstance(each, Agent)}
    return module, list(agents)


def contract_tests(agent):
    finch = Finch(lambda: None)
    finch.agent = agent
    assert finch.health() == {}
    for mode in ("conversation", "task", "generation"):
        for offer in getattr(agent, mode).handlers:
            yield getattr(finch, mode)(PROMPT, offer=offer or "any", contract_test=True)
    if agent._direct:
        yield from (finch.preflight(agent._direct.example), finch.direct(agent._direct.example))


@pytest.mark.parametrize("page", RUN_HERE)
def test_a_pages_code_runs_and_its_agents_pass_the_contract_test(page, monkeypatch):
    for agent in load(page, monkeypatch)[1]:
        results = list(contract_tests(agent))
        assert {result.status for result in results} == {"completed"}, results


@pytest.mark.parametrize(
    ("page", "name"),
    [
        (page, line.removeprefix("def ").partition("(")[0])
        for page in RUN_HERE
        for line in "".join(python_blocks(page)).splitlines()
        if line.startswith("def test_")
    ],
)
def test_a_pages_own_test_passes(page, name, finch, monkeypatch, request):
    finch.app = load(page, monkeypatch)[0]
    test = getattr(finch.app, name)
    test(*map(request.getfixturevalue, inspect.signature(test).parameters))
