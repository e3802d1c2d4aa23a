"""An agent that costs nothing itself, and does as much of one thing as it is told to."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from finch_agent import Agent, Task, Turn

agent = Agent()


@agent.conversation
def echo(turn: Turn) -> str:
    return turn.text


@agent.task
def count(task: Task) -> str:
    steps, events = task.parameters.get("steps", 0), task.parameters.get("events", 0)
    for number in range(steps):
        task.step(f"step-{number}", str, "x" * 200)
    for number in range(events):
        task.progress(f"Part {number}", percent=number % 100)
        task.step(f"part-{number}", int)  # progress is written before each new step
    for number in range(task.parameters.get("pauses", 0)):
        task.step(f"large-{number}", os.urandom, 100_000)
        task.sleep(f"pause-{number}", 0.5)  # one that is over once it is saved makes no pause
    if steps:
        task.sleep("replay", 1)
    if task.parameters.get("clock"):
        return str(task.step("clock", time.time))
    if pulse := task.parameters.get("step"):
        task.step("endless", beat, Path(pulse))
    if pulse := task.parameters.get("thread"):
        with ThreadPoolExecutor() as pool:
            pool.submit(task.step, "endless", beat, Path(pulse)).result()
    return task.text


def beat(pulse: Path) -> None:
    """Notes the time until it is stopped."""
    with pulse.open("a", buffering=1) as file:
        while True:
            print(time.time(), file=file)
            time.sleep(0.01)
