"""Requests to MCP servers, through the client session of the `mcp` package, in versions 1 and 2."""
