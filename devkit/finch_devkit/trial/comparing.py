"""One order as it went and as it goes today, as a document with no secret in it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from finch_agent.durable.row import Kind, Row
from finch_agent.protocol.content import read_content
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import read_time
from finch_agent.redaction import Secrets, redacted
from finch_devkit.operate.orders.contents import as_text
from finch_devkit.operate.orders.usage import Usage, total, usage_of
from finch_devkit.stack.display import agents_part
from finch_devkit.testing.exports.folder import Export, Saved
from finch_devkit.trial.news import News
from finch_devkit.trial.running import Heard

NO_REPLY = "An earlier release made this export, which lacks the reply. Export the order again to see it."


def compare(export: Export, heard: Heard, folder: Path, secrets: Secrets) -> Document:
    """`folder` has the new files. Each file's `path` is there only for as long as the trial lasts."""
    order, terms = export.order, export.order["terms"]
    used = {saved.row.key: saved for saved in export.saved}
    used = {key: used[key] for call in heard.calls if (key := call["key"])}
    reads = Counter(
        "recorded" if call["key"] else "live" for call in heard.calls if call["news"] == News.READ
    )
    document = {
        "task_id": order["task_id"],
        "created_at": order["created_at"],
        **{name: terms[name] for name in ("mode", "offer_id", "quantity", "contract_test")},
        "input": as_text(order["input"]),
        "before": _before(export),
        "after": _after(export, heard, used, folder, secrets),
        "answers": [_answer(call, used) for call in heard.calls if call["news"] == News.ANSWER],
        "effects": [_effect(call, used) for call in heard.calls if call["news"] == News.EFFECT],
        "reads": {how: reads[how] for how in ("recorded", "live")},
    }
    return dict(redacted(document, secrets.for_screen))


def _before(export: Export) -> Document:
    order, reply = export.order, export.order.get("reply", {})
    files = [each | {"path": export.file(each["sha256"])} for each in reply.get("files", ())]
    seconds = order["ended_at"] and read_time(order["ended_at"]) - export.clock.started_at
    error = order["error"] and order["error"] | {"cause": order["cause"] or ""}
    side = _side(order["status"], Usage(**order["usage"]), seconds, reply.get("content", []), files, error)
    return side | {"note": NO_REPLY if not reply and order["status"] == "completed" else None}


def _after(export: Export, heard: Heard, used: dict[str, Saved], folder: Path, secrets: Secrets) -> Document:
    """What the export answered counts for what it took and cost then, as it would in a real order."""
    ended, rows = heard.ended or {}, [saved.row for saved in export.saved]
    inner = (row for row in rows if not used.keys().isdisjoint(row.within))
    carried = total(usage_of(row.usage, row.started_at) for row in inner if row.usage)
    files = [each | {"path": folder / each["sha256"]} for each in ended.get("files", ())]
    for path in {each["path"] for each in files}:
        text = path.read_bytes().decode(errors="surrogateescape")
        path.write_bytes(secrets.mask(text).encode(errors="surrogateescape"))
    spans = (span for key, span in _spans(export, rows) if key in used)
    seconds = None if heard.stopped or ended["seconds"] is None else ended["seconds"] + _covered(spans)
    status, error = ("stopped", None) if heard.stopped else (ended["status"], ended["error"])
    content = [] if heard.stopped else ended.get("content", [])
    side = _side(
        status, total([heard.usage, carried]), seconds, content, [] if heard.stopped else files, error
    )
    return side | {"note": heard.stopped and heard.stopped["why"], "recorded_usd": carried.usd}


def _side(
    status: str,
    usage: Usage,
    seconds: float | None,
    content: list[Document],
    files: list[Document],
    error: Document | None,
) -> Document:
    return {
        "status": status,
        "usd": usage.usd,
        "seconds": seconds and round(seconds, 3),
        "text": as_text(content),
        "data": next(iter(read_content(content).data), None),
        "files": [
            {"name": each["name"], "path": each["path"]}
            | {"bytes": each["path"].stat().st_size if each["path"].is_file() else None}
            for each in files
        ],
        "error": error and error | {"cause": agents_part(error["cause"])},
        "usage": usage._asdict(),
        "score": None,
    }


def _answer(call: Document, used: dict[str, Saved]) -> Document:
    saved = used[call["key"]]
    answer = None if saved.row.timed_out else as_text(json.loads(saved.value()))
    return {"question": call["question"], "answer": answer}


def _effect(call: Document, used: dict[str, Saved]) -> Document:
    row = used[call["key"]].row if call["key"] else None
    earlier = row.arguments if row and row.kind in (Kind.TOOL, Kind.MCP) else None
    return {name: call[name] for name in ("name", "how", "arguments")} | {"recorded_arguments": earlier}


def _spans(export: Export, rows: list[Row]) -> Iterator[tuple[str, tuple[float, float]]]:
    """A question has no times, so it is taken to fill the gap between the work before and after it."""
    idle_since, waiting = export.clock.started_at, list[str]()
    for row in rows:
        if row.kind is Kind.QUESTION:
            waiting.append(row.key)
        elif row.started_at and row.kind is not Kind.CLOCK:
            yield from ((key, (idle_since, row.started_at)) for key in waiting)
            yield row.key, (row.started_at, end := max(row.started_at + (row.seconds or 0), row.until))
            idle_since, waiting = max(idle_since, end), []
    yield from ((key, (idle_since, export.clock.now)) for key in waiting)


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    seconds = reached = 0.0
    for start, end in sorted(spans):
        seconds, reached = seconds + max(0, end - max(start, reached)), max(reached, end)
    return seconds
