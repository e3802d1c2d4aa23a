"""What a handler calls outside: a shop over HTTP, and MCP servers behind the `mcp` package's own client."""

import asyncio
import json
import math
import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager

import anyio
import httpx
from mcp import ClientSession, types
from mcp.shared.message import SessionMessage

from tests.engine.programs import edited

SHOP_URL = "http://shop.test/goods"
HINTS = {
    "read": {"readOnlyHint": True},
    "contents": {"readOnlyHint": True},
    "keyed": {"idempotentHint": True},
}
REBUILT = ["append", "ensure"]
TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": HINTS.get(name, {})}
    for name in ("pay", *HINTS, *REBUILT)
]


async def shop(process, awaits, request):
    """The first call with the words "b" is refused if it is a read, and loses its reply if it has a key."""
    label = (request.url.params or json.loads(request.content))["label"]
    key = request.headers.get("idempotency-key")
    is_spoilt = label.endswith("(b)") and process.happens(label, 1)
    if is_spoilt and request.method == "GET":
        return httpx.Response(503)
    result = process.serve(label, request.method == "POST", key, is_heard=not (is_spoilt and key))
    await process.linger(awaits)
    if is_spoilt and key:
        raise httpx.ReadError("The connection was lost.")
    return httpx.Response(200, text=result)


class Server:
    """As one on stdio does, it begins each session with an empty basket. It is the client's write stream."""

    def __init__(self, process, name, replies):
        self._process, self._name, self._replies, self._basket = process, name, replies, defaultdict(str)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self._replies.close()

    async def send(self, sent):
        if isinstance(request := sent.message, types.JSONRPCRequest):
            result = await self._answer(request.method, request.params)
            reply = types.JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result)
            self._replies.send_nowait(SessionMessage(reply))

    async def _answer(self, method, params):
        if method == "initialize":
            info = {"name": self._name, "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {}, "serverInfo": info}
        if method == "tools/list":
            return {"tools": TOOLS}
        text = self._use(params["name"], **params["arguments"])
        await self._process.linger(True)
        return {"content": [{"type": "text", "text": text}]}

    def _use(self, tool, label="", key=None, name="", line=""):
        if tool == "contents":
            return json.dumps(self._basket, sort_keys=True)
        if tool in REBUILT:
            self._process.tell(f"the basket is sent {line}")
            self._basket[name] = edited(self._basket[name], tool, line)
            return self._basket[name]
        return self._process.serve(label, tool != "read", key)


@asynccontextmanager
async def session(process, name):
    replies, heard = anyio.create_memory_object_stream(math.inf)
    async with ClientSession(heard, Server(process, name, replies)) as client:
        await client.initialize()
        yield client


@contextmanager
def session_in_a_thread(process, name):
    """As the frameworks that are sync keep one. Gives it with its loop."""
    opened, closed = Future(), Future()

    async def hold():
        async with session(process, name) as client:
            opened.set_result((client, asyncio.get_running_loop()))
            await asyncio.wrap_future(closed)

    def run():
        try:
            asyncio.run(hold())
        except BaseException as error:
            if not opened.done():
                opened.set_exception(error)

    (thread := threading.Thread(target=run)).start()
    try:
        yield opened.result()
    finally:
        closed.set_result(None)
        thread.join()


async def use(client, tool, arguments):
    return (await client.call_tool(tool, arguments)).content[0].text
