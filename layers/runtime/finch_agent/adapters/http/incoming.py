"""A reply as a client's adapter hands it over, and gets it back."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import responses
from typing import Any

from finch_agent.adapters.http.records import Record
from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, plain_headers
from finch_agent.durable.symptoms import is_lost


@dataclass
class Incoming:
    """A reply whose body is still to be read. For an async client `rest` and `close` are async."""

    record: Record  # with as much of the body as has been taken from `rest`
    rest: Any = None
    close: Callable[[], Any] | None = None
    error: Exception | None = None
    # A client that cannot tell how the agent will read the body gives one of these ways to stop waiting.
    ready: Callable[[float], bool] | None = None  # whether `rest` has something within so many seconds
    survives_cancel: bool = False  # `rest` loses nothing if a read is canceled


def as_reply(record: Record, error: Exception | None) -> Reply:
    reply = Reply(record.status, plain_headers(dict(record.headers)), record.decoded())
    return reply.broken_by(error, "Timeout" in type(error).__name__) if error else reply


def from_model(call: Any, send: Callable[[dict[str, str]], Incoming]) -> Incoming:
    """Perform a model call through a client that has no adapter of its own for those."""

    def attempt(replaced: dict[str, str]) -> Reply:
        record, chunks, lost = Record(), list[bytes](), None
        try:
            record = (incoming := send(replaced)).record
            with closing(incoming):  # type: ignore[type-var]
                chunks.extend(incoming.rest)
        except Exception as error:
            if not is_lost(error) and not isinstance(error, OSError):
                raise
            lost = error
        return as_reply(record._replace(body=b"".join(chunks)), lost)

    if (reply := call.perform(attempt)).lost:
        raise reply.error or (TimeoutError if reply.lost == "timeout" else ConnectionResetError)(CUT_SHORT)
    headers = [*reply.headers.items(), ("content-length", str(len(reply.body)))]
    return Incoming(Record(reply.status, responses.get(reply.status, ""), headers, reply.body))
