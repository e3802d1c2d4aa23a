"""The agent of the frozen orders. Each word of an order names one of PARTS, and they run in that order."""

import asyncio
import json
from datetime import date
from pathlib import PurePosixPath

import effects
import httpx
import model
import tools
from effects import work

from finch_agent import Agent, Busy, Canceled, Fail, ask_buyer

agent = Agent(prices=model.PRICES)
PADDING = " " * 17_000  # more than an item holds, so the value goes to S3


def caught(kind, call, *arguments):
    try:
        return call(*arguments)
    except kind as error:
        said = error.response.text if kind is httpx.HTTPStatusError else str(error)
        return [type(error).__name__, said, getattr(error, "seats", None)]


def models(task):
    """Each request repeats the ones before it, as a framework's do."""
    said = ["plain: 你好"]
    said += [model.ask(*said), "streamed"]
    said += [model.stream(*said), "third"]
    said += [model.ask(*said)]
    return [*said[1::2], model.ask("twice"), model.ask("twice"), model.ask_anthropic("anthropic")]


def refusals(task):
    # Only its type is kept of a lost connection's error.
    lost = caught(httpx.ReadTimeout, model.ask, "lost")[0]
    return [lost, model.ask("fallback"), caught(httpx.HTTPStatusError, model.ask, "refused")]


def large(task):
    reply = model.ask("large")
    return [reply.replace(model.NOISE, "whole"), model.ask("after large")]


def typed(task):
    fare = tools.fare(tools.Leg("Oslo", date(2026, 3, 1)))
    made = [repr(fare), fare.held_until.isoformat(), repr(tools.ticket(fare))]
    return [*made, caught(tools.SoldOut, tools.upgrade)]


def objects(task):
    oslo, things = tools.Desk("Oslo"), [{"hat", "coat"}, b"\x00", PurePosixPath("a/b"), 1.5, None, (True,)]
    packed = tools.pack(tools.RunContext({"buyer": 7}), oslo, things, 标签="red")
    return [oslo.hours("Monday"), tools.Desk("Bergen").hours("Monday"), packed]


def steps(task):
    task.progress("Planning", percent=10)
    leg = task.step("leg", lambda: tools.Leg(work("leg"), date(2026, 3, 1)), returns=tools.Leg)
    scan = task.step("scan", lambda: b"\xff\x00" + work("scan").encode())
    outline = task.step("outline", lambda: {"大纲": [work("outline"), model.ask("in a step")]})
    return [repr(leg), repr(scan), outline, task.step("deposit", work, "deposit", once=True)]


def flaky(task):
    """A step with no retries saves no error, so it runs again in a replay."""
    return caught(LookupError, task.step, "flaky", lambda: {"flaky by now": "found"}[work("flaky")])


def render(task):
    return task.wait_for("render", lambda: work("render") if effects.release == "now" else None, every=60)


def notes(task):
    answer = task.ask("notes", "Any notes?", timeout=100)
    return [answer.text, answer.timed_out]


def papers(task):
    answer = task.ask("papers", "Which papers?")
    return [answer.text, [file.text() for file in answer.files]]


def spend(task):
    task.spend(0.1, "search")
    task.step("look", lambda: (task.spend(0.04, "map"), model.ask("look")))
    return [model.ask("spend"), round(task.spent, 6)]


def splurge(task):
    for number in range(30):
        model.ask(f"splurge {number}")


def drift(task):
    """Its request differs in every run, which only three replays may pay for."""
    model.ask(f"drift: {effects.release} {len(effects.worked)}")
    for number in range(9):
        task.sleep(f"drift-{number}", 60)


def busy(task):
    if effects.release == "then":
        raise Busy


def refuse(task):
    raise Fail("out_of_stock", "没有了")


PARTS = {
    **{each.__name__: each for each in (models, refusals, large, drift, spend, splurge, typed, objects)},
    **{each.__name__: each for each in (steps, flaky, render, notes, papers, busy, refuse)},
    "call": lambda task: model.ask("call"),
    "limited": lambda task: model.ask("limited"),
    "nested": lambda task: [tools.guide("Oslo"), tools.weather("Oslo"), tools.weather("Oslo")],
    "book": lambda task: tools.book("Ritz"),
    "rebook": lambda task: tools.book("Savoy"),
    "visa": lambda task: tools.visa(),
    "insure": lambda task: caught(ConnectionResetError, tools.insure),
    "crash": lambda task: tools.upgrade(),
    "ask": lambda task: ask_buyer("Which hotel?"),
    "nap": lambda task: task.sleep("nap", 120),
    "file": lambda task: task.attach("plan.md", f"plan by {effects.release}"),
}


@agent.task(autosave=True, budget=0.30)
def trip(task):
    try:
        made = {word: PARTS[word](task) for word in task.text.split()}
    except Canceled:
        work("clean-up")
        raise
    return json.dumps(made | {"spent": round(task.spent, 6)}, ensure_ascii=False)


@agent.generation(autosave=True)
async def phrasebook(task):
    calls = tools.translate("de"), tools.phrases("zh"), model.ask_async("left"), model.ask_async("right")
    made = await asyncio.gather(*calls)
    task.sleep("print", 120)
    return json.dumps([*made, await model.ask_async("last", made[2], "cover")])


@agent.conversation(budget=0.30)
def chat(turn):
    heard = turn.memory.setdefault("听到", [])
    if turn.text == "long":
        turn.memory["padding"] = PADDING
    heard.append(model.ask(turn.text))
    if turn.text == "ask":
        ask_buyer("Which hotel?")
    return json.dumps([heard, len(turn.memory.get("padding", ""))])
