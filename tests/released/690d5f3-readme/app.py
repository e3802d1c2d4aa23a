from agents import Agent as Brain
from agents import Runner, function_tool

from finch_agent import Agent, ask_buyer, saved


@saved(once=True)
def book(hotel: str) -> str:
    return f"Booked {hotel}."


brain = Brain(name="Travel", model="gpt-6-luna", tools=[function_tool(book), function_tool(ask_buyer)])
agent = Agent()


@agent.task(autosave=True, budget=0.40)  # US dollars for one order
async def trip(task):
    return (await Runner.run(brain, task.text)).final_output
