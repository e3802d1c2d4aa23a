"""One travel agent in each framework. An order's Offer names the file, which is imported on first use."""

import inspect
from contextlib import contextmanager
from importlib import import_module

import impatient
from travel import note

from finch_agent import Agent, Canceled, Task

agent = Agent()


@agent.task(autosave=True, budget=1)
def trip(task: Task):
    if task.parameters.get("impatient"):
        return impatient.plan(task.offer_id, task.text)
    plan = import_module(f"by_{task.offer_id}").plan
    if inspect.iscoroutinefunction(plan):
        return trip_async(task, plan)
    with cleaning_up():
        return approved(task, plan(task.text))


async def trip_async(task, plan):
    with cleaning_up():
        return approved(task, await plan(task.text))


def approved(task, text):
    if task.data:
        task.ask("approval", f"Send this? {text}")
    return text


@contextmanager
def cleaning_up():
    try:
        yield
    except Canceled:
        note("clean-up")
        raise
