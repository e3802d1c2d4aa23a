"""The traffic and the logs, as rows for the page."""

import contextlib
import io
import json
import math
import re
from collections.abc import Iterable
from typing import Any

from finch_agent.events import Event
from finch_devkit import simulator, stack
from finch_devkit.console.feed import KEPT_ROWS, Feed, Item
from finch_devkit.simulator import shapes
from finch_devkit.stack.display import Mask, details, is_noise, last_error, structured
from finch_devkit.stack.logs import ids_in

LONGEST_TEXT = 20_000
LONGEST_BODY = 4 * 2**20
CREDENTIALS = re.compile(r"(?i)authorization|cookie|token|secret|api-?key")
GROUP = "  + Exception Group Traceback (most recent call last):"
FIRST_LINES = ("Traceback (most recent call last):", GROUP)
# What follows a traceback's last line if another is chained to it.
CHAINED = re.compile(r"|During handling of the above exception.*|The above exception was the direct cause.*")
GISTS = ("outcome", "label", "step", "model")
CALLS = (Event.STEP_ENDED, Event.MODEL_CALLED)  # are logged as INFO, since the agent may catch their errors
ERRORS = ("error", "earlier_errors")
BAD_ENDS = ("failed", "expired", "task.failed", "task.expired")
OPERATIONS = {"invoke": "dispatch", "messages": "answer", None: "no route"}


class Timeline:
    """A row's `ids` are the invocations, tasks and conversations that it is about."""

    def __init__(self, feed: Feed, mask: Mask) -> None:
        self._feed, self._mask = feed, mask
        self._causes: dict[str, str] = {}
        self._tracebacks: dict[object, Item] = {}  # the row of one that may go on, by who is printing it

    def request(self, exchange: stack.Exchange) -> None:
        """A call to the agent, from the console or from anyone else."""
        request, reply = exchange.request, exchange.reply
        self._traffic(
            group="request",
            label=OPERATIONS.get(exchange.function, exchange.function),
            time=exchange.time.timestamp(),
            seconds=exchange.seconds,
            text=f"{request.method} {request.path}" + (f"?{request.query}" if request.query else ""),
            status=reply.status,
            sides=[("Request", request.headers, request.body), ("Reply", reply.headers, reply.body)],
            ids=re.findall(r"/tasks/([^/]+)", request.path),
        )

    def receipt(self, exchange: simulator.Exchange) -> None:
        """A callback, upload or download that the agent made."""
        event = _document(exchange.request_body).get("event_type")
        self._traffic(
            group="callback",
            label=exchange.kind,
            time=exchange.started,
            seconds=exchange.seconds,
            text=str(event or exchange.request_headers.get("X-Finch-Artifact-Filename") or exchange.path),
            status=exchange.status,
            sides=[("Request", exchange.request_headers.items(), exchange.request_body)],
            ids=[exchange.invocation_id],
            problem=self._shown(exchange.problem),
        )

    def log(self, record: stack.Record) -> None:
        entry = structured(record)
        if is_noise(record) or Event.of(entry) is Event.CALLED_BACK:  # The callback has a row of its own.
            return
        if not entry:
            self._printed(record)
            return
        fields = {name: self._shown(value) for name, value in details(entry).items()}
        level = str(entry["level"]).lower()
        if level in ("warning", "error") and _says_why(entry):
            self._remember(str(entry.get("invocation_id", record.function)), fields["cause"])
        self._put(
            group="log",
            label=record.function,
            time=record.time.timestamp(),
            text=self._shown(str(entry["message"])),
            gist=_log_gist(fields),
            call_failed=Event.of(entry) in CALLS and any(map(entry.get, ERRORS)),
            level=level,
            fields=fields,
            ids=[*(str(entry[name]) for name in ("invocation_id", "task_id") if name in entry), *record.ids],
        )

    def note(self, text: str, level: str) -> None:
        self._put(group="log", label="dev", text=self._shown(text), level=level, fields={}, ids=[])

    def take_cause(self, subject: str) -> str:
        """Why an invocation, or else a function, last failed. The buyer is never told this."""
        return self._causes.pop(subject, "")

    def _printed(self, record: stack.Record) -> None:
        """Each line is a row, except that a traceback's lines grow one row, whose gist is the exception."""
        printer, line = (record.function, record.ids), self._shown(record.text)
        if (row := self._tracebacks.pop(printer, None)) and _goes_on(row, line):
            text = self._shown(f"{row['text']}\n{line}")
            gist = "" if line in FIRST_LINES or line.startswith(" ") else row["gist"] or line
            gist = last_error(text) if _in_group(row, line) else gist
            row = self._feed.put("row", row["id"], **row | {"text": text, "gist": gist})
        else:
            level = "error" if line in FIRST_LINES else "print"
            shown = {"label": record.function, "time": record.time.timestamp(), "text": line, "level": level}
            row = self._put(group="log", gist="", fields={}, ids=list(record.ids), **shown)
        if row["level"] == "error":
            self._tracebacks[printer] = row

    def _put(self, **row: Any) -> Item:
        return self._feed.put("row", severity=_severity(row), **row)

    def _remember(self, subject: str, cause: str) -> None:
        self._causes[subject] = cause
        for oldest in list(self._causes)[:-KEPT_ROWS]:
            self._causes.pop(oldest, None)

    def _traffic(
        self, text: str, sides: list[tuple[str, Iterable[tuple[str, str]], bytes]], ids: list[str], **row: Any
    ) -> None:
        sides = [(title, headers, body[:LONGEST_BODY]) for title, headers, body in sides]
        documents = [_document(body) for _, _, body in sides]
        shown = [self._side(*side) for side in sides]
        self._put(
            text=self._shown(text),
            sides=shown,
            signed=all(re.search(r"(?im)^x-(platform|agent)-signature:", side["headers"]) for side in shown),
            gist=self._shown(_gist(documents[-1])),
            ids=[*ids, *(id for each in documents for id in ids_in(each))],
            **row,
        )

    def _side(self, title: str, headers: Iterable[tuple[str, str]], body: bytes) -> Item:
        lines = [f"{name}: {'[hidden]' if CREDENTIALS.search(name) else value}" for name, value in headers]
        text = body.decode(errors="replace")
        with contextlib.suppress(ValueError, RecursionError):
            text = pretty(shapes.loads(body), enough=2 * LONGEST_TEXT)
        return {"title": title, "headers": self._shown("\n".join(lines)), "body": self._shown(text)}

    def _shown(self, text: str) -> str:
        return shown(text, self._mask)


def shown(text: str, mask: Mask) -> str:
    """Masked before it is cut, or the cut could leave half of a secret."""
    text = mask(text)
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}\n… The rest is not shown."


def pretty(value: object, enough: float = math.inf) -> str:
    """It may stop after `enough` characters, since indents make deep JSON a thousand times longer."""
    text = io.StringIO()
    for chunk in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        text.write(chunk)
        if text.tell() > enough:
            break
    return text.getvalue()


def _severity(row: Item) -> str:
    """The Errors filter shows the rows that have one."""
    level, status = row.get("level"), row.get("status") or 0
    if level in ("error", "critical") or status >= 500 or row.get("problem"):
        return "error"
    ended_badly = level != "print" and (row.get("gist") in BAD_ENDS or row["text"] in BAD_ENDS[2:])
    return "warning" if level == "warning" or status >= 400 or row.get("call_failed") or ended_badly else ""


def _log_gist(fields: dict[str, str]) -> str:
    subject = next(filter(None, map(fields.get, GISTS)), last_error(fields.get("cause", "")))
    error = next(filter(None, map(fields.get, ERRORS)), "").partition("\n")[0][:200]
    return ": ".join(filter(None, [subject, error]))


def _says_why(entry: Item) -> bool:
    """Not an exception that the agent caught, one in clean-up, or the refusal that follows a logged crash."""
    aside = "logger" in entry or Event.of(entry) is Event.CLEAN_UP_FAILED
    return not aside and entry.get("cause") not in (None, Event.AGENT_FAILED)


def _goes_on(traceback: Item, line: str) -> bool:
    if line in FIRST_LINES:
        return bool(traceback["text"].endswith("\n"))
    return not traceback["gist"] or _in_group(traceback, line) or bool(CHAINED.fullmatch(line))


def _in_group(traceback: Item, line: str) -> bool:
    return GROUP in traceback["text"] and bool(re.match(r" +(\||\+-)", line))


def _gist(document: Item) -> str:
    """What a reply or callback came to, in a word or two."""
    if "event_type" not in document:
        return str(document.get("code") or document.get("status") or "")
    progress = document.get("progress")
    return str(progress.get("stage", "")) if isinstance(progress, dict) else ""


def _document(body: bytes) -> Item:
    try:
        return shapes.parse(body, "The body")
    except simulator.Violation:
        return {}
