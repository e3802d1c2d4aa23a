from agno.agent import Agent as Brain
from agno.models.openai import OpenAIChat
from shop_tools import pay, quote, reserve

from finch_agent import Agent, ask_buyer

agent = Agent()
brain = Brain(
    model=OpenAIChat(id="gpt-4o"), tools=[quote, reserve, ask_buyer, pay], add_datetime_to_context=True
)


@agent.task
async def buy(task):
    return (await brain.arun(task.text)).content
