"""What a server asks of the client: the buyer's input, or the use of a model."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from finch_agent.adapters.mcp import wire
from finch_agent.adapters.mcp.questions import Questions
from finch_agent.adapters.mcp.sending import CROWDED
from finch_agent.adapters.mcp.sessions import Session, Sessions
from finch_agent.adapters.watching import current
from finch_agent.durable.branches import here, standing
from finch_agent.durable.row import Kind

INVALID_REQUEST = -32600
UNSUPPORTED = "Elicitation not supported"
LANGCHAINS = "_declare_elicitation_capability"  # stands in where the agent gave none, and only raises


def install(session: Session) -> None:
    """Before the handshake, in which the client says what it can be asked."""
    client, defaults = session.client, vars(sys.modules["mcp.client.session"])
    for name in ("_elicitation_callback", "_sampling_callback"):
        given = getattr(client, name)
        is_own = given is not defaults.get(f"_default{name}") and not _is_langchains(given)
        if is_own:
            setattr(client, name, partial(_inside_its_call, client, given))
        elif name == "_elicitation_callback" and not here().step:
            client._elicitation_callback, client.finch_asks = partial(_ask, client), True
            if hasattr(client, "_received_request"):
                client._received_request = partial(_receive, client, client._received_request)


def _session(client: Any) -> Session | None:
    return watch.part(Sessions).get(client) if (watch := current()) else None


async def _ask(client: Any, _: object, params: Any) -> Any:
    question = wire.plain(params)
    if (session := _session(client)) is None:
        answer: Any = UNSUPPORTED
    elif session.transport.saved:
        answer = await session.line.hear(question)
    elif any(each.row.kind is Kind.MCP for each in list(session.run.tries)):  # it asks for a server behind it
        answer = CROWDED
    else:
        answer = await Questions(session.run, "", session.sessions.asked).answer(question)
    if isinstance(answer, str):
        return wire.types().ErrorData(code=INVALID_REQUEST, message=answer)
    return wire.types().ElicitResult(**answer)


async def _inside_its_call(client: Any, callback: Callable[..., Any], *arguments: Any) -> Any:
    """A replay skips the call, and so must not expect the model calls and requests that were made for it."""
    askers = session.line.askers() if (session := _session(client)) else []
    with standing(askers[0].place) if askers else nullcontext():
        return await callback(*arguments)


async def _receive(client: Any, receive: Callable[..., Any], responder: Any) -> None:
    """Version 1 reads no reply while a callback runs."""

    async def aside() -> None:
        with suppress(Exception):  # the connection has closed
            await receive(responder)

    if responder.request.root.method == "elicitation/create":
        client._task_group.start_soon(aside)
    else:
        await receive(responder)


def _is_langchains(callback: object) -> bool:
    cells = getattr(callback, "__closure__", None) or ()
    with suppress(ValueError):  # a cell is empty
        return any(getattr(each.cell_contents, "__name__", "") == LANGCHAINS for each in cells)
    return False
