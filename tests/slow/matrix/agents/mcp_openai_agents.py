from agents import Agent as Brain
from agents import Runner, function_tool
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from servers import BASKET, REMOTE_SHOP, SHOP

from finch_agent import Agent, ask_buyer

agent = Agent(mcp_rebuild={"shop": [], "basket": ["add"]})
PATIENT = {"client_session_timeout_seconds": 120}


async def buy(task, server):
    async with server:
        brain = Brain(name="Buyer", model="gpt-4o", mcp_servers=[server], tools=[function_tool(ask_buyer)])
        return (await Runner.run(brain, task.text)).final_output


@agent.task(offer="stdio")
async def over_stdio(task):
    return await buy(task, MCPServerStdio(SHOP, **PATIENT))


@agent.task(offer="http")
async def over_http(task):
    return await buy(task, MCPServerStreamableHttp({"url": REMOTE_SHOP, "timeout": 120}, **PATIENT))


@agent.task(offer="basket")
async def with_a_basket(task):
    return await buy(task, MCPServerStdio(BASKET, **PATIENT))
