"""The client sessions of one run, and what is known of each one's server."""

import asyncio
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from finch_agent.adapters.mcp import transports, wire
from finch_agent.adapters.mcp.memory import Earlier, Memory
from finch_agent.adapters.mcp.sending import Line
from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import here
from finch_agent.durable.identity import digest
from finch_agent.durable.row import Kind
from finch_agent.durable.stopping import GLANCE_SECONDS
from finch_agent.protocol.documents import Document

NAMELESS = "mcp"


class Sessions:
    def __init__(self, watch: Watch) -> None:
        self.watch, self.earlier = watch, Earlier(watch.run)
        self.hints: defaultdict[str, dict[str, Document]] = defaultdict(dict)  # by address and tool
        self.opened = Counter[str]()
        self.asked = Counter[str]()  # the questions of servers whose calls are not saved
        self._all: dict[int, Session] = {}

    def of(self, client: Any, send: Callable[..., Any]) -> "Session":
        if id(client) not in self._all:
            self._all[id(client)] = Session(self, client, send)
        return self._all[id(client)]

    def get(self, client: Any) -> "Session | None":
        return self._all.get(id(client))


class Session:
    def __init__(self, sessions: Sessions, client: Any, send: Callable[..., Any]) -> None:
        self.sessions, self.client, self.watch, self.run = (
            sessions,
            client,
            sessions.watch,
            sessions.watch.run,
        )
        self.transport = transports.find(self.watch, client)
        self.line = Line(client, partial(send, client))
        self.has_listed = False
        place = digest([self.transport.address, here().within, here().name])
        sessions.opened[place] += 1
        self._number, self._step = f"{place}.{sessions.opened[place]}", here().step
        sessions.earlier.live.add(self._number)

    @property
    def name(self) -> str:
        """The server's own."""
        info = getattr(self.client, "server_info", None)
        return str(info.name if info else self.line.greeting.get("serverInfo", {}).get("name", NAMELESS))

    @cached_property
    def address(self) -> str:
        """It tells apart two servers of one name."""
        return digest([self.name, self.transport.address])

    @cached_property
    def memory(self) -> Memory:
        earlier = self.sessions.earlier
        return Memory(self.watch, earlier, self.line, self.transport, self.name, self.address, self._number)

    @property
    def hints(self) -> dict[str, Document]:
        return self.sessions.hints[self.address]

    def learn(self, listing: Any) -> None:
        self.has_listed = True
        for tool in wire.plain(listing).get("tools", ()):
            self.hints[tool["name"]] = tool.get("annotations") or {}

    async def close(self) -> None:
        """A pause in one branch unwinds them all, but the calls that have begun must finish and be saved."""
        anyio = sys.modules["anyio"]
        try:
            if anyio.current_effective_deadline() > -math.inf:  # or no reply can come any more
                while self._is_awaited():
                    await asyncio.sleep(GLANCE_SECONDS)
        finally:
            self.line.close()
        if self.transport.saved:
            self.memory.close(with_its_step=bool(self._step and self._step.working))

    def _is_awaited(self) -> bool:
        awaited, loops = self.run.awaited, (None, asyncio.get_running_loop())
        steps = [each for each in awaited if each.row.kind in (Kind.STEP, Kind.TOOL) and each.loop in loops]
        if steps and not here().step:  # one of them may have yet to use this session
            return True
        return any(each in awaited for sending in self.line.out for each in sending.place.tries())
