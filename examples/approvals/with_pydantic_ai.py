"""pydantic-ai, with a tool that has `requires_approval`.

It needs asking.py and OPENAI_API_KEY. `book` stands for your own tool, and posts to SHOP_URL.
"""

import os

import httpx
from asking import approver
from pydantic_ai import Agent as Brain
from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool, ToolDenied

from finch_agent import Agent, Task

agent = Agent()


def book(hotel: str) -> str:
    """Book a hotel."""
    return httpx.post(f"{os.environ['SHOP_URL']}/bookings", json={"hotel": hotel}, timeout=60).text


tools = [Tool(book, requires_approval=True)]
brain = Brain("openai:gpt-6-luna", tools=tools, output_type=[str, DeferredToolRequests])


@agent.task
async def trip(task: Task) -> str:
    refusal, result = approver(task), await brain.run(task.text)
    while isinstance(result.output, DeferredToolRequests):
        answers = DeferredToolResults()
        for call in result.output.approvals:
            why = refusal(f"{call.tool_name} {call.args_as_json_str()}")
            answers.approvals[call.tool_call_id] = ToolDenied(why) if why else True
        result = await brain.run(message_history=result.all_messages(), deferred_tool_results=answers)
    return result.output
