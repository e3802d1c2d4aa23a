"""The shop as an MCP server: on stdio, or over HTTP on a listening socket that it inherits."""

import socket
import sys

import shop_tools
import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("remote-shop" if sys.argv[1:] else "shop", log_level="WARNING")
for each in (shop_tools.quote, shop_tools.reserve, shop_tools.pay):
    server.add_tool(each)

if sys.argv[1:]:
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
