"""What is saved of a session, and what is sent again after a crash."""

import asyncio
import json
from contextlib import asynccontextmanager

import anyio
import mcp
import pytest

from finch_agent import Agent, Canceled, ask_buyer, saved
from finch_agent.durable.outcomes import Asked, Ended
from finch_agent.durable.row import Kind, State
from tests.saving.shop import serving
from tests.slow.mcp_calls.shops import IS_FIRST, McpError, Order, call, seconds, text_of

KINDS = ["plain", "http", "sse"] + ["new http"] * (not IS_FIRST)


async def heard(shop, line):
    while line not in shop.heard:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_a_payment_is_made_once_and_only_mcps_own_calls_have_rows(agent, shop, kind):
    @agent.task
    async def handler(task):
        async with shop.session(kind) as session:
            paid = await call(session, "checkout")
            return paid + task.ask("more", "More?").text

    order = Order(agent)
    order.wait_seconds = 0
    assert isinstance(order.run(), Asked)
    order.wait_seconds, order.buyer = 600, lambda _: "!"
    assert text_of(order.run()).endswith("!")
    assert len([line for line in shop.heard if line.startswith("pay")]) == 1
    assert [(row.name, row.effect) for row in order.calls()] == [
        ("shop tools/list", False),
        ("shop.checkout", True),
    ]


def test_resources_prompts_and_errors_are_the_same_in_every_run(finch, agent, shop):
    seen = []

    @agent.task
    async def handler(task):
        async with shop.session() as session:
            found = [await session.read_resource("shop://terms"), await session.get_prompt("greeting")]
            with pytest.raises(McpError) as caught:
                await session.call_tool("missing", {})
            seen.append([*found, type(caught.value), str(caught.value), caught.value.error])
            return task.ask("more", "More?").text

    assert finch.task("Shop").answer("No").text == "No"
    assert len(seen) > 1 and all(each == seen[0] for each in seen)
    assert seen[0][2:4] == [McpError, "Not here"] and seen[0][4].data


def test_a_row_has_the_request_and_its_result_but_no_trace_and_no_credential(agent, shop):
    runs = []

    @agent.task
    async def handler(task):
        runs.append(meta := {"traceparent": str(len(runs)), "api_key": f"sesame{len(runs)}", "tenant": "a"})
        params = {"name": "add", "arguments": {"item": "apple", "password": "sesame"}, "_meta": meta}
        request = mcp.types.CallToolRequest.model_validate({"method": "tools/call", "params": params})
        async with shop.session() as session:
            request = mcp.types.ClientRequest(request) if IS_FIRST else request
            return (await session.send_request(request, mcp.types.CallToolResult)).content[0].text

    order = Order(agent)
    assert (text := text_of(order.run())) == text_of(order.run())
    row = order.calls()[-1]
    assert (row.encoding, row.arguments) == ("json", "item='apple', password='[not stored]'")
    arguments = {"item": "apple", "password": "[not stored]"}
    assert json.loads(row.value) == {
        "method": "tools/call",
        "params": {"name": "add", "arguments": arguments, "_meta": {"tenant": "a"}},
        "result": {"content": [{"type": "text", "text": text}]},
    }
    assert shop.heard == ["add apple"]


@pytest.mark.parametrize(
    ("tool", "sent", "code"), [("charge", 1, "step_in_doubt"), ("hold", 2, None), ("view", 0, None)]
)
def test_a_call_that_a_crash_cuts_off_is_sent_again_only_if_its_server_allows(agent, shop, tool, sent, code):
    @agent.task
    async def handler(task):
        async with shop.session() as session:
            return await call(session, tool) + "."

    order = Order(agent)
    order.on_save = lambda row: (row.name, row.state) == (f"shop.{tool}", State.DONE) and order.kill()
    order.run()
    order.on_save = bool
    assert (getattr(order.run(), "code", None), len(shop.heard)) == (code, sent)


def test_a_timeout_is_replayed_and_the_agents_own_retry_is_made(finch, agent, shop):
    @agent.task
    async def handler(task):
        async with shop.session() as session:
            with pytest.raises(McpError, match=r"(?i)timed out"):
                await session.call_tool("charge", {"until": "never"}, seconds(0.05))
            await heard(shop, "charge")
            await call(session, "charge")
            return task.ask("more", "More?").text

    assert finch.task("Shop").answer("No").text == "No"
    assert shop.heard == ["charge", "charge"]


def test_a_pause_in_another_branch_lets_a_payment_finish(finch, agent, shop):
    async def ask():
        await heard(shop, "charge")
        shop.tell_soon("go")
        return ask_buyer("More?")

    @agent.task
    async def handler(task):
        async with shop.session() as session:
            return list(await asyncio.gather(call(session, "charge", until="go"), ask()))

    assert finch.task("Shop").answer("No").data == ["None", "No"]
    assert shop.heard.count("charge") == 1


def test_in_a_pause_a_step_that_closes_its_session_leaves_the_call_that_it_gave_up(finch, agent, shop):
    @saved
    async def watch():
        async with shop.session() as session:
            held = asyncio.create_task(session.call_tool("hold", {"until": "never"}))
            await heard(shop, "go")
        await asyncio.gather(held, return_exceptions=True)
        return "Seen"

    async def ask():
        await heard(shop, "hold")
        shop.tell_soon("go")
        return ask_buyer("More?")

    @agent.task
    async def handler(task):
        return list(await asyncio.gather(watch(), ask()))

    assert finch.task("Shop").answer("No").data == ["Seen", "No"]
    assert shop.heard.count("hold") == 1


def test_two_servers_of_one_name_are_not_confused(finch, agent, shop):
    labels = ["A", "B"]

    @agent.task
    async def handler(task):
        labels.reverse()
        found = {}
        for each in labels:
            async with shop.session("plain", "shop", each) as session:
                found[each] = await call(session, "label")
        return found

    assert finch.task("Shop").data == {"A": "A", "B": "B"}


def test_files_that_a_server_wrote_are_there_in_a_replay(finch, agent, shop):
    @agent.task
    async def handler(task):
        async with shop.session() as session:
            for text in ("One. ", "Two."):
                await call(session, "write", path=str(task.tmp / "report"), text=text)
        return (task.tmp / "report").read_text()

    assert finch.task("Shop").text == "One. Two."


def test_a_clean_up_calls_its_server_though_that_cannot_be_rebuilt(finch, shop):
    finch.agent = agent = Agent()

    @agent.task
    async def handler(task):
        async with shop.session() as session:
            await call(session, "add", item="apple")
            try:
                return task.ask("more", "More?").text
            except Canceled:
                await call(session, "hold")
                raise

    assert finch.task("Shop").cancel().status == "canceled"
    assert shop.heard == ["add apple", "hold"]


def test_a_cancel_lets_a_payment_finish_and_starts_no_other(agent, shop):
    @agent.task
    async def handler(task):
        async with shop.session() as session:
            await call(session, "charge")
            await call(session, "checkout")

    order = Order(agent)
    order.on_save = lambda row: row.effect and row.finished and setattr(order, "ended_at", order.time)
    assert (order.run(), shop.heard) == (Ended(), ["charge"])


@asynccontextmanager
async def in_memory(server, kind, **options):
    if IS_FIRST:
        from mcp.shared.memory import create_connected_server_and_client_session as connected

        async with connected(server._mcp_server, **options) as session:
            yield session
    else:
        async with mcp.Client(server, mode=kind, **options) as client:
            yield client


@pytest.mark.parametrize("kind", ["legacy"] + ["auto"] * (not IS_FIRST))
def test_a_server_in_this_process_runs_again_and_its_own_requests_are_saved(finch, agent, kind):
    from urllib.request import urlopen

    from tests.slow.mcp_calls.sdk_server import Server

    @agent.task
    async def handler(task):
        server, basket = Server("inside", log_level="CRITICAL"), []

        @server.tool()
        async def add(item: str) -> str:
            basket.append(item)
            with urlopen(f"{outside.url}/reserve", item.encode()):
                return " ".join(basket)

        async with in_memory(server, kind) as session:
            await call(session, "add", item="apple")
            return await call(session, "add", item=task.ask("more", "More?").text)

    with serving() as outside:
        assert finch.task("Shop").answer("pear").text == "apple pear"
    assert [each.body for each in outside.heard] == [b"apple", b"pear"]


def test_an_unknown_transport_is_taken_to_forget(finch, shop):
    finch.agent = agent = Agent()

    class Stream(anyio.abc.ObjectSendStream):
        def __init__(self, inner):
            self.inner = inner

        async def send(self, item):
            await self.inner.send(item)

        async def aclose(self):
            await self.inner.aclose()

    @agent.task
    async def handler(task):
        program = mcp.StdioServerParameters(**shop.program())
        async with (
            mcp.stdio_client(program) as (read, write),
            mcp.ClientSession(read, Stream(write)) as session,
        ):
            await session.initialize()
            await call(session, "add", item="apple")
            return await call(session, "checkout")

    assert (finch.task("Shop").error.code, shop.heard) == ("step_in_doubt", ["add apple"])


@pytest.mark.parametrize("how", ["autosave=False", "a turn", "unsaved"])
def test_nothing_is_saved_and_nobody_is_asked_where_saving_is_off(finch, shop, how):
    finch.agent = agent = Agent(unsaved=["127.0.0.1"] * (how == "unsaved"), prices={"any": (1, 1)})

    async def handler(_):
        async with shop.session("http" if how == "unsaved" else "plain") as session:
            await call(session, "checkout")
            return "No." if how == "unsaved" else await call(session, "buy", item="pear")

    if how == "a turn":
        agent.conversation(handler)
        assert finch.conversation("Shop").text == "Elicitation not supported"
        return
    agent.task(autosave=how == "unsaved")(handler)
    order = Order(agent)
    assert text_of(order.run()) in ("No.", "Elicitation not supported")
    assert not [row for row in order.journal.values() if row.kind in (Kind.MCP, Kind.HTTP)]
