"""A shopper whose tools are all on MCP servers. It fills a basket, asks the buyer, and pays only once.

Set OPENAI_API_KEY, and MODEL for another model: in agent/.env on your machine, and with
`finch-agent secrets add` on AWS. Set MCP_URL to add the tools of a server over HTTP.
"""

import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from agents import Agent as Brain
from agents import Runner, function_tool
from agents.mcp import MCPServer, MCPServerStdio, MCPServerStreamableHttp

from finch_agent import Agent, Task, ask_buyer

if not os.environ.get("OPENAI_API_KEY"):
    raise RuntimeError("Put OPENAI_API_KEY=... in agent/.env. On AWS, use `finch-agent secrets add`.")

# A replay starts a new shop.py, whose basket is empty. So it is sent each `add` again, and nothing else.
agent = Agent(mcp_rebuild={"shop": ["add"]})


def servers() -> list[MCPServer]:
    shop = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("shop.py"))],
        "env": {"PYTHONPATH": os.environ.get("PYTHONPATH", "")},  # where your packages are on Lambda
    }
    options = {"cache_tools_list": True, "client_session_timeout_seconds": 60}
    found: list[MCPServer] = [MCPServerStdio(shop, **options)]
    if url := os.environ.get("MCP_URL"):
        found.append(MCPServerStreamableHttp({"url": url}, **options))
    return found


@agent.task(budget=0.40)
async def buy(task: Task) -> str:
    async with AsyncExitStack() as stack:
        brain = Brain(
            name="Shopper",
            model=os.environ.get("MODEL", "gpt-6-luna"),
            instructions="Put what the buyer wants in the basket, asking if you must. Then check out, once.",
            mcp_servers=[await stack.enter_async_context(each) for each in servers()],
            tools=[function_tool(ask_buyer)],
        )
        return (await Runner.run(brain, task.text)).final_output
