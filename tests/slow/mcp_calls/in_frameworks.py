"""Each framework's own MCP client. Several keep their session in a background task, thread or loop."""

import asyncio
import sys

import pytest
from mcp import StdioServerParameters, stdio_client

from finch_agent import Canceled
from finch_agent.durable.outcomes import Ended
from finch_devkit.testing import Finch
from finch_devkit.testing.loading import imported
from finch_devkit.testing.model.script import scripted
from tests.docs.pages import tokens
from tests.long import long_except
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.slow.mcp_calls.shops import Order, http_client, text_of

SECONDS = 120  # for a server to start


async def openai_agents(program, url):
    from agents import Agent, RunConfig, Runner
    from agents.mcp import MCPServerStdio, MCPServerStreamableHttp

    kind, where = (
        (MCPServerStreamableHttp, {"url": url, "timeout": SECONDS}) if url else (MCPServerStdio, program)
    )
    async with kind(where, client_session_timeout_seconds=SECONDS) as server:
        brain = Agent(name="Buyer", model="gpt-4o", mcp_servers=[server])
        return (await Runner.run(brain, "Shop", run_config=RunConfig(tracing_disabled=True))).final_output


async def pydantic_ai(program, url):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset

    tools = MCPToolset(url or StdioTransport(**program, log_file=sys.__stderr__), init_timeout=SECONDS)
    return (await Agent("openai-chat:gpt-4o", toolsets=[tools]).run("Shop")).output


async def langchain(program, url):
    from fastmcp.client.transports import StdioTransport
    from langchain.agents import create_agent
    from langchain.mcp import MCPAdapter

    async with MCPAdapter(url or StdioTransport(**program, log_file=sys.__stderr__)) as adapter:
        brain = create_agent("openai:gpt-4o", await adapter.list_tools())
        return (await brain.ainvoke({"messages": ["Shop"]}))["messages"][-1].text


async def agno(program, url):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat
    from agno.tools.mcp import MCPTools

    where = {"url": url} if url else {"server_params": StdioServerParameters(**program)}
    async with MCPTools(**where, timeout_seconds=SECONDS) as tools:
        return (await Agent(model=OpenAIChat("gpt-4o"), tools=[tools], telemetry=False).arun("Shop")).content


async def google_adk(program, url):
    from google.adk.agents import LlmAgent
    from google.adk.runners import InMemoryRunner
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams, StreamableHTTPConnectionParams

    local = StdioConnectionParams(server_params=StdioServerParameters(**program), timeout=SECONDS)
    where = StreamableHTTPConnectionParams(url=url, timeout=SECONDS) if url else local
    tools = McpToolset(connection_params=where, errlog=sys.__stderr__)
    async with InMemoryRunner(LlmAgent(name="buyer", model="gemini-2.5-flash", tools=[tools])) as runner:
        return (await runner.run_debug("Shop", quiet=True))[-1].content.parts[0].text


def strands_client(program, url):
    from strands.tools.mcp import MCPClient

    local = StdioServerParameters(**program)
    return MCPClient(lambda: http_client(url) if url else stdio_client(local, sys.__stderr__))


def strands(program, url):
    from strands import Agent

    with strands_client(program, url) as client:
        brain = Agent(model="us.amazon.nova-lite-v1:0", tools=client.list_tools_sync(), callback_handler=None)
        return str(brain("Shop")).strip()


FRAMEWORKS = {
    each.__name__: each for each in (openai_agents, pydantic_ai, langchain, agno, google_adk, strands)
}
CASES = [(name, kind) for name in FRAMEWORKS for kind in ("stdio", "http")]
IN_CI = ("langchain", "http"), ("pydantic_ai", "stdio"), ("strands", "stdio")
EACH = pytest.mark.parametrize(("name", "kind"), long_except(CASES, *IN_CI))


@pytest.fixture
def cleaned(finch, agent, shop, name, kind):
    """The agent buys an apple, asks about a pear and pays. This list gets an item for each clean-up."""
    cleaned, where = [], (shop.program(), f"{shop.url}/mcp" * (kind == "http"))
    finch.model.calls("add", item="apple").calls("buy", item="pear").calls("checkout").says("Bought.")

    def plain(task):
        try:
            return FRAMEWORKS[name](*where)
        except* Canceled:
            cleaned.append(1)
            raise

    async def awaiting(task):
        try:
            return await FRAMEWORKS[name](*where)
        except* Canceled:
            cleaned.append(1)
            raise

    agent.task(awaiting if asyncio.iscoroutinefunction(FRAMEWORKS[name]) else plain)
    return cleaned


def effects(shop):
    return [line for line in shop.heard if line.startswith(("buy", "pay", "go on", "leave"))]


@EACH
def test_a_pause_gets_through(finch, agent, shop, cleaned):
    asked = finch.task("Shop")
    assert (list(asked.questions.values()), effects(shop)) == (["Buy pear? (yes or no)"], [])
    assert (asked.answer("yes").text, len(finch.model.requests)) == ("Bought.", 4)
    [payment] = [line for line in shop.heard if line.startswith("pay")]
    assert "apple" in payment


@EACH
def test_a_question_waits_in_place(finch, agent, shop, cleaned):
    answers = iter([None, None])
    order = Order(agent, lambda _: next(answers, "yes"))
    assert (text_of(order.run()), len(finch.model.requests)) == ("Bought.", 4)
    assert ([line.split()[0] for line in effects(shop)], shop.heard.count("add apple")) == (["buy", "pay"], 1)


@EACH
@pytest.mark.parametrize("how", ["paused", "in place"])
def test_a_cancel_gets_through(finch, agent, shop, cleaned, how):
    order = Order(agent, lambda _: setattr(order, "ended_at", order.time))
    assert finch.task("Shop").cancel().status == "canceled" if how == "paused" else order.run() == Ended()
    assert (effects(shop), len(finch.model.requests), cleaned) == ([], 2, [1])


def test_a_clean_up_reaches_a_session_in_another_thread(finch, agent, shop):
    @agent.task
    def handler(task):
        with strands_client(shop.program(), "") as client:
            try:
                client.call_tool_sync("1", "add", {"item": "apple"})
                return task.ask("more", "More?").text
            except Canceled:
                client.call_tool_sync("2", "hold", {})
                raise

    assert (finch.task("Shop").cancel().status, shop.heard[-1]) == ("canceled", "hold")


def test_a_session_that_was_open_before_the_task_is_rebuilt_once(finch, agent, shop):
    """As one that the import opened is. Under the fixture its server lasts through every run."""

    @agent.task
    def handler(task):
        client.call_tool_sync("1", "add", {"item": "apple"})
        return client.call_tool_sync("2", "checkout", {})["content"][0]["text"]

    with strands_client(shop.program(), "") as client:
        assert (finch.task("Shop").text, shop.heard) == ("Paid for apple", ["add apple", "pay apple"])


def test_the_readmes_agent_asks_and_pays_once(tmp_path, monkeypatch, shop):
    monkeypatch.setenv("HOTELS_MCP_URL", f"{shop.url}/mcp")
    [code] = [each.content for each in tokens("README.md") if each.info == "python frameworks"]
    (tmp_path / "app.py").write_text(code)
    with scripted() as model, imported(tmp_path / "app.py") as app:
        model.calls("add", item="Ritz").calls("checkout").calls("ask_buyer", question="Breakfast?")
        model.says("Booked.")
        assert Finch(lambda: app).task("A night in London").answer("Yes").text == "Booked."
    assert len(model.requests) == 4
    assert [line for line in shop.heard if not line.startswith("end")] == ["add Ritz", "pay Ritz"]
