"""An MCP server that keeps a basket. As a program it is on stdio, and logs the name of each tool called."""

import json
import sys
from pathlib import Path

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("add", "pay", "view")]
TOOLS[-1]["annotations"] = {"readOnlyHint": True}


def answer(name, message, basket):
    params = message.get("params", {})
    if message["method"] == "initialize":
        result = params | {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}}
    elif message["method"] == "tools/call":
        basket += params["arguments"].values()
        text = " ".join(basket) or "The basket is empty."
        result = {"content": [{"type": "text", "text": text}], "isError": not basket}
    else:
        result = {"tools": TOOLS} if message["method"] == "tools/list" else {}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


if __name__ == "__main__":
    basket = []
    for message in filter(lambda each: "id" in each, map(json.loads, sys.stdin)):
        with Path(sys.argv[1]).open("a") as log:
            log.write(f"{message['params']['name']} " if message["method"] == "tools/call" else "")
        print(json.dumps(answer("basket", message, basket)), flush=True)
