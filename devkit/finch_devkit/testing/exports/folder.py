"""The files of an export. Users keep them as tests, so every later release must open formats 1 and 2.

- order.json: how the order ended, its terms and input, and the list of its saved rows.
- saved/: each row's value. It is JSON where it can be, so that a person can read it or blank out a name.
  An HTTP reply's is its body, byte for byte but not compressed, since a prompt may quote it.
  A model's request links to what it repeats of another: see sharing.py. In format 1 each was whole.
- files/: the buyer's files and the agent's, and each call's archive of folder changes, named by SHA-256.
"""

import base64
import gzip
import json
import math
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from finch_agent.adapters.filenames import transliterated
from finch_agent.adapters.http import records
from finch_agent.adapters.models.apis import APIS
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.adapters.models.records import Recorder
from finch_agent.durable.row import Kind, Row
from finch_agent.protocol.artifacts import Outputs, Slot
from finch_agent.protocol.content import read_content
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.wire import Mode
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.sharing import Reader, Shared, plain, written

FORMAT = 2
ORDER = "order.json"
IGNORE = "# This folder holds a buyer's data. Delete this file only if you may commit that.\n*\n"
TERMS = ("invocation_id", "mode", "offer_id", "quantity", "contract_test", "parameters")
SLOT = ("slot_id", "asset_id", "media_types", "max_bytes", "kind")
# A reply is compressed again for a replay, since an agent that uses urllib undoes that itself.
CODINGS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}
PACKING = ("content-encoding", "content-length")  # the headers that no longer hold once that is undone
SUFFIXES = {"json": "json", "html": "html", "xml": "xml", "text/": "txt"}


class Times(NamedTuple):
    """In seconds and unrounded, since a prompt may hold one."""

    started_at: float
    now: float  # when the last work was saved
    deadline: float


@dataclass(frozen=True)
class Saved:
    """One row of the journal. In place of a value, a model call has `request` and `reply`, and an HTTP
    request has `record`."""

    row: Row
    asked: Shared | Document | None = None  # the request. Others may repeat it, even if its reply is left out
    reply: Reply | None = None
    record: records.Record | None = None

    @property
    def request(self) -> Request | None:
        """Built anew each time, since an order's whole requests may not fit in memory together."""
        return self.reply and request_from(plain(self.asked))

    @cached_property
    def digest(self) -> str | None:
        return request.digest if (request := self.request) else None

    def value(self, with_request: bool = True) -> bytes:
        if record := self.record:
            compress = CODINGS.get(record.header("content-encoding").lower(), bytes)
            return records.dump(record._replace(body=record.body and compress(record.body)), {})
        if self.reply:
            request = (with_request and self.request) or Request(APIS[0], "", "", {}, [])
            return Recorder().dump(request, self.reply, failed=False)
        assert isinstance(self.row.value, bytes)
        return self.row.value


@dataclass(frozen=True)
class Export:
    folder: Path
    order: Document  # all of order.json but the rows
    saved: list[Saved] = field(default_factory=list)

    @cached_property
    def error_code(self) -> str | None:
        return (self.order["error"] or {}).get("code")

    @cached_property
    def clock(self) -> Times:
        return Times(**{name: float(time) for name, time in self.order["clock"].items()})

    def file(self, sha256: str) -> Path:
        return _inside(self.folder, f"files/{sha256}")

    def dispatch(self) -> Dispatch:
        """A new one each time, so that what a run does to `task.data` is lost to the next, as deployed."""
        terms = json.loads(encode(self.order["terms"]))
        outputs = terms["outputs"] | {"allowed_media_types": tuple(terms["outputs"]["allowed_media_types"])}
        return Dispatch(
            **{name: terms[name] for name in TERMS if name != "mode"},
            mode=Mode(terms["mode"]),
            dispatch_id=None,
            deadline=self.clock.deadline,
            content=read_content(json.loads(encode(self.order["input"]))),
            outputs=Outputs(**outputs),
            slots=[Slot(**slot, expires_at=math.inf, url="") for slot in terms["slots"]],
            callback_url=None,
            callback_key_id=None,
        )

    def write(self) -> None:
        (self.folder / ".gitignore").write_text(IGNORE)
        (self.folder / "saved").mkdir()
        stems = [(each, _stem(number, each.row)) for number, each in enumerate(self.saved, 1)]
        files = {each.asked.call: f"{stem}.json" for each, stem in stems if isinstance(each.asked, Shared)}
        rows = [self._write_row(each, stem, files) for each, stem in stems]
        (self.folder / ORDER).write_bytes(_pretty({"format": FORMAT, **self.order, "saved": rows}))

    def _write_row(self, saved: Saved, stem: str, files: dict[str, str]) -> Document:
        row, suffix, more = saved.row, "bin", {}
        if record := saved.record:
            data, media_type = record.body, record.header("content-type")
            suffix = next((each for word, each in SUFFIXES.items() if word in media_type), suffix)
            head = {name: value for name, value in record._asdict().items() if name != "body"}
            more = {"reply": head | {"headers": [f"{name}: {value}" for name, value in record.headers]}}
        elif saved.asked:
            request = written(saved.asked, files, saved.asked.call if isinstance(saved.asked, Shared) else "")
            reply = saved.reply and _reply_document(saved.reply)
            data, suffix = _pretty({"request": request, "reply": reply}), "json"
        elif (data := saved.value()) and row.encoding != "bytes":
            data, suffix = _pretty(json.loads(data)), "json"
        if file := f"{stem}.{suffix}" if data else None:
            (self.folder / file).write_bytes(data)
        return {
            "kind": row.kind,
            "name": row.name,
            "file": file,
            "key": row.key,
            "facts": row.facts(),
            **more,
        }


def _stem(number: int, row: Row) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", f"{row.kind} {transliterated(row.name)}")[:60].strip("-")
    return f"saved/{number:03}-{name}"


def files_of(rows: Iterable[Row]) -> dict[str, str]:
    """The agent's files that steps attached or that were uploaded: the name of each, by its SHA-256."""
    files: dict[str, str] = {}
    for row in rows:
        files |= {file.sha256: file.name for file in row.files}
        files |= {row.artifact.sha256: row.name} if row.artifact else {}
    return files


def terms_of(dispatch: Dispatch) -> Document:
    """Only what the agent can see. The request also has URLs that grant access, and may name the buyer."""
    slots = [{name: getattr(slot, name) for name in SLOT} for slot in dispatch.slots]
    return {
        **{name: getattr(dispatch, name) for name in TERMS},
        "outputs": asdict(dispatch.outputs),
        "slots": slots,
    }


def request_from(document: Document) -> Request:
    """`document` is what `Request.text` holds. Of the URL, only whether it streams counts."""
    api = next(api for api in APIS if api.name == document["api"])
    return Request(api, document["model"], "-stream" if document["stream"] else "", document["body"], [])


def read_export(path: Path | str) -> Export:
    folder = Path(path).expanduser().resolve()
    folder = folder.parent if folder.name == ORDER else folder
    if not (folder / ORDER).is_file():
        raise Problem(f"{folder} has no {ORDER}. Make an export with `finch-agent tasks export ID --to DIR`.")
    try:
        order = _read_json(folder / ORDER)
        if order["format"] not in (1, FORMAT):
            raise Problem(f"A newer release wrote {folder}. Update this project, then try again.")
        calls = _Calls(folder, order.pop("format"))
        export = Export(folder, order, [_read_row(folder, row, calls) for row in order.pop("saved")])
        _ = export.dispatch(), export.error_code
        _ = [order[name] for name in ("task_id", "mode", "status", "cause")]
    except OSError as error:
        raise Problem(f"Could not read {error.filename}: {error.strerror}. Export the order again.") from None
    except (LookupError, TypeError, ValueError, AttributeError, StopIteration) as error:
        raise Problem(f"{folder} is not a whole export ({error!r}). Export the order again.") from None
    return export


class _Calls:
    """The files of an export's model calls."""

    def __init__(self, folder: Path, format: int) -> None:
        self._call = cache(lambda file: _read_json(_inside(folder, file)))
        self._reader = Reader(lambda file: self._call(file)["request"]) if format > 1 else None

    def read(self, row: Row, file: str) -> Saved:
        asked = self._reader.request(file) if self._reader else self._call(file)["request"]
        _ = {**request_from(self._call(file)["request"]).body}  # a faulty one is named now, not in a replay
        if (reply := self._call(file)["reply"]) is None:
            return Saved(row, asked)
        if "json" in reply:
            body = json.dumps(reply["json"]).encode()
        else:
            body = reply["text"].encode() if "text" in reply else base64.b64decode(reply["base64"])
        return Saved(row, asked, Reply(reply["status"], reply["headers"], body, reply["lost"]))


def _read_row(folder: Path, listed: Document, calls: _Calls) -> Saved:
    row = Row.read(listed["key"], listed["facts"])
    if head := listed.get("reply"):
        body = _inside(folder, listed["file"]).read_bytes() if listed["file"] else b""
        headers = [
            (name, value.strip()) for name, _, value in (each.partition(":") for each in head["headers"])
        ]
        return Saved(row, record=records.Record(**head | {"headers": headers, "body": body}))
    if not listed["file"]:
        return Saved(row)
    if (path := _inside(folder, listed["file"])).suffix != ".json":
        return Saved(row._replace(value=path.read_bytes()))
    if row.kind is not Kind.MODEL:
        read = _read_answer if row.kind is Kind.QUESTION else _read_json
        return Saved(row._replace(value=json.dumps(read(path)).encode()))
    return calls.read(row, listed["file"])


def _read_answer(path: Path) -> Any:
    try:
        read_content(parts := _read_json(path))
    except (LookupError, TypeError):
        raise Problem(f'{path} is no answer. Write it as [{{"type": "text", "text": "..."}}].') from None
    return parts


def _reply_document(reply: Reply) -> Document:
    body: Document = {"base64": base64.b64encode(reply.body).decode()}
    try:
        body = {"text": reply.body.decode()}
        body = {"json": json.loads(body["text"])}
    except ValueError:
        pass
    return {"status": reply.status, "headers": reply.headers, "lost": reply.lost} | body


def _inside(folder: Path, name: str) -> Path:
    """An export may come from someone else, and must not have the agent read any other file."""
    if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
        raise Problem(f"{folder / ORDER} names a file outside its folder: {name!r}.")
    return path


def _pretty(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=2).encode(errors="backslashreplace") + b"\n"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise Problem(f"{path} is not JSON: {error}.") from None
