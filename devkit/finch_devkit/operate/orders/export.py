"""Writes a task to a folder, less the agent's secrets and any URL that grants access.

An ordinary link stays whole, unlike in `tasks show`: the agent must see in a replay what it saw in the order.
"""

import json
import re
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from finch_agent.adapters.http.identity import KEY_HEADER
from finch_agent.adapters.http.records import Record, load
from finch_agent.adapters.models.exchange import Reply
from finch_agent.adapters.models.records import load_reply
from finch_agent.durable.codecs.exact import TAG
from finch_agent.durable.codecs.values import MAX_STEP_BYTES
from finch_agent.durable.row import Kind, Row, State
from finch_agent.errors import Fail
from finch_agent.outbound import Outbound
from finch_agent.protocol.content import FilePart, input_parts, read_content
from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets, redacted
from finch_agent.sandbox.parent.transfers import FinchTransfers
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.history import summary
from finch_devkit.operate.local import DevStack
from finch_devkit.operate.orders.dialogue import read_reply
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.orders.requests import Requests
from finch_devkit.operate.records import Records
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.archives import copy_archive
from finch_devkit.testing.exports.folder import (
    CODINGS,
    ORDER,
    PACKING,
    Export,
    Saved,
    files_of,
    terms_of,
)
from finch_devkit.testing.exports.likeness import as_on_lambda
from finch_devkit.testing.replaying import is_aside

JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')
COOKIE = re.compile(r"^([^=;]*=)?[^;]+")


def export_order(stack: Deployment, records: Records, order: Order, folder: Path) -> list[str]:
    """Returns what the folder lacks, or holds in a changed form. Its order.json is written last."""
    if not isinstance(order.record, TaskRecord):
        raise Problem("That is a conversation, whose messages are not stored. Only a task can be exported.")
    writer = _Writer(stack, records, order)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise Problem(f"{folder} is there already. Name a new folder with --to, or delete that one.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
            writer.write(draft := Path(scratch))
            # The folder itself is not replaced, since a shell may be in it.
            folder.mkdir(exist_ok=True)
            folder.chmod(0o700)
            for each in sorted(draft.iterdir(), key=lambda each: (each.name == ORDER, each.name)):
                each.rename(folder / each.name)
    except OSError as error:
        raise Problem(f"Could not write {folder}: {error.strerror}.") from None
    return list(dict.fromkeys(writer.notes))


class _Writer:
    def __init__(self, stack: Deployment, records: Records, order: Order) -> None:
        self._order, self._payloads, self._secrets = order, records.payloads, Secrets()
        self._secrets.add(stack.secret_values())  # if they cannot be read, they cannot be left out
        local_host = urlsplit(stack.ready.aws_endpoint).hostname if isinstance(stack, DevStack) else None
        self._transfers = FinchTransfers(Outbound(local_host), order.task.wire)
        self._inputs: list[FilePart] = []
        self.notes: list[str] = []
        rows = {row.key: row for row in order.rows}
        self._requests = Requests(
            lambda key: order.load(rows[key].value),
            self._secrets,
            hide=lambda key, value: self._json(value, self._named(rows[key])),
        )

    def write(self, folder: Path) -> None:
        order, task = self._order, self._order.task
        rows = [step.row for step in order.steps]
        rows += [row for row in order.rows if is_aside(row) and row.kind is not Kind.CLOCK]
        # Where a replay's clock starts: after the last work that was done in time.
        stood_at = max([task.created_at, *(row.saved_at for row in rows if row.saved_at < task.deadline)])
        # Only free text is searched. A value of the agent's may be its Offer's ID, or a word of ours.
        hidden, terms = partial(self._json, what="the input"), terms_of(order.dispatch)
        error = order.detail.get("error")
        head = {
            **summary(task),
            "clock": {"started_at": task.created_at, "now": stood_at, "deadline": task.deadline},
            "error": error and {name: hidden(text) for name, text in error.items()},
            "cause": hidden(task.cause),
            "usage": order.usage._asdict(),
            "terms": terms | {"parameters": hidden(terms["parameters"])},
            "input": hidden(self._parts(input_parts(order.request))),
            "reply": self._delivered(rows),
        }
        export = Export(folder, head, [*map(self._saved, rows), *_clock(order.rows)])
        (folder / "files").mkdir()
        for file in self._inputs:
            self._download(file, export)
        for sha256, name in files_of(rows).items():
            with (path := export.file(sha256)).open("wb") as sink:
                self._payloads.download(sha256, sink)
            what = f"the file {self._secrets.for_screen(name)!r}"
            path.write_bytes(self._bytes(path.read_bytes(), what))
        for row in (row for row in rows if row.changes):
            self._archive(row, export.file(row.changes))
        export.order["notes"] = list(dict.fromkeys(self.notes))
        export.write()

    def _delivered(self, rows: list[Row]) -> Document:
        """What the buyer got. A file may have been attached, or even uploaded, and never delivered."""
        detail = self._order.detail
        media_types = {row.artifact.asset_id: row.artifact.media_type for row in rows if row.artifact}
        files = [
            {"name": self._json(each["filename"], "a file's name"), "sha256": each["sha256"]}
            | ({"media_type": known} if (known := media_types.get(each["asset_id"])) else {})
            for each in detail.get("artifacts", ())
        ]
        content = detail["message"]["content"] if "message" in detail else []
        return {"content": self._json(content, "the reply"), "files": files}

    def _saved(self, row: Row) -> Saved:
        value, what = self._order.load(row.value), self._named(row)
        ours = {"kind": row.kind, "state": row.state, "encoding": row.encoding}  # whatever is a secret
        facts = self._json(row._replace(readings=()).facts(), what) | ours
        hidden = Row.read(self._secrets.for_screen(row.key), facts)
        if session := row.server.split(" ", 2)[2:]:  # or a replay would join, and end, the buyer's session
            hidden = hidden._replace(server=row.server.removesuffix(session[0]) + (session[0] and "[secret]"))
        if row.kind is Kind.HTTP and value:
            return Saved(hidden, record=self._record(load(value, {}), what))
        if not value or row.encoding == "bytes":
            return Saved(hidden._replace(value=self._bytes(value, what)))
        if row.kind is Kind.MODEL:
            return Saved(hidden, self._requests.get(row.key), self._reply(load_reply(value), what))
        document = self._parts(json.loads(value)) if row.kind is Kind.QUESTION else json.loads(value)
        return Saved(hidden._replace(value=json.dumps(self._json(document, what)).encode()))

    def _named(self, row: Row) -> str:
        return f"the {row.kind} {self._secrets.for_screen(row.name)!r}"

    def _record(self, record: Record, what: str) -> Record | None:
        coding, body = record.header("content-encoding").lower(), record.decoded(MAX_STEP_BYTES + 1)
        is_as_stored = bool(body) and coding not in ("", "identity") and body == record.body
        if is_as_stored and _is_unpacked(coding, body):  # aiohttp does that before we see it
            headers = [each for each in record.headers if each[0].lower() not in PACKING]
            return self._record(record._replace(headers=headers), what)
        if len(body) > MAX_STEP_BYTES or is_as_stored:
            self.notes.append(f"A reply of {what} is left out, since it cannot be searched for secrets.")
            return None
        headers = [
            (name, self._json(_without_credential(name, value), what))
            for name, value in record.headers
            if name.lower() != "content-encoding" or coding in CODINGS
        ]
        error = record.error and "\0".join(
            self._bytes(each.encode(), what).decode() for each in record.error.split("\0")
        )
        body = self._bytes(body, what)
        return Record(record.status, self._json(record.reason, what), headers, body, record.ended, error)

    def _archive(self, row: Row, path: Path) -> None:
        what = f"the files that {self._named(row)} changed"
        with tempfile.TemporaryFile() as copy:
            self._payloads.download(row.changes, copy)
            copy_archive(copy, path, partial(self._json, what=what), partial(self._bytes, what=what))

    def _reply(self, reply: Reply, what: str) -> Reply | None:
        with suppress(ValueError):
            return reply._replace(body=json.dumps(self._json(json.loads(reply.body), what)).encode())
        # A stream may have a secret in several pieces, so it is kept whole or not at all.
        texts = read_reply(reply), reply.body.decode(errors="replace")
        if self._secrets.for_screen(texts[0]) == texts[0] and self._secrets.mask(texts[1]) == texts[1]:
            return reply
        self.notes.append(f"A streamed reply of {what} is left out, since it has a secret or a signed URL.")
        return None

    def _parts(self, parts: list[Document]) -> list[Document]:
        self._inputs += read_content(parts).files
        return [part | {"download_url": ""} if "download_url" in part else part for part in parts]

    def _download(self, file: FilePart, export: Export) -> None:
        path = export.file(file.sha256)
        try:
            self._transfers.download(file, path)
        except (Fail, Unavailable) as error:
            path.unlink(missing_ok=True)
            why = error.message if isinstance(error, Fail) else f"{error}."
            self.notes.append(
                f"A buyer's file ({file.media_type}, {file.size:,} bytes) is left out, since Finch did not "
                f"give it. {why} Its link may have expired. Put a copy at files/{file.sha256}."
            )

    def _json(self, value: Any, what: str) -> Any:
        hidden = redacted(_without_secret_fields(value), self._secrets.for_screen)
        self._note_change(json.dumps(value) != json.dumps(hidden), what)
        return redacted(hidden, as_on_lambda)

    def _bytes(self, data: bytes, what: str) -> bytes:
        try:
            text = data.decode()
        except UnicodeDecodeError:  # where what looks like a URL's query is chance
            hidden = self._secrets.mask(data.decode(errors="surrogateescape")).encode(
                errors="surrogateescape"
            )
            self._note_change(hidden != data, what)
            return hidden
        shown = self._secrets.for_screen(JSON_STRING.sub(self._string, text))
        self._note_change(shown != text, what)
        return as_on_lambda(shown).encode()

    def _string(self, found: re.Match[str]) -> str:
        """JSON may spell a secret or a URL with escapes. A string that has none stays as it was spelled."""
        with suppress(ValueError):
            if (
                "\\" in found[0]
                and (hidden := self._secrets.for_screen(text := json.loads(found[0]))) != text
            ):
                return json.dumps(hidden)
        return found[0]

    def _note_change(self, changed: bool, what: str) -> None:
        if changed:
            self.notes.append(f"A secret or a signed URL was taken out of {what}.")


def _is_unpacked(coding: str, body: bytes) -> bool:
    try:
        return bool(body.decode())
    except UnicodeDecodeError:
        return coding == "gzip" and not body.startswith(b"\x1f\x8b")


def _clock(rows: list[Row]) -> list[Saved]:
    """One row for every reading. As in the engine, the newest run's word stands."""
    known = {each[:2]: each for row in sorted(rows, key=lambda row: row.run or 0) for each in row.readings}
    row = Row("clock:", Kind.CLOCK, "the clock", State.DONE, replayed=False, readings=tuple(known.values()))
    return [Saved(row)] if known else []


def _without_credential(name: str, value: str) -> str:
    """A cookie keeps its name and attributes, so that a client takes it as it did."""
    if name.lower() in ("set-cookie", "set-cookie2"):
        return COOKIE.sub(r"\1[secret]", value)
    return "[secret]" if KEY_HEADER.fullmatch(name) else value


def _without_secret_fields(value: Any) -> Any:
    """A typed result keeps the value of a SecretStr, which need not be one of the agent's own secrets."""
    if isinstance(value, list):
        return list(map(_without_secret_fields, value))
    if not isinstance(value, dict):
        return value
    if TAG in value and "secret" in value:
        return value | {"secret": "[secret]"}
    return {name: _without_secret_fields(each) for name, each in value.items()}
