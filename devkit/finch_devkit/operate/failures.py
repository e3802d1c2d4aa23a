"""The agent's own failures, from the log: the only place that has those of turns and Direct API calls too."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from finch_agent.events import Event
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import write_time
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.logs import search
from finch_devkit.operate.trouble import explained

MAX_PAGES = 100
MESSAGES = (Event.AGENT_FAILED, Event.IMPORT_FAILED)
# AgentFailuresFilter in template.yaml has the same pattern, so this finds what set off the alarm.
PATTERN = '{{ $.level = "ERROR" && ($.message = "{}" || $.message = "{}") }}'.format(*MESSAGES)


def read_failures(stack: Deployment, since: float, until: float) -> tuple[list[Document], bool]:
    """The latest failure of each kind with its count, newest first; and whether the search was cut short."""
    group = stack.outputs["LogGroupName"]
    with explained("read the log"):
        events, more = search(stack, group, PATTERN, int(since * 1000), int(until * 1000), MAX_PAGES)
    kinds: dict[tuple[str, str], Document] = {}
    for failure in _failures(events):
        failure["cause"] = stack.redact(failure["cause"])
        kinds.setdefault((failure["code"], failure["cause"]), failure | {"count": 0})["count"] += 1
    return list(kinds.values()), more


def _failures(events: Iterable[Document]) -> Iterator[Document]:
    for event in sorted(events, key=lambda each: -each["timestamp"]):
        with suppress(ValueError, LookupError, TypeError):  # the agent can print anything
            entry = json.loads(event["message"])
            if entry["level"] == "ERROR" and Event.of(entry) in MESSAGES:
                yield {
                    "time": write_time(event["timestamp"] / 1000),
                    "id": str(entry.get("task_id") or entry.get("invocation_id") or ""),
                    "code": str(entry.get("code", "import_failed")),
                    **{name: str(entry.get(name, "")) for name in ("function", "cause")},
                }
