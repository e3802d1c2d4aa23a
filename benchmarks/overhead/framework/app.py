"""brain.py, sold with this template."""

from typing import Any

from brain import think

from finch_agent import Agent, Task, Turn

agent = Agent()


@agent.conversation(budget=1)
async def chat(turn: Turn) -> Any:
    return await think(turn.text)


@agent.task
async def work(task: Task) -> Any:
    summary = await think(task.text)
    if task.parameters.get("ask"):
        return await think(task.ask("more", "Anything else?").text)
    return summary
