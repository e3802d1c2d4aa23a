"""Model calls as an SDK would make them, for `finch.model` to answer. None can reach a network."""

import json
import zlib

import httpx
import pytest

from tests.models.server import KEY

PRICES = {"m": (1000, 5000)}  # so that a scripted reply, of 100 and 20 tokens, costs $0.20
OPTIONS = {
    "base_url": "http://model.test/v1",
    "headers": {"Authorization": f"Bearer {KEY}"},
    "transport": httpx.MockTransport(lambda request: pytest.fail(f"{request.url} was not recognised")),
}
CLIENT, ASYNC_CLIENT = httpx.Client(**OPTIONS), httpx.AsyncClient(**OPTIONS)


def body(prompt, **more):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    return {"model": "m", "messages": messages, **more}


def said(response):
    response.raise_for_status()
    if "json" in response.headers["content-type"]:
        return response.json()["choices"][0]["message"]["content"]
    chunks = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    return "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])


def ask(prompt, **more):
    return said(CLIENT.post("/chat/completions", json=body(prompt, **more)))


async def ask_async(prompt, **more):
    return said(await ASYNC_CLIENT.post("/chat/completions", json=body(prompt, **more)))


def echo(request):
    return "About " + request["messages"][-1]["content"]


def rows(result, *kinds):
    """The journal of a task under the fixture."""
    return {name: row for name, row in result._sequel.memory.journal.items() if name.startswith(kinds)}


def everything_in(rows):
    return b"".join(
        json.dumps([name, row.facts()]).encode() + zlib.decompress(row.value) for name, row in rows.items()
    )
