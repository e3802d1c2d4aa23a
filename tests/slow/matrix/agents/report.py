from pathlib import Path

from pydantic_ai import Agent as Brain
from shop_tools import pay, reserve

from finch_agent import Agent, ask_buyer, saved

agent = Agent()


@saved
def write(chapter: str) -> str:
    """Add a chapter to the report."""
    with Path("report.md").open("a") as report:
        report.write(f"# {chapter}\n")
    return f"Wrote {chapter}"


brain = Brain("openai-chat:gpt-4o", tools=[write, reserve, ask_buyer, pay])


@agent.task
async def buy(task):
    result = await brain.run(task.text)
    return f"{result.output}\n{Path('report.md').read_text()}"
