"""An MCP server on stdio. One of its tools calls a model."""

import json
import os
import sys
from urllib.request import urlopen

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("reserve", "pay", "look", "think")]
THOUGHT = json.dumps({"model": "small", "messages": []}).encode()

for message in map(json.loads, sys.stdin):
    given, reply = message.get("params", {}), {"jsonrpc": "2.0", "id": message.get("id")}
    if message["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "outside", "version": "1"}}
        reply["result"] = about | {"protocolVersion": given["protocolVersion"]}
    elif message["method"] == "tools/list":
        reply["result"] = {"tools": TOOLS}
    elif message["method"] == "tools/call":
        if given["name"] == "think":
            urlopen(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", THOUGHT).close()
        else:
            urlopen(f"{os.environ['SHOP_URL']}/{given['name']}", b"").close()
        reply["result"] = {"content": [{"type": "text", "text": "Done."}]}
    else:
        reply["error"] = {"code": -32601, "message": "No such method."}
    if "id" in message:
        print(json.dumps(reply), flush=True)
