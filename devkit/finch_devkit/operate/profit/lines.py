"""Which log lines the report reads: the costs of turns and Direct API calls, and how each ended."""

from finch_agent.events import Event
from finch_agent.protocol.documents import Document

COSTS = (Event.MODEL_CALLED, Event.COST_COUNTED)
# By its message, since an earlier release's line has no `event`.
PATTERN = (
    '{ ($.function = "invoke" || $.function = "direct") && '
    f'($.seconds >= 0 || $.message = "{Event.COST_COUNTED}") }}'
)


def is_reported(line: Document) -> bool:
    """Whether PATTERN finds this log line."""
    return line.get("function") in ("invoke", "direct") and ("seconds" in line or Event.of(line) in COSTS)
