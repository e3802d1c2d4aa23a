"""Searches of CloudWatch Logs, and what the functions logged about one invocation."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress

from finch_agent.events import Event
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import write_time
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem

MAX_PAGES = 20
KEPT_LINES = 100
FIELDS = ("level", "function", "event", "message", "step", "status", "sequence", "outcome", "code", "cause")
LATE_SECONDS = 120  # how long after its time a line may still reach the log
TAIL_PAGES = 3
WORK = {
    Event.STEP_STARTED,
    Event.STEP_ENDED,
    Event.REPLAYED,
    Event.AGENT_FAILED,
    Event.RUN_KILLED,
    Event.RUN_TIMED_OUT,
    Event.RUN_ENDED,
}

Line = tuple[float, Document]  # with its time


def is_about_work(line: Document) -> bool:
    return Event.of(line) in WORK


class Tail:
    """What one invocation has logged about its steps and runs. Each reading goes on from the last."""

    def __init__(self, invocation_id: str, since: float) -> None:
        self._id, self._since = invocation_id, since
        self._lines: dict[tuple[int, str], Line] = {}
        self._search: Document = {}  # one that has more pages
        self._began = 0.0  # that search

    @property
    def lines(self) -> list[Line]:
        return list(self._lines.values())

    @property
    def is_behind(self) -> bool:
        return "nextToken" in self._search

    def read(self, stack: Deployment, now: float, until: float) -> None:
        """A few pages, since a search of a busy group may have thousands, and most of them empty."""
        search, self._search = self._search, {}  # after an error it starts again, as a token may expire
        if not search:
            group, self._began = stack.outputs["LogGroupName"], now
            search = {"logGroupName": group, "filterPattern": _pattern(self._id)}
            search |= {"startTime": int(min(self._since, until) * 1000), "endTime": int(until * 1000)}
        for _ in range(TAIL_PAGES):
            page = stack.client("logs").filter_log_events(**search)
            for event, line in _own(page["events"], self._id):
                if is_about_work(line):
                    self._lines[event["timestamp"], event["message"]] = event["timestamp"] / 1000, line
            if not page.get("nextToken"):
                self._since = max(self._since, self._began - LATE_SECONDS)
                return
            search["nextToken"] = page["nextToken"]
        self._search = search


def read_log(stack: Deployment, invocation_id: str, since: float, until: float) -> Document:
    """The last lines and, where there may be others, a note. The task is worth showing without them."""
    if "LogGroupName" not in stack.outputs:
        return {"lines": [], "note": "The local stack's log is in the terminal of `finch-agent dev`."}
    group, pattern = stack.outputs["LogGroupName"], _pattern(invocation_id)
    try:
        with explained("read the log"):
            events, more = search(stack, group, pattern, int(since * 1000), int(until * 1000), MAX_PAGES)
    except Problem as problem:
        return {"lines": [], "note": str(problem)}
    lines = list(_lines(events, invocation_id))
    partial = len(lines) > KEPT_LINES or more
    note = f"There may be more. Search the log group {group} for the invocation ID."
    return {"lines": lines[-KEPT_LINES:], "note": note if partial else None}


def search(
    stack: Deployment, group: str, pattern: str, start_ms: int, end_ms: int, max_pages: int
) -> tuple[list[Document], bool]:
    """The events that match, and whether the log had more than could be searched."""
    paginator = stack.client("logs").get_paginator("filter_log_events")
    found = paginator.paginate(logGroupName=group, filterPattern=pattern, startTime=start_ms, endTime=end_ms)
    pages = list(itertools.islice(found, max_pages))
    return [event for page in pages for event in page["events"]], "nextToken" in pages[-1]


def _pattern(invocation_id: str) -> str:
    return f'{{ $.invocation_id = {json.dumps(invocation_id)} && $.message != "{Event.REPLIED}" }}'


def _own(events: list[Document], invocation_id: str) -> Iterator[tuple[Document, Document]]:
    for event in sorted(events, key=lambda each: each["timestamp"]):
        # The agent can print anything, and a `*` in a filter pattern matches other IDs.
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(event["message"])
            if entry["invocation_id"] == invocation_id and Event.of(entry) is not Event.REPLIED:
                yield event, entry


def _lines(events: list[Document], invocation_id: str) -> Iterator[Document]:
    for event, entry in _own(events, invocation_id):
        fields = {name: str(entry[name]) for name in FIELDS if name in entry}
        yield {"time": write_time(event["timestamp"] / 1000), **fields}
