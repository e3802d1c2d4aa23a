"""An order that makes one model call, and what it cost. A URL is only a name: `finch.model` answers."""

import asyncio

import httpx

from finch_agent import Agent
from tests.models.calling import OPTIONS

CLIENT = httpx.Client(**OPTIONS)
GATEWAY, OPENAI, ANTHROPIC = "https://gateway.test", "https://api.openai.com", "https://api.anthropic.com"


def script(model, *lines):
    for line in lines:
        model._add(lambda _, reply=line: reply)


def order(finch, work, budget=100, **options):
    """The work's result, its cost, which every replay must agree on, and the ended order."""
    finch.agent, seen = Agent(**options), set()

    @finch.agent.task(autosave=True, budget=budget)
    async def job(task):
        result = work()
        result = await result if asyncio.iscoroutine(result) else result
        seen.add(task.spent)
        return [result]

    ended = finch.task("go")
    [usd] = seen
    return ended.data[0], usd, ended


def post(base, call, model):
    path = call.path.replace("/m:", f"/{model}:").replace("/m/", f"/{model}/").replace("@cf/m", model)
    body = call.body | {"model": model} if "model" in call.body else call.body
    return lambda: CLIENT.post(base + path, json=body).raise_for_status().status_code
