"""An MCP server on stdio that keeps a basket in its memory."""

import httpx
from mcp.server.mcpserver import MCPServer
from shop_tools import SHOP, reserve

server, basket = MCPServer("basket", log_level="WARNING"), []
server.add_tool(reserve)


@server.tool()
def add(item: str) -> str:
    """Put an item in the basket."""
    basket.append(item)
    return f"Added {item}"


@server.tool()
def check_out(reservation: str) -> str:
    """Pay for all that is in the basket."""
    return httpx.post(f"{SHOP}/receipt", json={"reservation": reservation, "items": basket}, timeout=120).text


server.run()
