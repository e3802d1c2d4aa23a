"""A shop made with the `mcp` package, in either version. It has a basket for each session.

sdk_server.py LOG            on stdio
sdk_server.py LOG SOCKET     over HTTP, on that open socket. /mcp is streamable, and /sse the older kind
"""

import socket
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.types import ToolAnnotations
from pydantic import BaseModel

try:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as Server
except ImportError:
    from mcp.server.mcpserver import Context, Elicit, Resolve
    from mcp.server.mcpserver import MCPServer as Server

server, baskets = Server("shop", log_level="CRITICAL"), defaultdict(list)


class Confirmation(BaseModel):
    confirm: bool


def log(line):
    with Path(sys.argv[1]).open("a") as file:
        file.write(f"{line}\n")


def basket(context):
    request = context.request_context.request
    return baskets[
        request and (request.headers.get("mcp-session-id") or request.query_params.get("session_id"))
    ]


@server.tool()
def add(item: str, context: Context) -> str:
    """Put an item in the basket."""
    basket(context).append(item)
    log(f"add {item}")
    return "Added."


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def view(context: Context) -> str:
    """List the basket."""
    return " ".join(basket(context))


@server.tool()
def checkout(context: Context) -> str:
    """Pay for the basket."""
    log(f"pay {view(context)}")
    return f"Paid for {basket(context) and view(context)}"


if Server.__name__ == "FastMCP":

    @server.tool()
    async def buy(item: str, context: Context) -> str:
        """Buy an item, if the buyer agrees."""
        answer = await context.elicit(f"Buy {item}?", Confirmation)
        log(f"buy {item}" if answer.action == "accept" and answer.data.confirm else f"leave {item}")
        return "Done."

else:

    def confirmation(item: str) -> Elicit[Confirmation]:
        return Elicit(f"Buy {item}?", Confirmation)

    @server.tool()
    def buy(item: str, answer: Annotated[Confirmation, Resolve(confirmation)]) -> str:
        """Buy an item, if the buyer agrees."""
        log(f"buy {item}" if answer.confirm else f"leave {item}")
        return "Done."


def serve(number):
    streamable, older, ended = server.streamable_http_app(), server.sse_app(), set()

    async def app(scope, receive, send):
        session = dict(scope.get("headers", ())).get(b"mcp-session-id")
        if scope.get("path") == "/empty":  # the newer protocol has no sessions, so its clients share a basket
            baskets.pop(None, None)
            await send({"type": "http.response.start", "status": 204})
            return await send({"type": "http.response.body"})
        if scope.get("path") == "/forget":
            ended.update(each.encode() for each in baskets if each)
        if session in ended or scope.get("path") == "/forget":
            await send({"type": "http.response.start", "status": 404})
            return await send({"type": "http.response.body"})
        if scope.get("method") == "DELETE" and baskets.get(session.decode()):
            log("end " + " ".join(baskets.pop(session.decode())))
        is_older = scope.get("path", "").startswith(("/sse", "/messages"))
        return await (older if is_older else streamable)(scope, receive, send)

    config = uvicorn.Config(app, log_level="critical", interface="asgi3")
    uvicorn.Server(config).run([socket.socket(fileno=number)])


if __name__ == "__main__":
    serve(int(sys.argv[2])) if sys.argv[2:] else server.run()
