"""Parallel calls under a budget: when they wait, and when they must not."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from finch_agent import Agent
from finch_agent.adapters.models import bills, reservations
from finch_agent.adapters.models.exchange import Reply
from tests.models.calling import CLIENT, body, rows

URL = "http://model.test/v1/chat/completions"


class Maker:
    """A prompt is how many tokens to write, each for a hundredth of a cent, and then any words."""

    def __init__(self):
        self.written, self.out, self.most_out = [], 0, 0
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(self._answer))

    async def ask(self, tokens, words="", **more):
        await self.client.post(URL, json=body(f"{tokens} {words}", **more))

    async def ask_many(self, tokens, count):
        await asyncio.gather(*(self.ask(tokens, str(number)) for number in range(count)))

    async def _answer(self, request):
        self.written.append(tokens := int(json.loads(request.content)["messages"][0]["content"].split()[0]))
        self.out += 1
        self.most_out = max(self.most_out, self.out)
        await asyncio.sleep(0.05)
        self.out -= 1
        return reply(tokens)


def reply(tokens=1):
    return httpx.Response(
        200, json={"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": tokens}}
    )


def ask_and_block():
    with httpx.Client(transport=httpx.MockTransport(lambda _: reply())) as client:
        return client.post(URL, json=body("Hi")).status_code


@pytest.fixture
def maker():
    return Maker()


@pytest.fixture
def agent(finch):
    finch.agent = Agent(prices={"m": (0, 100)})
    return finch.agent


@pytest.mark.parametrize("mode", ["task", "conversation"])
def test_a_gather_over_a_hundred_pages_stops_at_the_budget(finch, agent, maker, mode):
    @getattr(agent, mode)(budget=0.40)
    async def job(order):
        await maker.ask_many(1000, 100)

    assert (getattr(finch, mode)("go").error.code, maker.written) == ("over_budget", [1000] * 4)


def test_dear_calls_do_not_go_out_at_the_price_of_the_cheap_ones_before_them(finch, agent, maker):
    @agent.conversation(budget=1)
    async def job(turn):
        await maker.ask(1, "plan")
        await maker.ask_many(2000, 30)

    assert (finch.conversation("go").error.code, maker.written.count(2000)) == ("over_budget", 5)


@pytest.mark.parametrize(("budget", "most_out"), [(None, 20), (40, 20), (1, 19)])
def test_calls_that_fit_run_side_by_side_at_once_or_after_the_first(finch, agent, maker, budget, most_out):
    @agent.conversation(budget=budget)
    async def job(turn):
        await maker.ask_many(10, 20)
        return [turn.spent]

    assert (finch.conversation("go").data, maker.most_out) == ([0.02], most_out)


def test_the_calls_that_are_out_are_not_in_spent(finch, agent, maker):
    @agent.conversation(budget=1)
    async def job(turn):
        asked = asyncio.ensure_future(maker.ask(10))
        while not maker.out:
            await asyncio.sleep(0)
        return [turn.spent, await asked or turn.spent]

    assert finch.conversation("go").data == [0, 0.001]


def test_a_limit_on_the_output_lets_more_start_at_once(finch, agent, maker):
    @agent.conversation(budget=1)
    async def job(turn):
        await asyncio.gather(*(maker.ask(10, str(number), max_tokens=100) for number in range(20)))
        return [maker.most_out]

    assert finch.conversation("go").data == [20]


@pytest.mark.parametrize("through_a_thread", [False, True])
def test_a_call_that_blocks_the_loop_does_not_wait_for_the_calls_on_it(
    finch, agent, maker, monkeypatch, through_a_thread
):
    monkeypatch.setattr(reservations, "STUCK_SECONDS", 0.05)

    @agent.conversation(budget=1)
    async def job(turn):
        others = asyncio.ensure_future(maker.ask_many(10, 3))
        while not maker.out:
            await asyncio.sleep(0)
        with ThreadPoolExecutor() as pool:
            status = pool.submit(ask_and_block).result() if through_a_thread else ask_and_block()
        await others
        return [status]

    assert finch.conversation("go").data == [200]


def test_a_call_that_is_canceled_in_the_queue_costs_nothing_and_holds_nobody_up(finch, agent, maker):
    @agent.conversation(budget=1)
    async def job(turn):
        first, second, third = (asyncio.ensure_future(maker.ask(tokens)) for tokens in (10, 20, 30))
        while not maker.out:
            await asyncio.sleep(0)
        second.cancel()
        await asyncio.gather(first, third)
        return [turn.spent]

    assert (finch.conversation("go").data, maker.written) == ([0.004], [10, 30])


def failing(how, seconds=0):
    def answer(_):
        time.sleep(seconds)
        if isinstance(how, int):
            return httpx.Response(how, headers={"x-should-retry": "false"})
        raise how("Lost")

    with suppress(httpx.HTTPError), httpx.Client(transport=httpx.MockTransport(answer)) as client:
        client.post(URL, json=body("Hi", max_tokens=7))


@pytest.mark.parametrize(
    ("how", "is_late", "tries"),
    [
        (httpx.ReadTimeout, False, 3),
        (httpx.ReadError, True, 3),
        (504, True, 1),
        (httpx.ReadError, False, 0),
        (httpx.ConnectTimeout, True, 0),
        (httpx.PoolTimeout, True, 0),
        (503, True, 0),
    ],
)
def test_a_lost_try_counts_only_if_a_model_may_have_heard_it(finch, agent, monkeypatch, how, is_late, tries):
    monkeypatch.setattr(bills, "AT_ONCE_SECONDS", 0 if is_late else 1000)
    agent.task(lambda task: failing(how) or [task.spent])
    assert finch.task("go").data == [pytest.approx(tries * 0.0007)]


def test_a_lost_try_is_taken_to_be_like_the_latest_reply(finch, agent, maker):
    async def silence(_):
        asyncio.current_task().cancel()
        await asyncio.Future()

    @agent.conversation
    async def job(turn):
        await maker.ask(3000)
        with suppress(asyncio.CancelledError):
            await httpx.AsyncClient(transport=httpx.MockTransport(silence)).post(URL, json=body("Hi"))
        return [turn.spent]

    assert finch.conversation("go").data == [0.6]


@pytest.mark.parametrize(("counted", "guessed"), [(1500, 2500), (500, 1000)], ids=["more", "fewer"])
def test_and_to_read_as_that_one_did_with_its_cache(finch, agent, counted, guessed):
    """The first prompt looks like 1,000 tokens, and the second like 2,000."""
    finch.model.returns({"usage": {"prompt_tokens": counted, "prompt_cache_hit_tokens": 400}})
    finch.model._add(lambda _: Reply(lost="timeout")).fails(400)
    agent.task(lambda task: [CLIENT.post(URL, json=body("a " * size)).status_code for size in (1997, 3997)])
    [lost] = [row for row in rows(finch.task("go"), "model:").values() if row.error]
    assert {"input_tokens": guessed, "cache_read_tokens": 400}.items() <= lost.usage.tokens.items()


def test_a_call_made_again_after_a_timer_goes_on_from_the_same_row(finch, agent, maker):
    @agent.task(budget=1)
    async def job(task):
        asked = asyncio.ensure_future(maker.ask(10, max_tokens=10))
        while not (maker.written or asked.done()):
            await asyncio.sleep(0)
        if len(maker.written) == 1:
            asked.cancel()
            await asyncio.wait([asked])
            asked = maker.ask(10, max_tokens=10)
        await asked
        return [task.spent]

    result = finch.task("go")
    [row] = rows(result, "model:").values()
    assert (result.data, row.tries, len(maker.written)) == ([0.002], 2, 2)
