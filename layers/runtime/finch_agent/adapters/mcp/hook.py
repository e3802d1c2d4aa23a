"""The seam is `ClientSession.send_request`, which every framework and transport goes through.

Only classes are changed, since a framework holds the package's functions from its own import.
"""

import inspect
import sys
from functools import wraps
from types import ModuleType
from typing import Any

from finch_agent.adapters.hooks import misfit
from finch_agent.adapters.mcp import callbacks, calls, transports
from finch_agent.adapters.mcp.sessions import Session, Sessions
from finch_agent.adapters.watching import current, is_importing

FIRST_PARAMETERS = ["self", "request", "result_type"]
CALLERS = ("call_tool", "list_tools", "read_resource", "get_prompt")


def hook(module: ModuleType) -> None:
    client = module.ClientSession
    send, enter, leave = client.send_request, client.__aenter__, client.__aexit__
    fault = _fault(client)

    def session_of(client: Any) -> Session | None:
        watch = current()
        if not (watch and watch.saves and watch.run.durable) or is_importing():
            return None
        if fault:
            with watch.run.strictly():
                raise misfit("mcp", fault)
        return watch.part(Sessions).of(client, send)

    @wraps(send)
    async def send_request(self: Any, request: Any, result_type: Any, *more: Any, **keywords: Any) -> Any:
        if (session := session_of(self)) is None:
            return await send(self, request, result_type, *more, **keywords)
        return await calls.make(session, request, result_type, more, keywords)

    @wraps(enter)
    async def aenter(self: Any) -> Any:
        if session := session_of(self):
            callbacks.install(session)
        return await enter(self)

    @wraps(leave)
    async def aexit(self: Any, *ending: Any) -> Any:
        session = None if fault else session_of(self)
        try:
            if session:
                session.line.give_up()
                await session.close()
        except BaseException as error:
            await leave(self, type(error), error, error.__traceback__)
            raise
        return await leave(self, *ending)

    client.send_request, client.__aenter__, client.__aexit__ = send_request, aenter, aexit
    if not fault:
        transports.hook()


def _fault(client: Any) -> str:
    """It is raised only in a task that saves, so that autosave=False works with any version."""
    if list(inspect.signature(client.send_request).parameters)[:3] != FIRST_PARAMETERS:
        return "ClientSession.send_request takes other arguments"
    if not hasattr(sys.modules[client.__module__], "_default_elicitation_callback"):
        return "it is older than 1.10, or has moved its callbacks"
    for name in CALLERS:
        caller: Any = inspect.unwrap(getattr(client, name, object))
        if caller.__module__ == client.__module__ and "send_request" not in caller.__code__.co_names:
            return f"ClientSession.{name} does not go through send_request"
    return transports.fault()
