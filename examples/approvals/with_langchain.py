"""LangChain's HumanInTheLoopMiddleware, which by default has one interrupt for all the calls of a reply.

It needs asking.py and OPENAI_API_KEY. `book` stands for your own tool, and posts to SHOP_URL.
"""

import os

import httpx
from asking import approver
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from finch_agent import Agent, Task

agent = Agent()


def book(hotel: str) -> str:
    """Book a hotel."""
    return httpx.post(f"{os.environ['SHOP_URL']}/bookings", json={"hotel": hotel}, timeout=60).text


middleware = [HumanInTheLoopMiddleware({"book": True})]
THREAD = {"configurable": {"thread_id": "order"}}


@agent.task
def trip(task: Task) -> str:
    # Made here, to start empty. A checkpointer that outlives the run would make a replay diverge.
    brain = create_agent("openai:gpt-6-luna", [book], middleware=middleware, checkpointer=InMemorySaver())
    refusal, result = approver(task), brain.invoke({"messages": [task.text]}, THREAD)
    while pending := result.get("__interrupt__"):
        whys = [refusal(f"{call['name']} {call['args']}") for call in pending[0].value["action_requests"]]
        decisions = [{"type": "reject", "message": why} if why else {"type": "approve"} for why in whys]
        result = brain.invoke(Command(resume={"decisions": decisions}), THREAD)
    return result["messages"][-1].text
