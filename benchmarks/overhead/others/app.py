"""Does one kind of thing so many times, with saving on or off. Run as a script, it is the MCP server."""

import asyncio
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.types import ToolAnnotations

from finch_agent import Agent, Task

FILES = 1000
agent = Agent(mcp_rebuild={"prices": []})


def request(task: Task, times: int) -> None:
    with httpx2.Client(base_url=os.environ["BENCH_SHOP"]) as shop:
        for number in range(times):
            shop.request(task.text.split()[-1], f"/prices/{number}").raise_for_status()


def call_tool(_: Task, times: int) -> None:
    async def session() -> None:
        paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
        async with Client(
            StdioServerParameters(command=sys.executable, args=[__file__], env=paths)
        ) as prices:
            for number in range(times):
                if (await prices.call_tool("price", {"number": number})).is_error:
                    raise RuntimeError("the tool failed")

    asyncio.run(session())


def read_clock(_: Task, times: int) -> None:
    for _number in range(times):
        datetime.now(UTC)


def change_file(task: Task, times: int) -> None:
    for number in range(FILES):
        Path(task.tmp, f"{number}.txt").write_text("A line.\n" * 128)
    for number in range(times):
        task.step(f"edit-{number}", Path(task.tmp, f"{number}.txt").write_text, "Another line.\n" * 70)


@agent.task(autosave=os.environ.get("BENCH_WAY") == "saved")
def work(task: Task) -> str:
    kinds = {"HTTP": request, "MCP": call_tool, "Clock": read_clock, "Step": change_file}
    kinds[task.text.split()[0]](task, task.parameters["times"])
    task.step("last", int)  # a reading is stored with the next row
    return "Done."


if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("prices", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def price(number: int) -> str:
        return f"Item {number} costs nine dollars. " * 32

    server.run()
