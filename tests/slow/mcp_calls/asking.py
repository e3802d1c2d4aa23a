"""A server's request for input."""

import asyncio
import json

import mcp
import pytest

from finch_agent import Agent, Canceled, saved
from finch_agent.durable.outcomes import Ended
from finch_agent.durable.row import State
from tests.saving.shop import serving
from tests.slow.mcp_calls.saved_calls import heard, in_memory
from tests.slow.mcp_calls.shops import IS_FIRST, Order, call, seconds, text_of

KINDS = ["plain", "http"] + ["new http"] * (not IS_FIRST)
QUESTION = "Buy pear? (yes or no)"


def buying(agent, shop, kind="plain", options=None, **arguments):
    @agent.task
    async def handler(task):
        async with shop.session(kind, **options or {}) as session:
            said = await call(session, "buy", item="pear", **arguments)
            await call(session, "checkout")
            return said


def bought(shop):
    return [line for line in shop.heard if line.startswith(("buy", "pay", "go on", "leave"))]


def after(looks, answer):
    """A buyer who has not answered at the first few looks."""
    answers = iter([None] * looks)
    return lambda _: next(answers, answer)


@pytest.mark.parametrize("kind", KINDS)
def test_the_buyer_is_asked_across_a_pause(finch, agent, shop, kind):
    buying(agent, shop, kind)
    asked = finch.task("Shop")
    assert (list(asked.questions.values()), bought(shop)) == ([QUESTION], [])
    assert asked.answer("Yes please").status == "completed"
    assert [line.split()[0] for line in bought(shop)] == ["buy", "pay"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_buyer_is_asked_across_a_kill(agent, shop, kind):
    buying(agent, shop, kind)
    order = Order(agent, lambda _: order.kill())
    order.run()
    order.buyer = lambda _: "好的"
    text_of(order.run())
    assert [line.split()[0] for line in bought(shop)] == ["buy", "pay"]


def test_in_place_the_call_is_sent_once_and_outlasts_its_read_timeout(agent, shop):
    """The timer's clock is moved, so the server has all the time that it needs."""

    def buyer(words):
        loop = asyncio.get_running_loop()
        loop.time = lambda: type(loop).time(loop) + 100
        return slow(words)

    slow = after(3, "yes")
    buying(agent, shop, options={"read_timeout_seconds": seconds(50)})
    order = Order(agent, buyer)
    assert (text_of(order.run()), order.asked) == ('{"confirm": true}', [QUESTION])
    assert shop.heard == ["quote pear", "asked pear", "buy pear", "pay pear"]


def test_a_replay_that_skips_the_call_takes_its_answer_too(agent, shop):
    buying(agent, shop)
    order = Order(agent, lambda _: "yes")
    order.on_save = lambda row: row.name == "shop.checkout" and order.kill()
    order.run()
    order.on_save = bool
    text_of(order.run())
    assert (order.asked, bought(shop)) == ([QUESTION], ["buy pear", "pay "])


def test_a_crash_after_the_answer_was_given_is_in_doubt(agent, shop):
    buying(agent, shop)
    order = Order(agent, lambda _: "yes")
    order.on_save = lambda row: (row.name, row.state) == ("shop.buy", State.DONE) and order.kill()
    order.run()
    assert (order.run().code, bought(shop)) == ("step_in_doubt", ["buy pear"])


def test_a_rebuild_gives_the_answer_again(finch, shop):
    finch.agent = Agent(mcp_rebuild={"shop": ["buy"]})
    buying(finch.agent, shop)
    assert finch.task("Shop").answer("yes").status == "completed"
    assert bought(shop)[-1] == "pay pear"


def test_an_unclear_answer_is_asked_again_and_never_accepted(finch, agent, shop):
    buying(agent, shop)
    again = finch.task("Shop").answer("Yes, if it is ripe")
    assert list(again.questions.values()) == [f"That was not clear.\n{QUESTION}"]
    assert again.answer("Hm").answer("Maybe").text == '"cancel"'
    assert "buy pear" not in shop.heard


def test_an_answer_is_never_used_for_other_words(finch, agent, shop):
    buying(agent, shop, priced=True)
    again = (first := finch.task("Shop")).answer("yes")
    assert again.status == "input_required" and [*again.questions.values()] != [*first.questions.values()]
    with pytest.raises(AssertionError, match="asks in other words each time"):
        again.answer("yes").answer("yes")
    assert not bought(shop)


def test_the_contract_test_is_not_asked(finch, agent, shop):
    buying(agent, shop)
    assert finch.task("Shop", contract_test=True).text == '"cancel"'


@pytest.mark.parametrize("how", ["paused", "in place"])
def test_a_cancel_while_the_buyer_thinks_buys_nothing_and_cleans_up(finch, agent, shop, how):
    @agent.task
    async def handler(task):
        async with shop.session() as session:
            try:
                return await call(session, "buy", item="pear")
            except Canceled:
                await call(session, "hold")
                raise

    order = Order(agent, lambda _: setattr(order, "ended_at", order.time))
    assert finch.task("Shop").cancel().status == "canceled" if how == "paused" else order.run() == Ended()
    assert (bought(shop), shop.heard.count("hold")) == ([], 1)


def test_a_question_is_not_put_down_to_a_payment_beside_it(finch, agent, shop):
    async def release():
        await heard(shop, "asked pear")
        shop.tell_soon("go")

    @agent.task
    async def handler(task):
        async with shop.session() as session:
            await session.list_tools()
            calls = call(session, "charge", until="go"), call(session, "buy", item="pear", after="charge")
            return (await asyncio.gather(*calls, release()))[1]

    assert finch.task("Shop").answer("yes").text == '{"confirm": true}'
    assert (shop.heard.count("charge"), bought(shop)) == (1, ["buy pear"])


def test_two_questions_that_cannot_be_told_apart_are_refused(finch, agent, shop):
    @agent.task
    async def handler(task):
        async with shop.session() as session:
            await session.list_tools()
            items = ("pear", "fig"), ("fig", "pear")
            calls = (call(session, "buy", item=one, after=f"quote {other}") for one, other in items)
            return await asyncio.gather(*calls)

    assert ["Make this call by itself" in each for each in finch.task("Shop").data] == [True, True]


@pytest.mark.skipif(IS_FIRST, reason="the older protocol does not say which call asks")
def test_two_calls_ask_in_turn_in_the_newer_protocol(finch, agent, shop):
    @agent.task
    async def handler(task):
        async with shop.session("new http") as session:
            await session.list_tools()
            return await asyncio.gather(*(call(session, "buy", item=each) for each in ("pear", "fig")))

    result = finch.task("Shop")
    for _ in range(2):
        result = result.answer("yes" if "pear" in str(result.questions) else "no")
    assert (result.status, sorted(bought(shop))) == ("completed", ["buy pear", "leave fig"])


def gives_up(shop, then):
    """A buyer who is so slow that the server stops waiting."""
    looks = iter([True])  # one more, in which the reply is heard

    def buyer(_):
        if "later" not in shop.heard:
            shop.tell("later")
        is_out = any(each.get_coro().__name__ == "_send" for each in asyncio.all_tasks())
        return None if is_out or next(looks, False) else then()

    return buyer


def test_a_call_whose_server_would_not_wait_is_sent_again_with_the_answer(agent, shop):
    buying(agent, shop, otherwise="fails")
    order = Order(agent, gives_up(shop, lambda: "yes"))
    assert text_of(order.run()) == '{"confirm": true}'
    assert (len(order.asked), bought(shop)) == (1, ["buy pear", "pay pear"])


def test_a_tool_that_goes_on_unanswered_is_not_sent_again(agent, shop):
    buying(agent, shop, otherwise="goes on")
    order = Order(agent, gives_up(shop, lambda: order.kill()))
    order.run()
    assert (order.run().code, bought(shop)) == ("step_in_doubt", ["buy pear unasked"])


def test_a_server_cannot_ask_from_inside_a_step(finch, agent, shop):
    @agent.task
    async def handler(task):
        async with shop.session() as session:

            @saved
            async def buy():
                return await call(session, "buy", item="pear")

            return await buy()

    assert "Call it outside" in finch.task("Shop").text


def test_the_agents_own_callbacks_answer_and_their_requests_belong_to_the_call(finch, agent, shop):
    from urllib.request import urlopen

    async def elicit(*_):
        urlopen(f"{outside.url}/approve", b"").close()
        return mcp.types.ElicitResult(action="accept", content={"confirm": True})

    async def sample(*_):
        urlopen(f"{outside.url}/think", b"").close()
        text = mcp.types.TextContent(type="text", text="Short")
        return mcp.types.CreateMessageResult(role="assistant", content=text, model="any")

    @agent.task
    async def handler(task):
        async with shop.session(elicitation_callback=elicit, sampling_callback=sample) as session:
            said = [await call(session, "buy", item="pear"), await call(session, "summarise")]
            return json.dumps([*said, await call(session, "checkout")])

    with serving() as outside:
        assert "Short" in finch.task("Shop").text
    assert (outside.calls, bought(shop)) == (["POST /approve", "POST /think"], ["buy pear", "pay "])


@pytest.mark.parametrize("kind", ["legacy"] + ["auto"] * (not IS_FIRST))
def test_a_server_in_this_process_asks_the_buyer(finch, agent, shop, kind, monkeypatch):
    from tests.slow.mcp_calls import sdk_server

    monkeypatch.setattr(sdk_server, "log", shop.tell)

    @agent.task
    async def handler(task):
        async with in_memory(sdk_server.server, kind) as session:
            return await call(session, "buy", item="pear")

    assert (finch.task("Shop").answer("yes").text, bought(shop)) == ("Done.", ["buy pear"])
