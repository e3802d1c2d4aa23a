"""An agent whose orders are easy to draw wrongly. An order's first word names its function here."""

import asyncio
import contextlib
import os
import secrets
import signal
import sys
import time
from pathlib import Path

import httpx

from finch_agent import Agent, Busy, saved

agent = Agent(prices={"m": (1000, 5000)})


def ask_model(*said, statuses=(200,)):
    def answer(_):
        choices = [{"message": {"content": f"About {said[-1]}"}}]
        reply = {"choices": choices, "usage": {"prompt_tokens": 100, "completion_tokens": 20}}
        refusal = {"error": {"message": "No."}}
        status = left.pop(0)
        return httpx.Response(status, json=reply if status == 200 else refusal, headers={"retry-after": "0"})

    left = list(statuses)
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    with httpx.Client(transport=httpx.MockTransport(answer)) as client:
        client.post("http://model.test/v1/chat/completions", json={"model": "m", "messages": messages})
    return f"About {said[-1]}"


def is_first(task, what=""):
    if first := not (mark := Path(os.environ["MARKS"], f"{task.invocation_id}{what}")).exists():
        mark.touch()
    return first


def wait_at(gate):
    while not Path(os.environ["MARKS"], gate).exists():
        time.sleep(0.05)


@saved
def look_up(bird):
    if bird == "dodo":
        raise LookupError("no dodo is left")
    return bird


@saved
async def survey(bird, all_begun):
    await BARRIERS[all_begun].wait()
    return look_up(bird)


BARRIERS = {}


async def parallel(task):
    async def visit(bird):
        await BARRIERS["steps"].wait()
        return await survey(bird, "tools")

    BARRIERS.update(steps=asyncio.Barrier(2), tools=asyncio.Barrier(2))
    visits = [task.step(place, visit, bird) for place, bird in (("island", "dodo"), ("garden", "wren"))]
    await asyncio.gather(*visits, return_exceptions=True)


def many(task):
    def shelf():
        for bird in [*range(20), "dodo", *range(20, 40)]:
            with contextlib.suppress(LookupError):
                look_up(bird)

    task.step("shelf", shelf)
    ask_model("refuse this", statuses=[400])
    for number in range(257):
        look_up(number)
    print("\n".join(map(str, range(500))))  # With the calls' own lines, more than the timeline keeps.


def diverge(task):
    task.step("same", str)
    task.step(f"renamed-{secrets.token_hex()}", str)
    ask_model(secrets.token_hex())
    if is_first(task):
        raise Busy("once more")


def retry(task):
    def flaky():
        if is_first(task):
            raise OSError(f"the nest is wet, says {os.environ['MY_KEY']}")
        return "dry"

    task.step("flaky", flaky, retries=1)
    ask_model("again", statuses=[429, 200])


def prefill(task):
    ask_model("a plan", ask_model("a plan"), "more")
    ask_model("a plan", "My own words.", "go on")


def overrun(task):
    task.step("quick", str)
    task.step("endless", wait_at, "never")


def die(task):
    task.step("fine", str)
    task.step("fatal", lambda: os.kill(os.getpid(), signal.SIGKILL))


def leave(task):
    task.step("exit", sys.exit, 3)


def sink(task):
    task.step("outer", lambda: [look_up("wren"), sys.exit(3)])


def stumble(task):
    task.step("shaky", lambda: is_first(task) and os._exit(3))


def gated(task):
    task.step("echo", lambda: [task.text, os.environ["MY_KEY"], "https://files.example/a.png?sig=capability"])
    task.step("outer", lambda: [look_up("wren"), wait_at(task.text.split()[1])])
    raise LookupError(f"no nest for {task.ask('colour', 'Which colour?').text}")


@agent.task
def work(task):
    if asyncio.iscoroutine(started := globals()[task.text.split()[0]](task)):
        asyncio.run(started)
    return "Done."


@agent.conversation
def chat(turn):
    with contextlib.suppress(LookupError):
        look_up(turn.text)
    return "Looked."
