from shop_tools import pay, quote, reserve
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

from finch_agent import Agent, ask_buyer

agent = Agent()
model, tools = OpenAIModel("gpt-4o"), [*map(tool, (quote, reserve, ask_buyer, pay))]


@agent.task(offer="tools")
def buy(task):
    return str(ToolCallingAgent(tools, model).run(task.text))


@agent.task(offer="code")
def buy_in_code(task):
    return str(CodeAgent(tools, model).run(task.text))
