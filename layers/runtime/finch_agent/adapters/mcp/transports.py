"""What is at the other end of a session, and how a session over HTTP is kept for a replay.

A session is given only a pair of streams. Each of the package's transports is a generator that stays
suspended while they are in use, so the one that holds the session's stream says which transport it is.
"""

import asyncio
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any

from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import out_of_sight

STREAMABLE = "mcp.client.streamable_http"
SESSION_HEADER = "mcp-session-id"
ENDING_SECONDS = 5


@dataclass
class Http:
    """The streamable transport. Its server may keep a basket under the ID that it gave the session."""

    transport: Any
    client: Any
    listen: Callable[[], None]  # opens the stream on which the server asks its own questions
    spare: set[str] = field(default_factory=set)  # the IDs of other sessions, which end with this one
    keeps: Callable[[], set[str]] = set  # and of those that a replay will need

    @property
    def id(self) -> str:
        return self.transport.session_id or ""

    async def rejoin(self, earlier: str, session: Any, version: str) -> bool:
        """False if the server has forgotten that session."""
        # A session's request IDs must not repeat, and this client has begun again from 0.
        number = 2**20 + secrets.randbelow(2**30)
        headers = {"accept": "application/json, text/event-stream", "mcp-protocol-version": version}
        ping = {"jsonrpc": "2.0", "id": number, "method": "ping"}
        with out_of_sight():
            reply = await self.client.post(
                self.transport.url,
                json=ping,
                headers=headers | {SESSION_HEADER: earlier},
                follow_redirects=True,
            )
        if reply.status_code in (408, 429) or reply.status_code >= 500:
            raise ConnectionError(f"HTTP {reply.status_code}")
        if not reply.is_success:
            return False
        if hasattr(session, "_dispatcher"):
            session._dispatcher._next_id = number
        else:
            session._request_id = number + 1
        self.spare.add(self.id)
        self.transport.session_id = earlier
        self.listen()
        return True

    async def end_spares(self) -> None:
        for each in self.spare - self.keeps() - {self.id, ""}:
            with suppress(Exception), out_of_sight():
                await self.client.delete(
                    self.transport.url,
                    headers={SESSION_HEADER: each},
                    follow_redirects=True,
                    timeout=ENDING_SECONDS,
                )


@dataclass(frozen=True)
class Transport:
    """As it stands, one that is not known."""

    address: tuple[str, ...] = ()  # the same in every run. It may hold a secret
    saved: bool = True
    forgets: bool = True  # a replay finds its server new
    local: bool = True  # its server may write in the working folder
    http: Http | None = None


def is_in_process(session: Any) -> bool:
    is_direct = type(getattr(session, "_dispatcher", None)).__name__ == "DirectDispatcher"
    return is_direct or _holder(session)[0] == "mcp.shared.memory"


def find(watch: Watch, session: Any) -> Transport:
    if is_in_process(session):
        return Transport(saved=False)
    module, names = _holder(session)
    if module == "mcp.client.stdio" and (server := names.get("server")):
        return Transport(tuple(_portable(watch, each) for each in (server.command, *server.args)))
    if "url" not in names:
        return Transport()
    from finch_agent.adapters.servers import is_the_orders

    url = Request("POST", str(names["url"]), {})
    if any(each.covers(url.host, url.port, url.path) for each in watch.options.unsaved):
        return Transport(saved=False)
    if is_the_orders(watch, url.host, url.port):  # its port may be another in the next run
        return Transport((url.path,))
    if module != STREAMABLE or not {"transport", "client", "start_get_stream"} <= set(names):
        return Transport((url.digest,), local=False)  # a session over SSE ends with its connection
    http = vars(names["transport"])["finch"] = Http(
        names["transport"], names["client"], names["start_get_stream"]
    )
    return Transport((url.digest,), forgets=False, local=False, http=http)


def fault() -> str:
    transport = getattr(sys.modules.get(STREAMABLE), "StreamableHTTPTransport", None)
    return "" if hasattr(transport, "terminate_session") else "its HTTP transport has changed"


def hook() -> None:
    transport = sys.modules[STREAMABLE].StreamableHTTPTransport
    terminate = transport.terminate_session

    @wraps(terminate)
    async def terminate_session(self: Any, *arguments: Any, **keywords: Any) -> None:
        if http := vars(self).get("finch"):
            await http.end_spares()
        if not (http and http.id in http.keeps()):
            await terminate(self, *arguments, **keywords)

    transport.terminate_session = terminate_session


def _holder(session: Any) -> tuple[str, dict[str, Any]]:
    """The module and the variables of the generator that made its stream."""
    stream = getattr(getattr(session, "_dispatcher", session), "_write_stream", object())
    while hasattr(stream, "__wrapped__"):  # by a tracing library
        stream = stream.__wrapped__
    for generator in list(getattr(asyncio.get_running_loop(), "_asyncgens", ())):
        module = str((frame := generator.ag_frame) and frame.f_globals.get("__name__"))
        if module.startswith("mcp.") and stream in (
            (names := frame.f_locals).get("write_stream"),
            names.get("client_to_server_send"),
        ):
            return module, dict(names)
    return "", {}


def _portable(watch: Watch, word: str) -> str:
    """Less the folders that may be others on the next worker."""
    for folder in (str(watch.run.context.tmp), str(Path(watch.home or "").parent), sys.prefix):
        word = word.replace(folder, "") if len(folder) > 1 else word
    return word
