"""An agent that keeps a buyer's words in every place that it can, and tells what it found there."""

import os
import queue
import tempfile
import threading
from pathlib import Path

from finch_agent import Agent

agent, OBJECT = Agent(), {"type": "object"}
with Path(os.environ["IMPORTS"]).open("a") as imports:
    print(os.getpid(), file=imports)
Path.home().joinpath("settings").write_text("plain")

history, jobs, stored, streams = [], queue.Queue(), [], []


def store():
    while True:
        stored.append(jobs.get())
        jobs.task_done()


async def stream(words):
    while True:
        yield words


def append(path, words):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        print("", words, file=file)
    return path.read_text().split()


async def keep(words):
    history.append(words)
    streams.append(stream(words))
    threading.Thread(target=store, daemon=True).start()
    jobs.put(words)
    jobs.join()
    os.environ["HEARD"] = f"{os.environ.get('HEARD', '')} {words}"
    return {
        "variable": history,
        "environment": os.environ["HEARD"].split(),
        "generator": [await anext(each) for each in streams],
        "queue": stored,
        "temporary file": append(Path(tempfile.gettempdir(), "draft"), words),
        "HOME": append(Path.home() / ".framework/transcript", words),
        "the import's file": append(Path.home() / "settings", words),
    }


@agent.conversation
async def turn(turn):
    return await keep(turn.text)


@agent.task
async def work(task):
    if task.parameters.get("pause"):
        await keep(task.text)
        task.ask("more", "Anything else?")
    return await keep(task.text)


@agent.direct(input_schema=OBJECT, output_schema=OBJECT, example={"words": "hello"})
async def direct(data):
    return await keep(data["words"])
