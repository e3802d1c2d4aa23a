"""Each MCP request of a trial: sent, answered from the export, or stopped."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from types import ModuleType
from typing import Any

from finch_agent.adapters.mcp import hook, transports, wire
from finch_agent.adapters.mcp.calls import READS, UNSAVED
from finch_agent.adapters.mcp.sessions import NAMELESS
from finch_agent.durable import identity
from finch_agent.durable.branches import out_of_sight
from finch_agent.durable.run import Run
from finch_agent.protocol.documents import Document
from finch_agent.redaction import redacted
from finch_devkit.trial.child.guard import Guard
from finch_devkit.trial.child.recorded import Recorded, mcp_place
from finch_devkit.trial.news import How, News

Send = Callable[[], Awaitable[Any]]


@dataclass
class Server:
    """What one session has learned."""

    name: str = NAMELESS
    hints: dict[str, Document] = field(default_factory=dict)
    has_listed: bool = False
    owed: list[Send] = field(default_factory=list)  # for its memory, before it is sent anything new

    def learn(self, method: str, result: Any) -> None:
        if method == "initialize":
            self.name = wire.plain(result).get("serverInfo", {}).get("name", NAMELESS)
        elif method == "tools/list":
            self.hints |= {
                each["name"]: each.get("annotations") or {} for each in wire.plain(result)["tools"]
            }


class Mcp:
    def __init__(self, guard: Guard, recorded: Recorded, redact: Callable[[str], str]) -> None:
        self._guard, self._recorded, self._redact = guard, recorded, redact

    def install(self) -> None:
        engines = hook.hook

        def beneath(module: ModuleType) -> None:
            send = module.ClientSession.send_request

            @wraps(send)
            async def send_request(
                client: Any, request: Any, result_type: Any, *more: Any, **named: Any
            ) -> Any:
                live = partial(send, client, request, result_type, *more, **named)
                return await self._answer(client, wire.Request.read(request), result_type, live)

            module.ClientSession.send_request = send_request
            engines(module)

        hook.hook = beneath

    async def _answer(self, client: Any, request: wire.Request, result_type: Any, send: Send) -> Any:
        server: Server = vars(client).setdefault("finch_trial", Server())
        # A list is today's, since its words are part of the prompt. A tool in this process is seen into.
        if (
            UNSAVED.fullmatch(request.method)
            or request.method.endswith("/list")
            or transports.is_in_process(client)
        ):
            server.learn(request.method, result := await send())
            return result
        if request.tool and request.tool not in server.hints and not server.has_listed:
            with suppress(Exception), out_of_sight():
                await client.list_tools()
            server.has_listed = True
        own = str(info.name if (info := getattr(client, "server_info", None)) else server.name)
        name = f"{own}.{request.tool}" if request.tool else f"{own} {request.method}"
        guard, place = self._guard, mcp_place(name, redacted(request.stored, self._redact))
        # The seller has said that these buy, send and write nothing.
        rebuilds = request.tool in Run.current().watch.options.mcp_rebuild.get(own, ())
        if server.hints.get(request.tool, {}).get("readOnlyHint") or READS.fullmatch(request.method):
            saved = self._recorded.take(place)
            guard.read(saved.row.key if saved else None)
        else:
            arguments = identity.shown(request.stored.get("arguments") or {})
            same = self._recorded.take(place)
            if saved := same or self._recorded.take(("mcp", name)):
                how = How.SAME if same else How.CHANGED
                guard.tell(News.EFFECT, name=name, how=how, arguments=arguments, key=saved.row.key)
                server.owed += [send] * rebuilds
            else:
                what = f"make the MCP call {name}, which has no recorded result and is not marked read-only"
                guard.let_through(
                    rebuilds or guard.allows(name, request.tool, own), name, what, name, arguments
                )
        if saved is None:
            while server.owed:
                await server.owed.pop(0)()
            return await send()
        if (reply := wire.load(saved.value(), result_type)).error:
            raise reply.error
        return reply.result
