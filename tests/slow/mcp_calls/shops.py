"""Sessions with the two servers in either version of `mcp`, and an order that waits in place or is killed."""

import asyncio
import json
import os
import sys
import uuid
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import mcp
from mcp.client import streamable_http
from mcp.client.sse import sse_client

from finch_agent.durable.outcomes import Overtaken, Pause
from finch_agent.durable.row import Kind, Row
from finch_agent.protocol import replies
from finch_agent.protocol.documents import encode
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.execute import run_task
from finch_devkit.testing import orders
from finch_devkit.testing.memory import Memory

HERE = Path(__file__).parent
IS_FIRST = not hasattr(mcp, "Client")
McpError = mcp.McpError if IS_FIRST else mcp.MCPError
http_client = (
    getattr(streamable_http, "streamable_http_client", None) or streamable_http.streamablehttp_client
)


def seconds(number):
    return timedelta(seconds=number) if IS_FIRST else number


async def call(session, tool, **arguments):
    return (await session.call_tool(tool, arguments)).content[0].text


class Shop:
    """`kind` is plain, stdio, http or sse. With version 2, `new stdio` and `new http` speak its protocol."""

    def __init__(self, log, url=None):
        self.log, self.url, self._timers = log, url, []
        log.write_text("")

    @property
    def heard(self):
        return self.log.read_text().splitlines()

    def tell(self, line):
        with self.log.open("a") as file:
            file.write(f"{line}\n")

    def tell_soon(self, line):
        self._timers.append(asyncio.get_running_loop().call_later(0.2, self.tell, line))

    def close(self):
        """The loop and the log outlast a test, so a replay's timer would write in a later test's log."""
        for each in self._timers:
            each.cancel()

    def program(self, kind="plain", *words):
        script = ["-S", "-E", HERE / "plain_server.py"] if kind == "plain" else [HERE / "sdk_server.py"]
        arguments = list(map(str, [*script, self.log, *words]))
        return {"command": sys.executable, "args": arguments, "env": {"PYTHONPATH": os.environ["PYTHONPATH"]}}

    @asynccontextmanager
    async def session(self, kind="plain", *words, **options):
        if kind.endswith(("http", "sse")):
            transport = sse_client(f"{self.url}/sse") if kind == "sse" else http_client(f"{self.url}/mcp")
        else:
            transport = mcp.stdio_client(
                mcp.StdioServerParameters(**self.program(kind, *words)), sys.__stderr__
            )
        async with transport as streams, mcp.ClientSession(*streams[:2], **options) as session:
            await (session.discover() if kind.startswith("new") else session.initialize())
            yield session


class Order(Memory):
    """Questions wait in place. `buyer` is given the words, and returns an answer or None for not yet."""

    def __init__(self, agent, buyer=lambda _: None):
        super().__init__()
        self.agent, self.buyer, self.wait_seconds, self.is_dead = agent, buyer, 600, False
        self.on_save, self.asked = lambda _: None, []
        order = Mode.TASK, orders.content(("Shop",), self), {}, self.time, str(uuid.uuid4())
        self._dispatch = partial(orders.dispatch, *order)

    def run(self):
        self.is_dead = False
        return run_task(self.agent, self._dispatch(), self)

    def kill(self, *_):
        """Nothing more is stored, and the handler is unwound as it is when a newer run has taken over."""
        self.is_dead = True
        raise Pause(Overtaken())

    def pace(self, seconds):
        self.time += seconds / 1000  # the servers keep real time
        return seconds / 25

    def save(self, row, fenced=False, progress=False):
        if self.is_dead:
            self.kill()
        self.on_save(row)
        super().save(row)

    def ask(self, asked):
        if (text := self.buyer(words := "".join(asked.questions.values()))) is None:
            return None
        self.asked.append(words)
        row = Row.read(asked.name, {"state": "done"})
        value, question = encode([{"type": "text", "text": text}]), encode(replies.asking(asked.questions))
        self.save(row._replace(value=value, question=question))
        return self.journal[row.key]

    def calls(self):
        return [row for row in self.journal.values() if row.kind in (Kind.MCP, Kind.HTTP)]


def text_of(outcome):
    if isinstance(getattr(outcome, "cause", None), BaseException):
        raise outcome.cause
    assert hasattr(outcome, "parts"), outcome
    return outcome.parts[0].get("text") or json.dumps(outcome.parts[0]["json"])
