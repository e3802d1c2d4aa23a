"""A florist that asks, reads prices, buys and sends messages. Each test's agent is this one, changed."""

import asyncio
import os
import sys
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import requests

from finch_agent import Agent, Fail, saved

MODEL, PROMPT = "dear", "Arrange"
URL = f"http://127.0.0.1:{os.environ['SHOP_PORT']}"
agent = Agent(
    prices={"dear": (100, 500), "cheap": (10, 50), "127.0.0.1/prints": (0, 0)},
    mcp_rebuild={"basket": ["add"]},
)


def think(text):
    body = {"model": MODEL, "messages": [{"role": "user", "content": f"{PROMPT} {text}"}]}
    reply = httpx.post(f"http://127.0.0.1:{os.environ['MODEL_PORT']}/v1/chat/completions", json=body)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


@saved(once=True)
def buy(colour):
    return requests.post(f"{URL}/buy", json={"colour": colour}).json()["number"]


def deliver(task):
    think("a route")
    Path("route.txt").write_text(str(requests.post(f"{URL}/van").json()["number"]))
    task.attach("receipt.txt", "Paid")


@asynccontextmanager
async def connected(transport):
    from mcp import ClientSession

    async with transport as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()

        async def call(tool, **arguments):
            return (await session.call_tool(tool, arguments)).content[0].text

        yield call


async def by_aiohttp(path):
    import aiohttp

    async with aiohttp.ClientSession() as session, session.post(f"{URL}/{path}") as reply:
        return await reply.json()


async def shop_by_mcp(task):
    from mcp import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    program = StdioServerParameters(command=sys.executable, args=os.environ["BASKET"].split())
    async with (
        connected(stdio_client(program, sys.__stderr__)) as basket,
        connected(streamable_http_client(f"{URL}/mcp")) as till,
    ):
        await basket("add", item="rose")
        paid = await task.step("pay", till, "pay", item="rose")
        return [paid, await till("pay", item="vase")]  # more


@agent.task
def work(task):
    if task.text == "by mcp":
        return asyncio.run(shop_by_mcp(task))
    if task.text == "by van":
        task.step("deliver", lambda: deliver(task), once=True)
        task.sleep("dry", 1)
        return Path("route.txt").read_text() + "".join(file.text() for file in task.files)
    if task.text == "by post":
        with httpx.Client(base_url=URL) as shop:
            shop.post("/prints", json={"model": "A3", "prompt": "a rose"})
            task.spend(3, "the print")
            ready = task.wait_for("ready", lambda: shop.get("/prints/7").json())
            return think(ready)
    if task.text == "by aiohttp":
        return asyncio.run(by_aiohttp("buy"))
    if task.text == "weeds":
        think("weeds")
        raise Fail("not_flowers", "We sell flowers.")
    plan = think(task.text)
    colour = task.ask("colour", f"{plan}: which colour?").text
    size = task.ask("size", "How large?").text
    price = httpx.get(f"{URL}/price", params={"size": size}).json()["number"]
    bought = buy(colour)
    sent = httpx.post(f"{URL}/message", json={"id": str(uuid.uuid4()), "size": size}).json()["number"]
    card = task.step("card", think, f"a card for {task.text}")
    task.attach("card.md", card)
    return f"{plan}, {colour}, {size}: {price} {bought} {sent}"
