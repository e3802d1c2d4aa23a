"""What a row holds: a result, an answer, a call's messages and reply, and the files that it changed."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from typing import IO, Any

from finch_agent.adapters.http import records
from finch_agent.adapters.models.records import load_reply, load_request
from finch_agent.durable.archives import Archive
from finch_agent.durable.codecs.exact import TAG
from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.content import read_content
from finch_agent.protocol.documents import MAX_DEPTH, Document, depth
from finch_devkit.operate.orders.dialogue import Message, read_messages, read_reply
from finch_devkit.operate.orders.traffic import read_mcp_call, read_request

CHANGES = {"file": "written", "link": "linked", "gone": "deleted", "missing": "too large to store"}
COMPARED = 8  # earlier calls, to find the one that a call goes on from. Parallel branches take turns


class Contents:
    def __init__(
        self,
        rows: Sequence[Row],
        load: Callable[[bytes | str], bytes],
        fetch: Callable[[str, IO[bytes]], None],
    ) -> None:
        self._load, self._fetch = load, fetch
        self._rests = {row.key: row for row in rows if row.key.endswith(records.REST)}
        self._calls = {row.key: row for row in rows if row.kind is Kind.MODEL and row.value}
        self._messages = cache(lambda key: read_messages(self.request(key)["body"]))

    def request(self, key: str) -> Document:
        """A model call's, which may point into those of earlier calls."""
        return load_request(lambda each: self._load(self._calls[each].value), key)

    def rest(self, row: Row) -> Row | None:
        """A stream's whole reply is in a second row, which is written when it closes."""
        return self._rests.get(row.key + records.REST) if row.encoding == records.STREAMED else None

    def of(self, row: Row) -> Document:
        """The fields that `Step.document` lacks."""
        return self._value(row) | ({"changes": self._changes(row.changes)} if row.changes else {})

    def _changes(self, sha256: str) -> dict[str, str]:
        with tempfile.TemporaryFile() as copy:
            self._fetch(sha256, copy)
            paths = Archive(copy).paths
        return {path: CHANGES[paths[path][0]] for path in sorted(paths) if paths[path][0] in CHANGES}

    def _value(self, row: Row) -> Document:
        match row.kind:
            case Kind.HTTP if row.value:
                return read_request(records.load(self._load((self.rest(row) or row).value), {}), row.encoding)
            case Kind.MCP if row.value and row.encoding == "json":
                return read_mcp_call(json.loads(self._load(row.value)))
            case Kind.MODEL if row.value:
                reply = load_reply(self._load(row.value))
                return {**self._new_messages(row.key), "reply": read_reply(reply)}
            case Kind.QUESTION:
                asked = json.loads(self._load(row.question))["questions"] if row.question else []
                answered = row.finished and not row.timed_out
                answer = {"answer": as_text(json.loads(self._load(row.value)))} if answered else {}
                return {"question": "\n".join(each["question"] for each in asked), **answer}
            case Kind.DIVERGED:
                found = json.loads(self._load(row.value))
                return {"value": {name: found[name] for name in ("where", "before", "now")}}
            case Kind.FILE if row.artifact:
                return {"bytes": row.artifact.bytes}
            case Kind.STEP | Kind.TOOL if row.state is State.DONE:
                return _result(self._load(row.value), row.encoding)
        return {}

    def _new_messages(self, key: str) -> Document:
        """Each request repeats the whole history, and a reader has seen that in the calls above."""
        messages, seen, calls = self._messages(key), 0, list(self._calls)
        for other in calls[: calls.index(key)][-COMPARED:]:
            reply = read_reply(load_reply(self._load(self._calls[other].value)))
            seen = max(seen, _repeated(self._messages(other), reply, messages))
        seen = min(seen, max(0, len(messages) - 1))
        return {"earlier_messages": seen, "messages": [each._asdict() for each in messages[seen:]]}


def changes_text(changes: dict[str, str], most: int) -> str:
    lines = [f"{path} ({how})" for path, how in changes.items()]
    return "\n".join(lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most))


def as_text(parts: list[Document]) -> str:
    text, data, files = read_content(parts)
    others = [json.dumps(each, ensure_ascii=False) for each in data]
    others += [f"[{file.media_type}, {file.size:,} bytes]" for file in files]
    return "\n".join(filter(None, [text, *others]))


def _result(data: bytes, encoding: str) -> Document:
    if encoding == "bytes":
        return {"bytes": len(data)}
    if depth(value := json.loads(data)) > MAX_DEPTH:
        return {"value": data.decode()}
    return {"value": _plain(value) if encoding == "exact" else value}


def _repeated(earlier: list[Message], reply: str, messages: list[Message]) -> int:
    same = next(
        (n for n, pair in enumerate(zip(earlier, messages, strict=False)) if pair[0] != pair[1]), None
    )
    if same is not None:
        return same
    count = min(len(earlier), len(messages))
    # That call's reply may come back as several messages, and with other spaces in a tool's arguments.
    unsaid = "".join(reply.split())
    for end, (role, text) in enumerate(messages[count:], count + 1):
        if role != "assistant" or not unsaid.startswith(said := "".join(text.split())):
            break
        if not (unsaid := unsaid.removeprefix(said)):
            return end
    return count


def _plain(value: Any) -> Any:
    """A typed result that was saved field by field, without the names of its classes."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, dict):
        return value
    if TAG not in value:
        return {name: _plain(each) for name, each in value.items()}
    how, inside = next(each for each in value.items() if each[0] not in (TAG, "set"))
    return "[secret]" if how == "secret" else _plain(inside)
