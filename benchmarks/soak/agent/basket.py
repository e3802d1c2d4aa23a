"""An MCP server with a basket for each session. It notes in a task's diary what it is asked and paid for.

The soak serves one over HTTP. Run as `basket.py DIARIES`, it is the agent's own, on stdio.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations


def make(diaries: Path) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("basket", log_level="CRITICAL")
    baskets = defaultdict[str, list[str]](list)

    def basket(context: Context[Any, Any]) -> list[str]:
        request = context.request_context.request
        return baskets[request.headers["mcp-session-id"] if request else ""]

    def note(task: str, *words: str) -> None:
        with (diaries / task).open("a") as diary:
            diary.write(" ".join(words) + "\n")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def look(task: str, name: str) -> str:
        note(task, "ran", name, token := os.urandom(8).hex())
        return token

    @server.tool()
    def add(item: str, context: Context[Any, Any]) -> str:
        basket(context).append(item)
        return item

    @server.tool()
    def buy(task: str, name: str, context: Context[Any, Any]) -> str:
        note(task, "ran", name, token := os.urandom(8).hex())
        note(task, "paid", name, "+".join(basket(context)) or "nothing")
        return token

    return server


if __name__ == "__main__":
    make(Path(sys.argv[1])).run()
