"""A travel agent in the OpenAI Agents SDK, which asks the buyer before it books, and books only once.

Set OPENAI_API_KEY, and MODEL for another model: in agent/.env on your machine, and with
`finch-agent secrets add` on AWS.
"""

import os
from datetime import UTC, datetime

from agents import Agent as Brain
from agents import Runner, function_tool

from finch_agent import Agent, Task, ask_buyer, saved

if not os.environ.get("OPENAI_API_KEY"):
    raise RuntimeError("Put OPENAI_API_KEY=... in agent/.env. On AWS, use `finch-agent secrets add`.")

HOTELS = {"Harbour Inn": 90, "Grand Central": 210}  # stands in for your booking service


@function_tool
def find_hotels(city: str) -> dict[str, int]:
    """List a city's hotels, with the price of a night in euros."""
    return HOTELS


# A booking by HTTP or MCP needs no decorator. This is for one that we cannot see, such as a database's.
@function_tool
@saved(once=True)
def book(hotel: str, nights: int) -> str:
    """Book a hotel that the buyer has agreed to."""
    if hotel not in HOTELS:
        raise ValueError(f"There is no {hotel}.")  # the model is told, and may try another
    return f"Booked {nights} nights at {hotel}, for {nights * HOTELS[hotel]} euros."


brain = Brain(
    name="Travel agent",
    model=os.environ.get("MODEL", "gpt-6-luna"),
    instructions="Find a hotel for the trip. Ask the buyer which one they want, and then book it.",
    tools=[find_hotels, book, function_tool(ask_buyer)],
)
agent = Agent()


@agent.task(budget=0.40)
async def trip(task: Task) -> str:
    result = await Runner.run(brain, f"Today is {datetime.now(UTC):%A %d %B %Y}.\n\n{task.text}")
    return result.final_output
