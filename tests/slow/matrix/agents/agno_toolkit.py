import os

from agno.agent import Agent as Brain
from agno.models.openai import OpenAIChat
from agno.tools.api import CustomApiTools

from finch_agent import Agent, ask_buyer

agent = Agent()
toolkit = CustomApiTools(base_url=os.environ["SHOP_URL"], api_key="dummy-key-0123456789")
brain = Brain(model=OpenAIChat(id="gpt-4o"), tools=[toolkit, ask_buyer])


@agent.task
def buy(task):
    return brain.run(task.text).content
