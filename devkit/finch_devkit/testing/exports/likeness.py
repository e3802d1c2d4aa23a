"""What makes a replay's calls the same as the order's, though it runs elsewhere and has lost its secrets."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote_plus

from finch_agent.adapters.mcp.memory import Server
from finch_agent.adapters.mcp.sessions import Session
from finch_agent.durable.call import Call
from finch_agent.durable.folder import PLACE, PREFIX
from finch_agent.durable.ledger import Ledger
from finch_agent.durable.row import Kind, Row

LAMBDA_TMP = "/tmp"
WORKING_FOLDER = re.compile(rf"(?:/[\w.-]{{1,255}}){{1,16}}(?=/{PREFIX}[0-9a-f]{{16}})")
CHANGED = re.compile(rf"\[secret\]|\[hidden\]|:\*\*\*@|{PREFIX}")


def as_on_lambda(text: str) -> str:
    """Under `dev` the working folder is inside one that is gone by the time of a replay."""
    return WORKING_FOLDER.sub(LAMBDA_TMP, text) if PREFIX in text else text


@contextmanager
def lambdas_surroundings(zone: str = "UTC") -> Iterator[None]:
    """A prompt may quote the local time, or the working folder."""
    earlier = {name: os.environ.get(name) for name in ("TZ", PLACE)}
    os.environ.update({"TZ": zone, PLACE: LAMBDA_TMP})
    time.tzset()
    try:
        yield
    finally:
        for name, value in earlier.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        time.tzset()


def servers_alike(rows: Iterable[Row]) -> AbstractContextManager[object]:
    """An MCP server is known by its name and its command or URL, which may be another on this machine."""
    calls, own = [row for row in rows if row.server], vars(Session)["address"].func

    def address(session: Session) -> str:
        names = f"{session.name}.", f"{session.name} "
        known = {Server.of(row).address for row in calls if row.name.startswith(names)}
        return known.pop() if len(known) == 1 else own(session)

    return patch.object(Session, "address", property(address)) if calls else nullcontext()


def claim_alike(ledger: Ledger, redact: Callable[[str], str], call: Call, branch: str) -> str:
    """A request is known by a digest, which no longer fits once a secret is taken out of what it is made of.

    Only such a request, and only if it has no row of its own, takes the next row for the same address.
    """
    if call.kind in (Kind.HTTP, Kind.MCP):
        with ledger.lock:
            rows = [row for row in ledger.unreached.values() if row.name == call.name]
        if call.kind is Kind.HTTP:
            rows = [row for row in rows if row.arguments == redact(call.arguments)]
        keys = [row.key.rpartition("#")[0] for row in sorted(rows, key=lambda row: row.branch != branch)]
        if keys and call.key not in keys and CHANGED.search(redact(_content(call))):
            call.key = keys[0]
    return Ledger.claim(ledger, call, branch)


def _content(call: Call) -> str:
    exchange: Any = call.codec
    if call.kind is Kind.MCP:
        return str(exchange._request.params)
    return unquote_plus(f"{exchange.request.url} {exchange.request.fields}")
