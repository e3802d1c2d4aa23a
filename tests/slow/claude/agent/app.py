"""A buying agent on the Claude Agent SDK, with no flag. The buyer's words choose its tools."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import httpx
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, create_sdk_mcp_server, query, tool

from finch_agent import Agent, Canceled, Task, ask_buyer, saved

SHOP = os.environ["SHOP_URL"]
agent = Agent(prices={"claude-scripted": (1000, 1000)}, mcp_rebuild={"outside": ["look"]})


def said(text):
    return {"content": [{"type": "text", "text": text}]}


@tool("reserve", "Reserve the kettle.", {})
async def reserve(_):
    async with httpx.AsyncClient() as client:
        return said((await client.post(f"{SHOP}/reserve")).text)


@tool("ask", "Ask the buyer.", {"question": str})
async def ask(given):
    return said(ask_buyer(given["question"]))


@tool("pay", "Pay for the kettle.", {})
@saved(once=True)
async def pay(_):
    return said(httpx.post(f"{SHOP}/pay").text)


@agent.task(budget=2)
async def buy(task: Task) -> str:
    servers = {"shop": create_sdk_mcp_server("shop", tools=[reserve, ask, pay])}
    if "outside" in task.text:
        servers["outside"] = {
            "command": sys.executable,
            "args": [str(Path(__file__).with_name("outside.py"))],
        }
    folder = tempfile.mkdtemp()
    options = ClaudeAgentOptions(
        model="claude-scripted",
        system_prompt={"type": "preset", "preset": "claude_code"},
        mcp_servers=servers,
        cwd=tempfile.mkdtemp() if "elsewhere" in task.text else None,
        allowed_tools=["mcp__shop", "mcp__outside", "Bash", "Read", "Write", "Agent"],
        env={"HOME": folder, "TMPDIR": folder, "TZ": zone(), **next(iter(task.data), {}).get("env", {})},
        settings=json.dumps(next(iter(task.data), {}).get("settings", {})),
    )
    try:
        results = [
            each async for each in query(prompt=task.text, options=options) if isinstance(each, ResultMessage)
        ]
    except Canceled:
        httpx.post(f"{SHOP}/release")
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # as a real run's goes with it
    return results[-1].result


def zone():
    """Each run is on another date than the last, since these are 26 hours apart."""
    with Path(os.environ["RUNS"]).open("a") as runs:
        runs.write(".")
        return ("Etc/GMT+12", "Etc/GMT-14")[runs.tell() % 2]
