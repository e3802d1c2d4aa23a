"""A cook in LangGraph, which asks about the guests, plans a meal and delivers a shopping list.

Set OPENAI_API_KEY, and MODEL for another model: in agent/.env on your machine, and with
`finch-agent secrets add` on AWS.
"""

import os

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

from finch_agent import Agent, Task, ask_buyer, current_task

if not os.environ.get("OPENAI_API_KEY"):
    raise RuntimeError("Put OPENAI_API_KEY=... in agent/.env. On AWS, use `finch-agent secrets add`.")


@tool
def send_shopping_list(items: list[str]) -> str:
    """Give the buyer the whole shopping list, with amounts. Call this once."""
    task = current_task()
    if not task.outputs.allows("text/markdown"):
        return "Files cannot be sent, so put the list in your reply."
    task.attach("shopping.md", "".join(f"- [ ] {item}\n" for item in items))
    return "Sent."


# No checkpointer and no interrupt(): a replay finds the graph's place, and ask_buyer reaches the buyer.
graph = create_agent(
    ChatOpenAI(model=os.environ.get("MODEL", "gpt-6-luna"), use_responses_api=True),
    tools=[send_shopping_list, ask_buyer],
    system_prompt="Plan a meal. Ask about allergies, send a shopping list, and reply with the menu.",
)
agent = Agent()


@agent.task(budget=0.25)
def menu(task: Task) -> str:
    state = graph.invoke({"messages": [{"role": "user", "content": task.text}]})
    return str(state["messages"][-1].text)
