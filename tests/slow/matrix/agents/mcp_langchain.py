from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_openai import ChatOpenAI
from servers import REMOTE_SHOP, SHOP

from finch_agent import Agent, ask_buyer

agent = Agent(mcp_rebuild={"shop": []})
model = ChatOpenAI(model="gpt-4o")


async def buy(task, server):
    async with MCPAdapter(server) as adapter:
        brain = create_agent(model, [*await adapter.list_tools(), ask_buyer])
        return (await brain.ainvoke({"messages": [task.text]}))["messages"][-1].text


@agent.task(offer="stdio")
async def over_stdio(task):
    return await buy(task, StdioTransport(**SHOP))


@agent.task(offer="http")
async def over_http(task):
    return await buy(task, REMOTE_SHOP)
