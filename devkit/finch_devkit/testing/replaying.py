"""A task's host that ends the run after every call, as a crash could, and checks each replay."""

import json
from threading import current_thread, main_thread

from finch_agent.adapters.http.records import WHOLE
from finch_agent.durable.divergence import MEND
from finch_agent.durable.outcomes import Completed, Failed, Outcome, Pause, Paused
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.run import Run
from finch_devkit.testing.memory import WORKER_SECONDS, Memory

MAX_STRANDING_RUNS = 10
WORK = (Kind.STEP, Kind.TOOL)
NAMED = (*WORK, Kind.SLEEP, Kind.HTTP, Kind.MCP)
STRANDED = {
    Kind.STEP: "The step {!r} was saved, but a replay did not come back to it. Step names and the path "
    "between steps must be the same in every run: get whatever changes and is not saved inside a step.",
    Kind.TOOL: "A call of the @saved function {!r} was saved, but a replay did not make it again. " + MEND,
}


def names_of(row: Row) -> list[str]:
    """A request is `POST shop.example`, or `POST shop.example/pay` to tell it from others to that host."""
    return [row.name, row.name + row.arguments] if row.kind is Kind.HTTP else [row.name]


def is_aside(row: Row) -> bool:
    """No work of its own: the clock's readings, a stream's body, or the end of an MCP session."""
    return row.kind in (Kind.CLOCK, Kind.HTTP, Kind.MCP) and not (row.replayed or row.effect)


class Replaying(Memory):
    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None  # the latest
        self._stranded: dict[str, Row] = {}  # what a replay passed over, and none has reached since
        self._losing = 0  # runs in a row that added to those

    def rows(self) -> list[Row]:
        self.run, self.worker_ends_at = Run.active, self.time + WORKER_SECONDS
        return super().rows()

    def save(self, row: Row, fenced: bool = False, progress: bool = False) -> None:
        super().save(row)
        # A library's worker, such as one of boto3's uploads, would take seconds to pass each pause on.
        is_request = (row.kind, row.encoding) == (Kind.HTTP, WHOLE) and current_thread() is main_thread()
        is_call = (
            (is_request or row.kind in (*WORK, Kind.MODEL, Kind.MCP)) and row.replayed and not row.within
        )
        if is_call and row.state is State.DONE and not self.ended_at:
            raise Pause(Paused(self.time))

    def reached(self, name: str) -> bool:
        """Whether a call of this name is saved, or a sleep or `wait_for` has paused."""
        rows = (row for row in self.journal.values() if row.kind in NAMED and name in names_of(row))
        return any(row.state not in (State.STARTED, State.RAISED) for row in rows)

    def check(self, outcome: Outcome) -> None:
        """A handler whose path differs between runs pays again, strands saved work, or never ends."""
        __tracebackhide__ = True
        if self.run is None:
            return
        left = [row for row in self.run.divergence.left_behind() if row.kind in WORK and not row.within]
        earlier = {key: row for key, row in self._stranded.items() if key not in self.run.ledger.claimed}
        stranded = earlier | {row.key: row for row in left if row.state is State.DONE}
        self._losing = self._losing + 1 if len(stranded) > len(self._stranded) else 0
        self._stranded = stranded
        if isinstance(outcome, Completed | Failed):
            for mark in self.run.divergence.marks:
                found = json.loads(self.load(self.journal[mark.key].value))
                raise AssertionError(
                    f"A replay changed {mark.name} at {found['where']}:\n"
                    f"  before: {found['before']}\n  now:    {found['now']}\n{MEND}"
                )
        if isinstance(outcome, Failed) and outcome.code == "replay_diverged" and outcome.cause:
            raise AssertionError("\n".join(getattr(outcome.cause, "__notes__", [outcome.message])))
        if isinstance(outcome, Completed) or self._losing >= MAX_STRANDING_RUNS:
            for row in self._stranded.values():
                raise AssertionError(STRANDED[row.kind].format(row.name))
