from agents import Agent as Brain
from agents import Runner, function_tool
from agents.mcp import MCPServerStdio
from servers import BASKET

from finch_agent import Agent, ask_buyer, saved

agent = Agent(mcp_rebuild={"basket": ["add"]})


@agent.task
async def buy(task):
    async def call(tool, **arguments):
        return (await server.call_tool(tool, arguments)).content[0].text

    @saved
    async def add(item: str) -> str:
        """Put an item in the basket."""
        return await call("add", item=item)

    @saved(once=True)
    async def reserve(item: str) -> str:
        """Reserve an item."""
        return await call("reserve", item=item)

    @saved(once=True)
    async def check_out(reservation: str) -> str:
        """Pay for all that is in the basket."""
        return await call("check_out", reservation=reservation)

    tools = [*map(function_tool, (add, reserve, ask_buyer, check_out))]
    async with MCPServerStdio(BASKET, client_session_timeout_seconds=120) as server:
        return (await Runner.run(Brain(name="Buyer", model="gpt-4o", tools=tools), task.text)).final_output
