from agents import Agent as Brain
from agents import Runner, function_tool
from shop_tools import pay, quote, reserve

from finch_agent import Agent, ask_buyer

agent = Agent()
brain = Brain(name="Buyer", model="gpt-4o", tools=[*map(function_tool, (quote, reserve, ask_buyer, pay))])


@agent.task
async def buy(task):
    return (await Runner.run(brain, task.text)).final_output
