"""LangGraph's `interrupt()`, in a tool or a node of your own.

It needs asking.py and OPENAI_API_KEY. `book` stands for your own tool, and posts to SHOP_URL.
"""

import os

import httpx
from asking import approver
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from finch_agent import Agent, Task

agent = Agent()


def book(hotel: str) -> str:
    """Book a hotel."""
    return httpx.post(f"{os.environ['SHOP_URL']}/bookings", json={"hotel": hotel}, timeout=60).text


THREAD = {"configurable": {"thread_id": "order"}}


def book_if_approved(hotel: str) -> str:
    """Book a hotel."""
    # LangGraph runs this again from the top when it resumes, so what must happen once goes below.
    decision = interrupt(f"a room at {hotel}")
    return decision["refusal"] or book(hotel)


@agent.task
def trip(task: Task) -> str:
    # Made here, to start empty. A checkpointer that outlives the run would make a replay diverge.
    graph = create_agent("openai:gpt-6-luna", [book_if_approved], checkpointer=InMemorySaver())
    refusal, result = approver(task), graph.invoke({"messages": [task.text]}, THREAD)
    while pending := result.get("__interrupt__"):
        # Parallel interrupts come in any order, and a replay must give each question the same number.
        in_order = sorted(pending, key=lambda each: each.value)
        answers = {each.id: {"refusal": refusal(each.value)} for each in in_order}
        result = graph.invoke(Command(resume=answers), THREAD)
    return result["messages"][-1].text
