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


def read_log(stack: Deployment, invocation_id: str, since: float, until: float) -> Document:
    """The last lines and, where there may be others, a note. The task is worth showing without them."""
    if "LogGroupName" not in stack.outputs:
        return {"lines": [], "note": "The local stack's log is in the terminal of `finch-agent dev`."}
    group = stack.outputs["LogGroupName"]
    pattern = f'{{ $.invocation_id = {json.dumps(invocation_id)} && $.message != "{Event.REPLIED}" }}'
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


def _lines(events: list[Document], invocation_id: str) -> Iterator[Document]:
    for event in sorted(events, key=lambda each: each["timestamp"]):
        # The agent can print anything, and a `*` in a filter pattern matches other IDs.
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(event["message"])
            if entry["invocation_id"] == invocation_id and Event.of(entry) is not Event.REPLIED:
                fields = {name: str(entry[name]) for name in FIELDS if name in entry}
                yield {"time": write_time(event["timestamp"] / 1000), **fields}
