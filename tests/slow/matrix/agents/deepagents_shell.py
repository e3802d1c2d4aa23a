from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_anthropic import ChatAnthropic
from shop_tools import pay, reserve

from finch_agent import Agent, ask_buyer

agent = Agent()
model = ChatAnthropic(model="claude-sonnet-4-6", max_tokens=1000)


@agent.task
def buy(task):
    brain = create_deep_agent(model, [reserve, ask_buyer, pay], backend=LocalShellBackend(task.tmp))
    return brain.invoke({"messages": [task.text]})["messages"][-1].text
