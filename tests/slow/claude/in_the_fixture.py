"""Run by test_claude.py, in an environment that it builds. Each run has a new HOME, and another date."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from finch_agent import Agent
from finch_agent.errors import Misuse
from finch_devkit.testing.loading import imported
from tests.models import server as models
from tests.saving import shop as shops
from tests.slow.claude.plot import DONE, QUESTION, Plot, purchase


@pytest.fixture
def shop(finch, tmp_path, monkeypatch):
    with models.serving() as server, shops.serving() as shop:
        for name, value in (
            server.variables | {"SHOP_URL": shop.url, "RUNS": str(tmp_path / "runs")}
        ).items():
            monkeypatch.setenv(name, value)
        with imported(Path(__file__).with_name("agent") / "app.py") as app:
            finch.agent, shop.service = app.agent, server
            yield shop


@pytest.mark.long
def test_the_scripted_model_answers_and_every_replay_matches(finch, shop):
    for name, arguments in purchase():
        finch.model.calls(name, **arguments)
    finch.model.says(DONE)
    asked = finch.task("Buy a kettle")
    assert (list(asked.questions.values()), shop.calls) == ([QUESTION], ["POST /reserve"])
    assert asked.answer("Blue").text == DONE
    assert (len(finch.model.requests), shop.calls) == (5, ["POST /reserve", "POST /pay"])
    assert (shop.service.model.requests, shop.service.others) == ([], [])


def test_a_saved_reply_that_names_a_file_of_an_earlier_run_reads_this_runs(finch, shop):
    def reply(body):
        heard = json.dumps(body["messages"])
        if "Count for me" in json.dumps(body["messages"][0]):
            return "Counted."
        if "Counted." not in heard:
            count = {"description": "Count", "prompt": "Count for me", "run_in_background": False}
            return [("Bash", {"command": "seq 1 99999"}), ("Agent", count)]
        if "tail -1" not in heard:
            return [("Bash", {"command": "tail -1 " + re.search(r"saved to: (\S+txt)", heard)[1]})]
        return "Read it." if '"99999"' in heard else "It is gone."

    shop.service.model.answers(reply)
    assert finch.task("Work elsewhere").text == "Read it."
    assert len(shop.service.model.requests) == 4


@pytest.mark.long
def test_a_file_that_differs_in_a_replay_is_not_taken_for_the_same(finch, shop, tmp_path):
    (clock := tmp_path / "clock").write_text("09:10:00")
    shop.service.model = Plot(
        [("Read", {"file_path": str(clock)})], {1: lambda: clock.write_text("09:11:00")}
    )
    with pytest.raises(AssertionError, match="A replay changed a model request"):
        finch.task("Buy a kettle")


def test_a_tool_of_an_outside_server_is_in_doubt_unless_it_may_repeat(finch, shop):
    shop.service.model = Plot([("mcp__outside__look", {})])
    assert finch.task("Buy outside").text == DONE
    shop.service.model = Plot([("mcp__outside__pay", {})])
    assert finch.task("Buy outside").error.code == "step_in_doubt"
    assert set(shop.calls) == {"POST /look"}


def test_a_base_url_in_its_settings_is_relayed_too(finch, shop, tmp_path):
    with models.serving(Plot([])) as gateway:
        settings = {"env": {"ANTHROPIC_BASE_URL": gateway.url}}
        assert finch.task("Buy a kettle", {"settings": settings}).text == DONE
    # Two runs and one request, so the reply was saved.
    assert (gateway.model.tries.total(), (tmp_path / "runs").read_text()) == (1, "..")


def test_a_provider_that_is_not_relayed_fails_an_order_that_has_a_budget(finch, shop):
    env = {"CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1"}
    with pytest.raises(Misuse, match="CLAUDE_CODE_USE_VERTEX, so its model calls cannot be counted"):
        finch.task("Buy a kettle", {"env": env | {"ANTHROPIC_VERTEX_BASE_URL": shop.service.url}})
    assert shop.service.model.requests == []


def test_the_model_calls_of_the_agents_own_mcp_server_are_counted_and_not_missed(finch, shop):
    shop.service.model.says("A thought")
    finch.agent = Agent(prices={"small": (1000, 1000)}, mcp_rebuild={"outside": []})
    script = str(Path(__file__).with_name("agent") / "outside.py")

    @finch.agent.task
    async def work(task):
        server = StdioServerParameters(command=sys.executable, args=[script], env=dict(os.environ))
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            await session.call_tool("think", {})
            await session.call_tool("pay", {})
        return [task.spent]

    assert (finch.task("x").data, shop.calls) == ([0.12], ["POST /pay"])


@pytest.mark.long
def test_in_a_turn_its_question_is_the_reply_and_nothing_follows(finch, shop):
    shop.service.model = Plot(purchase())
    finch.agent.conversation(budget=2)(sys.modules["app"].buy)
    assert list(finch.conversation("Buy a kettle").questions.values()) == [QUESTION]
    assert (shop.service.model.tries.total(), shop.calls) == (3, ["POST /reserve"])
