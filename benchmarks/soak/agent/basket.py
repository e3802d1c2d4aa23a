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

    def visit(context: Context[Any, Any], task: str, *arguments: str) -> list[str]:
        """Notes all that the request carries, and gives its session's basket."""
        request = context.request_context.request
        note(task, "carried", "basket", *arguments, str(request and request.headers))
        return baskets[request.headers["mcp-session-id"] if request else ""]

    def note(task: str, *words: str) -> None:
        with (diaries / task).open("a") as diary:
            diary.write(" ".join(words) + "\n")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def look(task: str, memory: str, name: str, context: Context[Any, Any]) -> str:
        visit(context, task, memory, name)
        note(task, "ran", name, token := os.urandom(8).hex())
        return token

    @server.tool()
    def add(task: str, memory: str, item: str, context: Context[Any, Any]) -> str:
        visit(context, task, memory, item).append(item)
        return item

    @server.tool()
    def buy(task: str, memory: str, name: str, context: Context[Any, Any]) -> str:
        items = visit(context, task, memory, name)
        note(task, "ran", name, token := os.urandom(8).hex())
        note(task, "paid", name, "+".join(items) or "nothing")
        return token

    return server


if __name__ == "__main__":
    make(Path(sys.argv[1])).run()
