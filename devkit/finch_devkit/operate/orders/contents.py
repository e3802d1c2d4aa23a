"""What a row holds: a result, an answer, a call's messages and reply, and the files that it changed."""

import json
import tempfile
from collections.abc import Callable, Sequence
from typing import IO, Any

from finch_agent.adapters.http import records
from finch_agent.durable.archives import Archive
from finch_agent.durable.codecs.exact import TAG
from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.content import read_content
from finch_agent.protocol.documents import MAX_DEPTH, Document, depth
from finch_agent.redaction import Secrets
from finch_devkit.operate.orders.messages import Messages
from finch_devkit.operate.orders.traffic import read_mcp_call, read_request

CHANGES = {"file": "written", "link": "linked", "gone": "deleted", "missing": "too large to store"}


class Contents:
    def __init__(
        self,
        rows: Sequence[Row],
        load: Callable[[bytes | str], bytes],
        fetch: Callable[[str, IO[bytes]], None],
        secrets: Secrets | None = None,
    ) -> None:
        """`rows` are in the order in which they are shown. `secrets` are all that will be hidden then."""
        self._load, self._fetch = load, fetch
        self._rests = {row.key: row for row in rows if row.key.endswith(records.REST)}
        self._messages = Messages(
            [row for row in rows if row.kind is Kind.MODEL and row.value], load, secrets
        )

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
                return self._messages.of(row.key)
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
