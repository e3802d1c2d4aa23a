"""A server's memory of a session, over replays. The fixture replays after every call."""

import asyncio
from contextlib import AsyncExitStack, suppress
from urllib.request import urlopen

import pytest

from finch_agent import Agent, Busy, saved
from finch_agent.durable.row import State
from tests.slow.mcp_calls.shops import IS_FIRST, Order, call, text_of


def shopping(agent, shop, kind, last="checkout", wrap=lambda tool: tool):
    @agent.task
    async def handler(task):
        async with shop.session(kind) as session:

            @wrap
            async def use(tool, **arguments):
                return await call(session, tool, **arguments)

            await use("add", item="apple")
            await use("add", item=task.ask("more", "More?").text)
            return await use(last)


def paid(shop):
    return [line for line in shop.heard if line.startswith("pay")]


def note(result):
    assert result.error.code == "step_in_doubt"
    return "".join(result.error.__notes__)


WRAPS = pytest.mark.parametrize("wrap", [lambda tool: tool, saved], ids=["plain", "saved"])


@WRAPS
@pytest.mark.parametrize("kind", ["plain", "sse"])
def test_a_listed_server_is_sent_its_changes_again_in_order(finch, agent, shop, kind, wrap):
    shopping(agent, shop, kind, wrap=wrap)
    assert finch.task("Shop").answer("pear").text == "Paid for apple pear"
    assert shop.heard == ["add apple", "add apple", "add pear", "add apple", "add pear", "pay apple pear"]


def test_the_packages_own_server_on_stdio_is_rebuilt(agent, shop):
    shopping(agent, shop, "stdio" if IS_FIRST else "new stdio", wrap=saved)
    order = Order(agent, lambda _: order.kill())
    order.run()
    order.buyer = lambda _: "pear"
    assert (text_of(order.run()), paid(shop)) == ("Paid for apple pear", ["pay apple pear"])


@WRAPS
def test_a_basket_that_was_paid_for_and_rebuilt_is_not_paid_for_again(finch, agent, shop, wrap):
    @agent.task
    async def handler(task):
        async with shop.session() as session:

            @wrap
            async def use(tool, **arguments):
                return await call(session, tool, **arguments)

            for item in ("apple", "pear"):
                await use("add", item=item)
                await use("checkout")

    assert "earlier call of 'checkout'" in note(finch.task("Shop"))
    assert paid(shop) == ["pay apple"]


def test_a_read_sees_the_whole_basket(finch, agent, shop):
    shopping(agent, shop, "plain", "view")
    assert finch.task("Shop").answer("pear").text == "apple pear"


@WRAPS
def test_an_unlisted_server_fails_the_order_with_the_line_to_add(finch, shop, wrap, caplog):
    finch.agent = Agent()
    shopping(finch.agent, shop, "plain", wrap=wrap)
    text = note(finch.task("Shop").answer("pear"))
    assert 'Agent(mcp_rebuild={"shop": ["add"]})' in text and 'Agent(mcp_rebuild={"shop": []})' in text
    assert shop.heard == ["add apple"] and 'mcp_rebuild={"shop": ["add"]}' in caplog.text


def test_an_unlisted_server_is_not_read_with_half_its_basket_but_its_tools_are_listed(finch, shop):
    finch.agent = agent = Agent()

    @agent.task
    async def handler(task):
        async with shop.session() as session:
            await call(session, "add", item="apple")
            await session.list_tools()
            task.ask("more", "More?")
            return await call(session, "view")

    assert "has forgotten" in note(finch.task("Shop").answer("No"))


def test_an_undisturbed_order_completes_and_is_told_once_what_to_add(shop, caplog):
    shopping(agent := Agent(), shop, "plain")
    assert text_of(Order(agent, lambda _: "pear").run()) == "Paid for apple pear"
    assert sum('mcp_rebuild={"shop": ["add"]}' in each for each in caplog.messages) == 1


def test_a_rebuild_that_ends_another_way_fails_the_order(finch, agent, shop):
    shopping(agent, shop, "plain")
    asked = finch.task("Shop")
    shop.tell("sold out apple")
    assert "ended another way" in note(asked.answer("pear"))
    assert not paid(shop)


@WRAPS
def test_a_credential_is_sent_again_only_if_the_replay_has_it(finch, agent, shop, wrap):
    @agent.task
    async def handler(task):
        async with shop.session() as session:

            @wrap
            async def add():
                await call(session, "add", item="apple", password="sesame")

            await add()
            return await call(session, "checkout")

    result = finch.task("Shop")
    assert "was not stored" in note(result) if wrap is saved else result.text == "Paid for apple"


@WRAPS
def test_a_session_for_each_call_needs_no_rebuild(finch, shop, wrap, caplog):
    finch.agent = agent = Agent()

    @wrap
    async def use(tool, **arguments):
        async with shop.session() as session:
            return await call(session, tool, **arguments)

    @agent.task
    async def handler(task):
        await use("add", item="apple")
        return await use("checkout")

    assert (finch.task("Shop").text, shop.heard) == ("Paid for ", ["add apple", "pay "])
    assert "mcp_rebuild" not in caplog.text


@WRAPS
def test_two_sessions_with_one_program_keep_their_own_baskets(finch, agent, shop, wrap):
    @agent.task
    async def handler(task):
        async with shop.session() as first, shop.session() as second:

            @wrap
            async def add(number, item):
                await call((first, second)[number], "add", item=item)

            await add(0, "apple")
            await add(1, "pear")
            return [await call(second, "view"), await call(first, "view")]

    assert finch.task("Shop").data == ["pear", "apple"]


@pytest.mark.parametrize("kind", ["plain", "http"])
def test_a_session_that_a_skipped_step_left_open_is_taken_over(finch, agent, shop, kind):
    @agent.task
    async def handler(task):
        opened, done, keepers = asyncio.Future(), asyncio.Event(), []

        async def keep():
            async with shop.session(kind) as session:
                opened.set_result(session)
                await done.wait()

        @saved
        async def use(tool, **arguments):
            keepers[:] = keepers or [asyncio.create_task(keep())]
            return await call(await opened, tool, **arguments)

        async with AsyncExitStack() as stack:
            stack.push_async_callback(lambda: asyncio.gather(*keepers))
            stack.callback(done.set)
            await use("add", item="apple")
            await use("add", item="pear")
            return await use("checkout")

    assert finch.task("Shop").text == "Paid for apple pear"


def test_a_step_that_was_cut_off_and_ran_again_is_rebuilt_once(agent, shop):
    shopping(agent, shop, "plain", wrap=saved)
    order = Order(agent, lambda _: order.kill())
    order.on_save = lambda row: row.name == "use" and order.kill()
    order.run()
    order.on_save = bool
    order.run()
    order.buyer = lambda _: "pear"
    assert text_of(order.run()) == "Paid for apple pear"


def test_a_crash_in_a_rebuild_leaves_no_payment_in_doubt(agent, shop):
    shopping(agent, shop, "plain")
    order, seen = Order(agent, lambda _: "pear"), []
    order.on_save = lambda row: row.name == "shop.checkout" and order.kill()
    order.run()
    order.on_save = lambda row: row.state is State.STARTED and seen.append(shop.heard)
    assert text_of(order.run()) == "Paid for apple pear"
    assert seen == [["add apple", "add pear"] * 2]


@WRAPS
@pytest.mark.parametrize("listed", [{}, {"shop": ["add"]}], ids=["unlisted", "listed"])
def test_over_http_a_replay_goes_on_in_the_same_session_and_ends_it(finch, shop, wrap, listed):
    finch.agent = Agent(mcp_rebuild=listed)
    shopping(finch.agent, shop, "http", wrap=wrap)
    assert finch.task("Shop").answer("pear").text == "Paid for apple pear"
    assert shop.heard == ["add apple", "add pear", "pay apple pear", "end apple pear"]


@pytest.mark.skipif(IS_FIRST, reason="version 1 has only sessions")
def test_a_server_with_no_sessions_is_never_sent_a_change_again(finch, agent, shop):
    shopping(agent, shop, "new http")
    assert finch.task("Shop").answer("pear").text == "Paid for apple pear"
    assert shop.heard[:-1] == ["add apple", "add pear"]


def test_busy_keeps_the_session(finch, shop):
    finch.agent, tries = (agent := Agent()), []

    @agent.task
    async def handler(task):
        async with shop.session("http") as session:
            await call(session, "add", item="apple")
            if not tries:
                tries.append(1)
                raise Busy
            return await call(session, "checkout")

    order = Order(agent)
    order.run()
    assert text_of(order.run()) == "Paid for apple"


@pytest.mark.parametrize("listed", [{}, {"shop": ["add"]}], ids=["unlisted", "listed"])
def test_a_session_that_has_expired_is_rebuilt_or_fails_the_order(finch, shop, listed):
    finch.agent = Agent(mcp_rebuild=listed)
    shopping(finch.agent, shop, "http")
    asked = finch.task("Shop")
    with suppress(OSError):
        urlopen(f"{shop.url}/forget")
    result = asked.answer("pear")
    assert result.text == "Paid for apple pear" if listed else "has forgotten" in note(result)
    assert paid(shop) == ["pay apple pear"] * bool(listed)
