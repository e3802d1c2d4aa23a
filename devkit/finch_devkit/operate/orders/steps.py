"""What each row of a journal says about the work that left it, without opening its value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import write_time
from finch_devkit.operate.orders.usage import Usage, usage_of
from finch_devkit.testing.replaying import is_aside

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    """Any piece of an order's work: a step, tool, call, request, sleep, question, file or cost."""

    row: Row
    state: str  # for a reader
    started_at: float
    ended_at: float | None = None  # in the future, for a sleep that has yet to end
    usage: Usage | None = None

    @property
    def place(self) -> tuple[float, int]:
        """To sort by: a step comes before those inside it."""
        return self.started_at, len(self.row.within)

    @property
    def path(self) -> tuple[str, ...]:
        return *self.row.within, self.row.key

    def document(self) -> Document:
        row = self.row
        extras = {name: getattr(row, name) for name in ("run", "arguments", "earlier_errors")}
        extras["usage"] = self.usage and self.usage._asdict()
        return {
            "kind": row.kind.value,
            "name": row.name,
            "state": self.state,
            "saved_at": write_time(row.saved_at),
            "key": row.key,
            "within": list(row.within),
            "started_at": write_time(self.started_at),
            "seconds": None if self.ended_at is None else round(self.ended_at - self.started_at, 3),
            "tries": row.tries,
            "error": row.error or None,
            **{name: value for name, value in extras.items() if value},
        }


def read_steps(rows: Iterable[Row], began: float) -> list[Step]:
    steps: list[Step] = []
    for row in sorted(rows, key=lambda row: row.saved_at):
        is_withdrawn = row.kind is Kind.DIVERGED and row.finished  # the replay only seemed to diverge
        if not (is_withdrawn or is_aside(row) or row.kind is Kind.REPLY):
            steps.append(_step(row, began or row.saved_at))
        # When a question was asked is not stored. It was when the work before it had ended.
        began = max(began, row.saved_at, row.until if row.kind is Kind.SLEEP else 0)
    return sorted(steps, key=lambda step: step.place)


def outline(steps: list[T], path: Callable[[Any], Sequence[str]] = lambda step: step.path) -> list[T]:
    """As they are shown: each is followed by what ran inside it, though a parallel one began in between."""
    first: dict[str, int] = {}  # a step that is still running has no row, but those inside it may
    for number, step in enumerate(steps):
        for key in path(step):
            first.setdefault(key, number)
    return sorted(steps, key=lambda step: [first[key] for key in path(step)])


def _step(row: Row, idle_since: float) -> Step:
    started_at = row.saved_at if row.started_at is None else row.started_at
    match row.kind:
        case Kind.QUESTION:
            state = "timed out" if row.timed_out else "answered"
            return Step(row, state, min(idle_since, row.saved_at), row.saved_at)
        case Kind.SLEEP:
            until = row.until or started_at
            return Step(row, f"until {write_time(until)}", started_at, until)
        case Kind.DIVERGED:
            return Step(row, "paid again", started_at)
        case Kind.MCP if not row.replayed:  # inside a step, where it is not timed
            return Step(row, str(row.state), started_at, started_at)
        case Kind.FILE if row.state is State.WAITING:  # an earlier release had stored it, but not yet sent it
            return Step(row, "pinned", started_at)
    # The journal tells these apart by what a replay does next. To a reader, each is a step that failed.
    state = State.FAILED if row.state is State.RAISED else row.state
    ended_at = None if row.seconds is None else started_at + row.seconds
    return Step(row, str(state), started_at, ended_at, row.usage and usage_of(row.usage, row.started_at))
