"""Frameworks that limit the time of each tool, ask_buyer included."""

import asyncio
import os
from pathlib import Path

from finch_agent import ask_buyer

SECONDS = 600


async def openai_agents(text):
    from agents import Agent, Runner, function_tool

    @function_tool(name_override="ask_buyer", timeout=SECONDS)
    async def ask(question: str) -> str:
        """Only an async tool may have a limit."""
        return await asyncio.to_thread(ask_buyer, question)

    return (await Runner.run(Agent(name="Travel", model="gpt-4o", tools=[ask]), text)).final_output


async def pydantic_ai(text):
    from pydantic_ai import Agent

    return (await Agent("openai-chat:gpt-4o", tools=[ask_buyer], tool_timeout=SECONDS).run(text)).output


async def let_time_pass():
    """The loop's clock jumps when the test says so, so that no timer depends on the machine's speed."""
    flag, loop = Path(os.environ["TOOL_LOG"]).with_name("later"), asyncio.get_running_loop()
    while not flag.exists():
        await asyncio.sleep(0.02)
    flag.unlink()
    now = loop.time
    loop.time = lambda: now() + SECONDS


async def plan(framework, text):
    clock = asyncio.create_task(let_time_pass())
    try:
        return await globals()[framework](text)
    finally:
        clock.cancel()
