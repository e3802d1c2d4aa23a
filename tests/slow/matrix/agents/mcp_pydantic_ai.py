from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent as Brain
from pydantic_ai.mcp import MCPToolset
from servers import REMOTE_SHOP, SHOP

from finch_agent import Agent, ask_buyer

agent = Agent(mcp_rebuild={"shop": []})


def brain(server):
    return Brain("openai-chat:gpt-4o", tools=[ask_buyer], toolsets=[MCPToolset(server, init_timeout=120)])


local, remote = brain(StdioTransport(**SHOP)), brain(REMOTE_SHOP)


@agent.task(offer="stdio")
async def over_stdio(task):
    return (await local.run(task.text)).output


@agent.task(offer="http")
async def over_http(task):
    return (await remote.run(task.text)).output
