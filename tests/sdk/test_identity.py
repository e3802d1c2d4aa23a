"""Which saved result a call gets: by its arguments, and among equal calls by its branch."""

import asyncio
import contextvars
import io
import itertools
import logging
import queue
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

import httpx
import pytest
import requests

from finch_agent import saved
from finch_agent.durable import divergence
from finch_agent.durable.identity import Reader
from finch_agent.errors import Misuse


class Query:
    def __init__(self, **held):
        vars(self).update(held)


def key(value):
    return Reader({}, "/none").digests({"value": value}, ())[0]


def nested(leaf):
    for _ in range(60):
        leaf = {"inner": leaf}
    return leaf


def scale(factor):
    def scaled(number):
        return number * factor

    return scaled


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Query(terms=[n]),
        lambda n: Query(buyer=Query(address=Query(lines={"door": n}))),
        lambda n: io.BytesIO(bytes([n])),
        lambda n: re.compile(str(n)),
        lambda n: httpx.Client(max_redirects=n),
        nested,
        scale,
    ],
)
def test_arguments_that_differ_never_count_as_the_same_and_equal_ones_do(make):
    assert key(make(1)) == key(make(1)) != key(make(2))


def test_langchains_callbacks_are_the_same_in_every_run():
    manager = type("CallbackManager", (type("BaseCallbackManager", (Query,), {}),), {})
    assert key(manager(parent_run_id=uuid.uuid4())) == key(manager(parent_run_id=uuid.uuid4()))


def test_a_client_is_the_same_argument_after_it_has_been_used():
    holder = Query(session=requests.Session(), log=logging.getLogger("shop"))
    before = key(holder.session), key(holder)
    holder.session.cookies.set("visit", "1")
    logging.getLogger("another")
    assert (key(holder.session), key(holder)) == before


@pytest.mark.parametrize("value", [Query(_cents=1), iter([1]), (n for n in [1]), partial(int, 1)], ids=type)
def test_an_argument_that_shows_nothing_is_refused_by_its_type_even_if_that_is_caught(finch, agent, value):
    @saved
    def total(given) -> None: ...

    @agent.task
    def job(task):
        with suppress(BaseException):
            total(value)
        return "Done"

    with pytest.raises(Misuse, match=f"cannot be given a {type(value).__name__}"):
        finch.task("go")


@pytest.mark.parametrize("result", [("30 units", [{"units": 10}]), {"pairs": [(1, 2)]}, ((),)])
def test_a_tools_tuple_stays_a_tuple(finch, agent, result):
    @saved
    def look():
        return result

    agent.task(lambda task: repr(look()))
    assert finch.task("go").text == repr(result)


def in_pool(work, names):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, names))


def in_pool_with_contexts(work, names):
    """As LangChain's pool has them."""
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(contextvars.copy_context().run, work, name) for name in names]
        return [job.result() for job in jobs]


def in_nested_pools(work, names):
    return in_pool_with_contexts(partial(in_pool_with_contexts, work), [names])[0]


def in_tasks(work, names):
    async def together():
        return await asyncio.gather(*(asyncio.to_thread(work, name) for name in names))

    return asyncio.run(together())


@pytest.mark.parametrize("together", [in_pool, in_pool_with_contexts, in_nested_pools, in_tasks])
def test_equal_calls_keep_their_own_results_when_their_branches_change_places(world, agent, together):
    seats, plans = iter(["1A", "2B"]), []

    @saved(once=True)
    def reserve() -> str:
        return next(seats)

    @agent.task
    def job(task):
        first, seated = "Ann" if plans else "Bob", threading.Event()

        def seat(name):
            assert name == first or seated.wait(30)
            try:
                return reserve()
            finally:
                seated.set()

        plans.append(together(seat, ["Ann", "Bob"]))
        task.sleep("nap", 1)
        return "Seated"

    world.eager = False
    assert (world.ending(world.start())["status"], plans) == ("completed", [["2B", "1A"]] * 2)


def test_a_branch_with_no_row_leaves_an_equal_one_to_the_branch_that_made_it(finch, agent, monkeypatch):
    monkeypatch.setattr(divergence, "RIVAL_SECONDS", 30)
    seats, runs = iter(["1A", "2B"]), itertools.count()

    @saved(once=True)
    async def reserve() -> str:
        return next(seats)

    async def seat(delay):
        await asyncio.sleep(delay)
        return await reserve()

    @agent.task
    async def job(task):
        ann, bob = (0, 0.05) if next(runs) else (30, 0)
        return await asyncio.gather(seat(ann), seat(bob))

    assert finch.task("go").data == ["2B", "1A"]


def test_workers_that_share_a_queue_take_each_others_rows(world, agent, ran, monkeypatch):
    monkeypatch.setattr(divergence, "RIVAL_SECONDS", 0.05)
    runs = itertools.count()

    @saved(once=True)
    def post(letter: str) -> str:
        ran.append(letter)
        return letter

    @agent.task
    def job(task):
        letters, busy = queue.Queue(), next(runs)
        for letter in "abb":
            letters.put(letter)
        sent = in_pool(lambda n: [post(letters.get()) for _ in range(3 * (n == busy))], [0, 1])
        task.sleep("nap", 1)
        return sent[busy]

    world.eager = False
    assert world.ending(world.start())["message"]["content"][0]["json"] == ran == list("abb")


def test_a_read_that_a_cache_has_served_is_no_divergence(finch, agent, ran):
    @cache
    @saved
    def rate(currency: str) -> str:
        return currency

    agent.task(lambda task: [rate("EUR"), rate("CNY"), task.step("pay", ran.append, "paid", once=True)])
    assert (finch.task("go").status, ran) == ("completed", ["paid"])
