"""An agent that reaches the outside with no step: a shop, a token endpoint, AWS and MCP servers."""

import asyncio
import gzip
import os
import random
import subprocess
import sys
import urllib.request
import uuid
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path

import boto3
import httpx
import requests

from finch_agent import Agent

agent = Agent(mcp_rebuild={"basket": ["add"]})
URL, KEY = f"http://127.0.0.1:{os.environ['SHOP_PORT']}", os.environ["SHOP_KEY"]
WORDS = {"one": 1}
RAN = []


def now():
    return datetime.now()  # noqa: DTZ005


def write(task, chapter):
    RAN.append(chapter)
    with Path("report.md").open("a") as report:
        report.write(f"{chapter}\n")
    if chapter == "two":
        subprocess.run(["sh", "-c", "rm draft; mkdir keys; echo $SHOP_KEY > 'keys/<b>shop'"], check=True)
    return str(task.tmp / "report.md")


def buy(task):
    order = f"{uuid.uuid4()} {random.random()} {now()}"  # these are stored with the next row
    Path("draft").touch()
    task.step("one", write, task, "one")
    report = task.step("two", write, task, "two")
    with httpx.Client(base_url=URL, follow_redirects=True) as shop:
        menu = shop.get("/menu")
        photo = shop.get(menu.json()["photo"]).content
        news = shop.get("/news").text
        missing = shop.get("/missing").status_code
        shop.get("/long")
        with urllib.request.urlopen(
            urllib.request.Request(f"{URL}/old", headers={"Accept-Encoding": "gzip"})
        ) as old:
            number = gzip.decompress(old.read()).decode()
        paid = shop.post(
            "/pay", json={"order": order, "price": menu.text.split(",")[0], "old": number}
        ).json()
    late = now()
    counted = task.step("count", lambda: WORDS["two"])
    files = Path(report).read_text(), sorted(each.name for each in Path().iterdir())
    return [order, str(late), photo.hex(), news, missing, paid, *files, counted]


def sign_in(task):
    form = {"grant_type": "client_credentials", "client_secret": KEY}
    token = requests.post(f"{URL}/oauth/token", form).json()["access_token"]
    httpx.post(f"{URL}/v2/token", auth=("shop", KEY))  # which only its reply tells from a purchase
    session = httpx.post(f"{URL}/login", json={"user": "shop", "password": KEY}).json()["token"]
    role = boto3.client("sts", endpoint_url=URL).assume_role(RoleArn="a" * 20, RoleSessionName="shop")[
        "Credentials"
    ]
    keys = role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"]
    vault = boto3.Session(*keys).client("secretsmanager", endpoint_url=URL)
    key = vault.get_secret_value(SecretId="shop")["SecretString"]  # which the stack knows nothing of
    quoted = []
    for path in ("quote", "refuse"):
        for headers in ({}, {"Accept-Encoding": "identity"}):
            url = f"{URL}/{path}"
            replies = [
                requests.get(url, headers=headers | {"Authorization": f"Bearer {token}"}),
                httpx.get(url, headers=headers | {"X-Api-Key": session}),
                httpx.get(url, params={"api_key": key}, headers=headers),
                requests.post(url, json={"api_key": key}, headers=headers),
            ]
            quoted += [
                each in reply.json()["key"]
                for each, reply in zip((token, session, key, key), replies, strict=True)
            ]
    with httpx.stream("GET", f"{URL}/trickle", headers={"X-Api-Key": key}) as stream:
        quoted.append(key in stream.read().decode())
    with suppress(requests.ConnectionError):
        requests.get(f"{URL}/broken", {"api_key": key})
    task.ask("more", "More?")
    return quoted


@asynccontextmanager
async def connected(transport):
    from mcp import ClientSession

    async with transport as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()

        async def call(tool, **arguments):
            return (await session.call_tool(tool, arguments)).content[0].text

        yield call


async def fill(task):
    from mcp import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    program = StdioServerParameters(command=sys.executable, args=os.environ["BASKET"].split())
    local, remote = stdio_client(program, sys.__stderr__), streamable_http_client(f"{URL}/mcp")
    async with connected(local) as basket, connected(remote) as till:
        await basket("view")
        await task.step("apple", basket, "add", item="apple")
        await basket("add", item="pear")
        paid = await till("pay", item=f"{'plum ' * 60}{KEY}")
        await basket("pay")
        return [paid[-8:]]  # more


@agent.task
def work(task):
    if task.text == "fill":
        return asyncio.run(fill(task))
    return buy(task) if task.text == "buy" else sign_in(task)
