"""OpenAI Agents, with a tool that has `needs_approval`.

It needs asking.py and OPENAI_API_KEY. `book` stands for your own tool, and posts to SHOP_URL.
"""

import os

import httpx
from agents import Agent as Brain
from agents import Runner, function_tool
from asking import approver

from finch_agent import Agent, Task

agent = Agent()


def book(hotel: str) -> str:
    """Book a hotel."""
    return httpx.post(f"{os.environ['SHOP_URL']}/bookings", json={"hotel": hotel}, timeout=60).text


brain = Brain(name="Travel", model="gpt-6-luna", tools=[function_tool(book, needs_approval=True)])


@agent.task
async def trip(task: Task) -> str:
    refusal, result = approver(task), await Runner.run(brain, task.text)
    while result.interruptions:
        state = result.to_state()
        for call in result.interruptions:
            why = refusal(f"{call.name} {call.arguments}")
            state.reject(call, rejection_message=why) if why else state.approve(call)
        result = await Runner.run(brain, state)
    return result.final_output
