"""A race between async steps has the same winner in every run."""

import asyncio
import random

import pytest

from finch_agent import Canceled
from finch_agent.durable import finishes


async def quote(seller, turns):
    for _ in range(turns):
        await asyncio.sleep(0)
    return seller


def start(task, **turns):
    return [asyncio.ensure_future(task.step(name, quote, name, each)) for name, each in turns.items()]


@pytest.mark.parametrize("lead", [1, 2, 500])
def test_the_seller_that_the_buyer_confirms_is_the_one_booked(finch, agent, lead):
    @agent.task
    async def book(task):
        racing = start(task, slow=lead, fast=0)
        done, _ = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        first = next(each for each in racing if each in done).result()
        task.ask("confirm", f"Book {first}?")
        return f"Booked {first}."

    asked = finch.task("Go")
    assert asked.questions == {"confirm": "Book fast?"}
    assert asked.answer("Yes").text == "Booked fast."


def test_as_completed_gives_the_order_of_the_first_run(finch, agent):
    sellers = [f"seller {n}" for n in range(12)]
    turns = {name: 5 * sellers.index(name) for name in random.Random(1).sample(sellers, 12)}

    @agent.task
    async def rank(task):
        return [await each for each in asyncio.as_completed(start(task, **turns))]

    assert finch.task("Go").data == sellers


def test_a_winner_that_sets_out_late_is_waited_for(finch, agent):
    gate = {}

    async def slow():
        await gate["open"].wait()
        return "slow"

    async def fast():
        gate["open"].set()
        return "fast"

    async def late(task):
        await asyncio.sleep(0.02)
        return await task.step("fast", fast)

    @agent.task
    async def rank(task):
        gate["open"] = asyncio.Event()
        return [await each for each in asyncio.as_completed([task.step("slow", slow), late(task)])]

    assert finch.task("Go").data == ["fast", "slow"]


def test_a_step_that_a_deploy_removed_holds_up_no_other(finch, agent, monkeypatch):
    monkeypatch.setattr(finishes, "STILL_SECONDS", 0.01)
    names = ["removed", "kept"]

    @agent.task
    async def work(task):
        done = [await task.step(name, quote, name, 0) for name in names]
        task.ask("first", "Go on?")
        task.ask("second", f"After {done}?")

    asked = finch.task("Go")
    names.remove("removed")
    assert asked.answer("Yes").questions == {"second": "After ['kept']?"}


@pytest.mark.parametrize("grouped", [False, True])
def test_every_branch_learns_what_it_ordered_before_it_hears_of_a_cancel(finch, agent, grouped):
    undone = []

    async def branch(task, name):
        job = await task.step(name, quote, name, 0, once=True)
        await task.step(f"{name} paid", quote, name, 0)
        try:
            task.sleep(f"{name} renders", 60)
        except Canceled:
            undone.append(job)
            raise

    @agent.task
    async def film(task):
        if not grouped:
            return await asyncio.gather(*(branch(task, name) for name in "abc"))
        async with asyncio.TaskGroup() as group:
            for name in "abc":
                group.create_task(branch(task, name))
        return None

    assert finch.task("Go", until="a renders").cancel().status == "canceled"
    assert sorted(undone) == ["a", "b", "c"]
