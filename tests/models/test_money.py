"""`spent`, `spend`, `budget=` and `prices=`. genai-prices itself is tested in tests/slow/frameworks."""

import asyncio
import sys
from contextlib import suppress
from decimal import Decimal

import httpx
import pytest

from finch_agent import Agent
from finch_agent.errors import Misuse
from tests.models.calling import CLIENT, ask, ask_async, body, echo, rows

ANYTHING = {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}


@pytest.fixture(autouse=True)
def no_genai_prices(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)


def test_spent_counts_each_cost_once_and_is_the_same_at_each_line_of_every_replay(finch, agent):
    finch.model.answers(echo)
    seen = [set() for _ in range(5)]

    @agent.task(autosave=True)
    def job(task):
        def search():
            task.spend(0.01, "search")
            return ask("inside")

        seen[0].add(task.spent)
        ask("one")
        seen[1].add(task.spent)
        task.spend(Decimal("0.05"), "fee")
        task.spend(0.05, "fee")
        seen[2].add(task.spent)
        task.step("search", search)
        seen[3].add(task.spent)
        ask("two")
        seen[4].add(task.spent)
        return "Done"

    assert finch.task("go").text == "Done"
    assert seen == [{0}, {0.2}, {0.3}, {0.51}, {0.71}]


def test_without_autosave_a_call_that_is_repeated_is_counted_again(finch, agent):
    finch.model.answers(echo)
    agent.task(autosave=False)(lambda task: [ask("a"), task.step("pause", str), task.spent][2:])
    assert (finch.task("go").data, len(finch.model.requests)) == ([0.4], 2)


def test_a_try_that_broke_off_is_counted_by_an_estimate(finch, agent, logged):
    finch.model.breaks_off().says("Whole")
    options = {"stream": True, "stream_options": {"include_usage": True}}
    agent.conversation(lambda turn: [ask("word " * 80, **options), turn.spent])
    assert finch.conversation("go").data[1] == pytest.approx(0.2 + 0.1 + 0.02, abs=0.005)
    [line] = logged("a model was called")
    assert (line["tries"], line["estimated"], line["state"]) == (2, True, "done")


def test_a_stream_with_no_counts_still_uses_up_a_budget(finch, agent, logged):
    finch.model.answers(lambda _: "word " * 40)
    agent.task(autosave=True, budget=0.4)(lambda task: [ask("Hi", stream=True) for _ in range(9)])
    assert (finch.task("go").error.code, len(finch.model.requests)) == ("over_budget", 2)
    assert len(logged("include_usage")) == 1


@pytest.mark.parametrize("mode", ["task", "generation", "conversation", "direct"])
@pytest.mark.parametrize("in_async", [False, True])
def test_the_call_after_the_budget_is_spent_fails_the_order_even_if_that_is_swallowed(
    finch, agent, mode, in_async
):
    finch.model.answers(echo)

    def handler(_):
        for number in range(5):
            with suppress(BaseException):
                ask(str(number))
        return {"bought": True}

    async def handler_async(_):
        for number in range(5):
            with suppress(BaseException):
                await ask_async(str(number))
        return {"bought": True}

    options = {"direct": ANYTHING, "task": {"autosave": True}}.get(mode, {})
    getattr(agent, mode)(budget=0.4, **options)(handler_async if in_async else handler)
    result = getattr(finch, mode)({"a": 1})
    assert (result.status, result.error.code, len(finch.model.requests)) == ("failed", "over_budget", 2)
    assert "$" not in result.error.message  # what an order costs the seller is no business of the buyer's


def test_no_step_starts_once_the_budget_has_failed_the_order(finch, agent):
    @agent.task(budget=1)
    def job(task):
        task.spend(1, "a render")
        with suppress(BaseException):
            ask("Hello")
        task.step("buy", pytest.fail, "bought")

    assert (finch.model.requests, finch.task("go").error.code) == ([], "over_budget")


def test_an_order_that_ends_over_its_budget_is_delivered_and_replays_freely(finch, agent):
    finch.model.says("Dear")
    agent.task(autosave=True, budget=0.01)(lambda task: [ask("Hello"), task.ask("q", "Good?").text])
    assert finch.task("go").answer("yes").data == ["Dear", "yes"]


def test_each_turn_has_its_own_budget(finch, agent):
    finch.model.answers(echo)
    agent.conversation(budget=0.1)(lambda turn: [ask(turn.text), turn.spent])
    assert finch.conversation("a").answer("b").data == ["About b", 0.2]


def test_a_budget_with_no_price_is_an_error_before_anything_is_paid(finch, agent):
    finch.model.answers(echo)

    @agent.task(budget=1)
    def job(task):
        with suppress(BaseException):
            ask("Hello", model="unheard-of")
        return "Done"

    with pytest.raises(Misuse, match=r"Add genai-prices .*prices=\{'unheard-of': \(input, output\)\}"):
        finch.task("go")
    assert finch.model.requests == []


def test_a_budget_refuses_work_that_is_paid_for_later_until_the_agent_counts_it(finch, server):
    def job(task):
        return task.step(
            "film", lambda: httpx.post(f"{server.url}/v1/videos", json={"prompt": "A finch"}).text
        )

    finch.agent = Agent()
    finch.agent.task(budget=1)(job)
    with pytest.raises(Misuse, match=r"prices=\{'videos': \(0, 0\)\}.* spend"):
        finch.task("go")
    assert server.others == []
    finch.agent = Agent(prices={"videos": (0, 0)})
    finch.agent.task(budget=1)(job)
    assert finch.task("go").status == "completed"


def test_tokens_are_recorded_and_logged_with_no_price(finch, logged):
    finch.model.fails(500).says("Hi")
    finch.agent = Agent()
    finch.agent.task(autosave=True)(lambda task: [ask("A private matter"), task.spent])
    result = finch.task("go")
    [(name, row)], [line] = rows(result, "model:").items(), logged("a model was called")
    assert (row.usage.tokens, row.usage.usd) == ({"input_tokens": 100, "output_tokens": 20}, None)
    wanted = {
        "call": name,
        "model": "m",
        "state": "done",
        "tries": 2,
        "input_tokens": 100,
        "output_tokens": 20,
    }
    assert wanted.items() <= line.items() and "private" not in str(line)
    assert result.data == ["Hi", 0] and len(logged("`spent` leaves out")) == 1


def test_a_turn_stores_its_calls_without_reading_its_journal(finch, agent, world):
    finch.model.answers(echo)
    agent.conversation(lambda turn: ask("Hello"))
    assert world.dispatch(world.finch.order("conversation")).json["status"] == "completed"
    assert sum(b'"paid:' in item.get("name", b"") for item in world.items()) == 1
    assert "Query" not in [call.operation for call in world.calls]


def test_a_call_that_is_abandoned_is_logged_too(finch, agent, logged):
    async def silence(_):
        await asyncio.sleep(60)

    @agent.conversation
    async def chat(turn):
        client = httpx.AsyncClient(transport=httpx.MockTransport(silence))
        with suppress(TimeoutError):
            await asyncio.wait_for(client.post("http://model.test/chat/completions", json=body("Hi")), 0.05)
        return "Gave up"

    assert finch.conversation("go").text == "Gave up"
    assert [line["state"] for line in logged("a model was called")] == ["interrupted"]


def test_spend_works_in_an_agent_that_watches_no_model(finch, logged):
    finch.agent = Agent()
    finch.agent.task(autosave=False)(
        lambda task: [task.spend(0.25, "render"), task.step("s", str), task.spent][2:]
    )
    assert (finch.task("go").data, len(logged("counts no model call"))) == ([0.25], 1)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Agent().task(budget="0.40"), "number of US dollars"),
        (lambda: Agent().task(budget=True), "number of US dollars"),
        (lambda: Agent().task(budget=-1), "number of US dollars"),
        (lambda: Agent().task(budget=float("nan")), "number of US dollars"),
        (lambda: Agent().task(budget=0), "leave budget= out"),
        (lambda: Agent().task(autosave="no"), "True or False"),
        (lambda: Agent().conversation(autosave=True), "never replayed"),
        (lambda: Agent(prices={"m": 3}), "for a million tokens"),
        (lambda: Agent(prices={"m": ("$3", "$15")}), "m's price"),
    ],
)
def test_a_mistaken_option_is_refused_on_import(mistake, words):
    with pytest.raises(Misuse, match=words):
        mistake()


@pytest.mark.parametrize(
    ("path", "reply"), [("/images/generations", {"data": [{"b64_json": ""}]}), ("/audio/speech", b"sound")]
)
def test_a_price_for_tokens_cannot_keep_a_budget_when_a_reply_counts_none(finch, path, reply):
    finch.model.returns(reply).returns(reply)

    def job(task):
        return str(CLIENT.post(path, json={"model": "m", "input": "A cat"}).status_code)

    finch.agent = Agent(prices={"m": (5, 40)})
    finch.agent.task(budget=1)(job)
    with pytest.raises(Misuse, match=r"\(0, 0\).*spend"):
        finch.task("go")
    finch.agent = Agent(prices={"m": (0, 0)})
    finch.agent.task(budget=1)(job)
    assert finch.task("go").text == "200"
