"""An MCP server on stdio, which stands in for a real shop's. It knows nothing of Finch."""

import secrets
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel

PRICES = {"apple": 2, "pear": 3, "fig": 5}

server, basket = MCPServer("shop", log_level="WARNING"), []


class Approval(BaseModel):
    approved: bool


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def prices() -> dict[str, int]:
    """List what is for sale, with each price in euros."""
    return PRICES


@server.tool()
def add(item: str) -> str:
    """Put one item in the basket."""
    if item not in PRICES:
        return f"There is no {item}."
    basket.append(item)
    return f"The basket has: {', '.join(basket)}."


def approval() -> Elicit[Approval]:
    return Elicit(f"Pay {sum(PRICES[each] for each in basket)} euros for {' and '.join(basket)}?", Approval)


@server.tool()
def check_out(answer: Annotated[Approval, Resolve(approval)]) -> str:
    """Pay for the basket. The buyer is asked to approve."""
    if not answer.approved:
        return "The buyer did not approve."
    return f"Paid for {' and '.join(basket)}. The receipt is {secrets.token_hex(4)}."


if __name__ == "__main__":
    server.run()
