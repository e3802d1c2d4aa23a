"""@saved tools under real frameworks, and with real tables. test_frameworks.py runs this file."""

import asyncio
import io
import threading

import agents
import numpy
import pandas
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from finch_agent import Agent, saved
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.world import World


def sell(finch, handler):
    finch.agent = Agent()
    finch.agent.task(autosave=True)(handler)
    return finch.task("Go")


@pytest.mark.parametrize(
    ("error", "again", "tickets", "status"),
    [
        (TimeoutError, "Oslo", ["Oslo"], "failed"),
        (TimeoutError, "Oslo S", ["Oslo"], "failed"),
        (ValueError, "Oslo", ["Oslo"], "failed"),
        (ValueError, "Oslo S", ["Oslo", "Oslo S"], "completed"),
    ],
)
def test_a_model_that_is_told_of_a_purchases_error_cannot_buy_it_again(finch, error, again, tickets, status):
    finch.model.calls("buy", station="Oslo").calls("buy", station=again).says("Bought.")
    bought = []

    @agents.function_tool
    @saved(once=True)
    def buy(station: str) -> str:
        """Buy a ticket."""
        bought.append(station)
        if len(bought) == 1:
            raise error("no ticket came")
        return "A ticket."

    async def job(task):
        brain = agents.Agent(name="Rail", model="gpt-4o", tools=[buy])
        return (await agents.Runner.run(brain, task.text)).final_output

    ending = sell(finch, job)
    assert (bought, ending.status) == (tickets, status)
    assert status == "completed" or ending.error.code == "step_in_doubt"


def test_a_purchase_on_a_thread_that_another_step_started_is_made_once(finch):
    """pydantic-ai runs a sync tool on whichever of anyio's threads is idle."""
    looked_on, bought_on = [], []

    def look() -> str:
        looked_on.append(threading.current_thread())
        return "Trains run."

    @saved(once=True)
    def buy() -> str:
        bought_on.append(threading.current_thread())
        return f"Ticket {len(bought_on)}."

    def reply(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else [(last["content"], {})]

    finch.model.answers(reply)
    brain = pydantic_ai.Agent("openai-chat:gpt-4o", tools=[look, buy])

    async def job(task):
        looked, bought = asyncio.Event(), asyncio.Event()

        async def research():
            notes = (await brain.run("look")).output
            looked.set()
            await bought.wait()
            return notes

        async def researching():
            notes = await task.step("research", research)
            looked.set()  # a replay skips the step
            return notes

        async def buying():
            await looked.wait()
            try:
                return (await brain.run("buy")).output
            finally:  # a run that is pausing waits for the step
                bought.set()

        results = await asyncio.gather(researching(), buying())
        task.ask("more", "Anything else?")
        return " ".join(results)

    agent = Agent()
    agent.task(autosave=True)(job)
    with World(agent) as world:  # the fixture would replay between the two tools, and so change threads
        task = world.start()
        world.run(30)
        world.answer(task, "No")
        assert world.ending(task)["message"]["content"][0]["text"] == "Trains run. Ticket 1."
    assert len(bought_on) == 1 and bought_on[0] in looked_on


def test_a_langchain_tool_keeps_its_artifact_in_a_replay(finch):
    finch.model.calls("timetable", station="Oslo").says("Two trains.")
    looked = []

    @tool(response_format="content_and_artifact")
    @saved
    def timetable(station: str):
        """A station's trains."""
        looked.append(station)
        return "2 trains", [{"at": "08:25"}, {"at": "12:03"}]

    def job(task):
        graph = create_agent(ChatOpenAI(model="gpt-4o"), [timetable])
        *_, result, reply = graph.invoke({"messages": [task.text]})["messages"]
        task.ask("more", "Anything else?")
        return [result.content, result.artifact, reply.text]

    ending = sell(finch, job).answer("No")
    assert ending.data == ["2 trains", [{"at": "08:25"}, {"at": "12:03"}], "Two trains."]
    assert (looked, len(finch.model.requests)) == (["Oslo"], 2)


def read(*cells):
    return pandas.read_csv(io.StringIO("\n".join(["cell", *cells])))


@pytest.mark.parametrize(
    ("cells", "said"),
    [(("7", "35"), "42 84 True"), (("0.5", "2"), "2.5 5.0 False")],
    ids=["whole", "decimal"],
)
def test_the_sum_of_a_column_is_a_number_in_every_run(finch, cells, said):
    summed, seen = [], set()

    @saved
    def add_up() -> dict:
        summed.append(total := read(*cells).cell.sum())
        return {"total": total, "large": total > 10}

    def job(task):
        result = add_up()
        seen.add(f"{result['total']} {result['total'] * 2} {result['large']}")
        return task.ask("more", "Anything else?").text

    assert sell(finch, job).answer("No").status == "completed"
    assert (seen, len(summed)) == ({said}, 1)


LONG = list(range(1000))
PAIRS = {
    "cells": lambda: (read("1", "2"), read("3", "4")),
    "text": lambda: (read("tea"), read("rice")),
    "a row that repr leaves out": lambda: (
        pandas.DataFrame({"cell": LONG}),
        pandas.DataFrame({"cell": [*LONG[:500], 0, *LONG[501:]]}),
    ),
    "headings": lambda: (read("1"), read("1").rename(columns={"cell": "other"})),
    "index": lambda: (read("1"), read("1").rename(index={0: 7})),
    "series": lambda: (read("1", "2").cell, read("2", "1").cell),
    "shape": lambda: (numpy.zeros((2, 3)), numpy.zeros((3, 2))),
}


def written(table):
    return table.to_csv() if hasattr(table, "to_csv") else str(table.tolist())


@pytest.mark.parametrize("difference", PAIRS)
def test_two_tables_keep_their_own_results_when_a_replay_takes_them_in_another_order(finch, difference):
    order, calls = [0, 1], []

    @saved
    def write(table) -> str:
        calls.append(table)
        return written(table)

    def job(task):
        tables = PAIRS[difference]()
        results = {n: write(tables[n]) for n in order}
        task.ask("send", "Send them?")
        return [results[0], results[1]]

    asked = sell(finch, job)
    order.reverse()
    assert (asked.answer("Yes").data, len(calls)) == (list(map(written, PAIRS[difference]())), 2)


FORMS = {
    "array": lambda table: table.cell.to_numpy(),
    "series": lambda table: table.cell,
    "categories": lambda table: table.cell.astype("category"),
    "table": lambda table: table,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_column_of_text_that_is_read_again_is_the_same_argument(finch, form):
    tables, calls = [], []

    @saved
    def count(names) -> int:
        calls.append(names)
        return len(names)

    def job(task):
        tables.append(read("green tea", "brown rice"))  # kept, so that no run reuses another's addresses
        number = count(FORMS[form](tables[-1]))
        task.ask("more", "Anything else?")
        return f"{number} goods"

    assert (sell(finch, job).answer("No").text, len(calls)) == ("2 goods", 1)
    assert len(tables) > 1
