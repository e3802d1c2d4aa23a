"""The one test of whether a replay has gone another way than the runs before it.

The sign is a new call while an effect, an answer or a model call is still unreached. A new read is harmless
then. A new model call or question costs something, so it leaves a mark first, and three are the limit. A new
effect could be the second half of a double purchase, so it is not made. But a parallel branch may be on its
way to those rows. So a call that would be refused waits while the replay moves, and a mark is withdrawn once
its rows are reached.

A read that is passed over proves nothing, since a cache may have served it. Nor does a model call, if its
branch goes on to a later row before anything new has happened.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import cached_property

from finch_agent.durable.branches import Branch, is_alone, running_loop
from finch_agent.durable.call import Call
from finch_agent.durable.ledger import Ledger
from finch_agent.durable.notices import warn
from finch_agent.durable.ports import Host
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.stopping import GLANCE_SECONDS
from finch_agent.errors import Fail
from finch_agent.events import Event
from finch_agent.protocol.documents import encode

MAX_MARKS = 3
STILL_SECONDS = 10.0  # with no row reached, after which a replay has stopped moving
RIVAL_SECONDS = 1.0  # the same, for a branch to come for its own of several equal rows
SLOW_MODEL = 30  # both are so many times longer while another branch waits for a model
MEND = (
    "Each call must be the same in every run: its arguments, its `self`, a context's deps, a model's "
    "prompt, a request's URL and body, and a question's words. Get whatever changes and is not saved, such "
    "as a database's rows, a program's output or a value from `secrets`, inside a step or a @saved function. "
    "With autosave=False that goes for the time, chance, requests and model calls too."
)

Awaited = Callable[[], list[Row]]


def diverged(why: str) -> Fail:
    failure = Fail("replay_diverged", "The task could not safely go on from where it had stopped.")
    failure.add_note(f"{why} {MEND}")
    return failure


def catching_up(ledger: Ledger, awaited: Awaited, seconds: float, blocking: bool = False) -> Iterator[float]:
    """Seconds to sleep, until no row is awaited or the replay stands still. The sleeps are counted and not
    timed, so that a handler which blocks its loop loses none. A row gets twice the time that led up to it."""
    slept, ahead, blocked = 0.0, 0, blocking and running_loop()
    while (rows := awaited()) and not is_alone() and slept < seconds + 2 * max(row.lead for row in rows):
        yield GLANCE_SECONDS
        is_slow = any(loop is not blocked for loop in list(ledger.slow.values()))
        slept += GLANCE_SECONDS / (SLOW_MODEL if is_slow else 1)
        slept, ahead = slept * (ahead == len(ledger.unreached)), len(ledger.unreached)


def refusal(call: Call, left: Row) -> Fail:
    kind = "@saved function" if left.kind is Kind.TOOL else left.kind
    shown = f"{kind} {left.name!r}" + f" ({left.arguments})" * bool(left.arguments)
    return diverged(f"A replay did not come back to the saved {shown}, so {call.name!r} was not called.")


class Divergence:
    def __init__(self, ledger: Ledger, host: Host, write: Callable[[Row], object]) -> None:
        self._ledger, self._host, self._write = ledger, host, write
        self._furthest: dict[tuple[tuple[str, ...], str], tuple[float, int]] = {}  # by steps and branch
        self._faithful = True  # nothing new has happened in this run
        self._own: tuple[Row, str] | None = None  # this run's mark, and where the replay differed
        self._suspects: dict[str, Row] = {}  # the unreached rows that may bind a new call
        self._leaked: dict[str, Row] = {}  # by content: effects that a skipped step may not have owned
        self.unsettled: set[str] = set()  # the keys of the calls that are under way

    @cached_property
    def marks(self) -> dict[Row, set[str]]:
        """Those that stand, each with the keys of its rows that no run has reached since."""
        rows = [row for row in self._ledger.rows.values() if row.kind is Kind.DIVERGED and not row.finished]
        return {row: set(json.loads(self._host.load(row.value))["unreached"]) for row in rows}

    def reach(self, row: Row, branch: Branch) -> None:
        with self._ledger.lock:
            if self._faithful:
                self._furthest[row.within, branch.name] = _moment(row)
            self._leaked |= {each.content: each for key in row.leaked if (each := self._ledger.rows.get(key))}
            for mark, keys in list(self.marks.items()):
                keys.discard(row.key)
                if not keys:
                    del self.marks[mark]
                    self._write(mark._replace(state=State.DONE, value=b""))

    def left_behind(self) -> list[Row]:
        """Every kind of row, reads too."""
        with self._ledger.lock:
            return [row for row in self._ledger.unreached.values() if not self._was_cached(row)]

    def obstacles(self, call: Call, within: tuple[str, ...]) -> list[Row]:
        """The rows that must be reached before this new call may be made."""
        self._faithful = False
        if call.effect:
            # A worker that was born in a step may have served anyone, this very call included.
            return self._binding(call, within) + list(filter(None, [self._leaked.get(call.content)]))
        return self._unmarked(call, within) if call.costly and len(self.marks) >= MAX_MARKS else []

    def mark(self, call: Call, within: tuple[str, ...]) -> None:
        with self._ledger.lock:
            if not call.costly or not (rows := self._unmarked(call, within)):
                return
            where, before, now = call.explain(rows) or (f"a new {call.kind}", rows[0].name, call.name)
            keys = sorted(row.key for row in rows)
            value = encode({"unreached": keys, "where": where, "before": before, "now": now})
            name = "a question" if call.asks else "a model request"
            mark = Row(f"diverged:{os.urandom(8).hex()}", Kind.DIVERGED, name, State.STARTED, replayed=False)
            self.marks[mark], self._own = set(keys), (mark, where)
            self._write(mark._replace(value=value))

    def report(self) -> None:
        if self._own and self._own[0] in self.marks:
            warn(Event.DIVERGED, where=self._own[1], mend=MEND)

    def _unmarked(self, call: Call, within: tuple[str, ...]) -> list[Row]:
        if self._own and self._own[0] in self.marks:
            return []
        return [row for row in self._binding(call, within) if not self._is_marked(row)]

    def _binding(self, call: Call, within: tuple[str, ...]) -> list[Row]:
        """What is inside a step that another branch has begun is that step's to reach."""
        with (ledger := self._ledger).lock:
            new, ledger.expected = ledger.expected, []
            self._suspects |= {row.key: row for row in new if _binds(row) and not self._was_cached(row)}
            self._suspects = {key: row for key, row in self._suspects.items() if key in ledger.unreached}
            return [
                row
                for row in self._suspects.values()
                if row.effect or row.tool in ("", call.tool)  # an earlier release marked no tool as an effect
                if all(key in within or key not in self.unsettled for key in row.within)
            ]

    def _is_marked(self, row: Row) -> bool:
        return any(row.key in keys for keys in self.marks.values())

    def _was_cached(self, row: Row) -> bool:
        if row.effect or row.tool or row.kind is Kind.QUESTION or self._is_marked(row):
            return False
        name = row.branch or ""
        makers = ["", *(name[: end + 1] for end, each in enumerate(name) if each == "/")]
        return any(self._furthest.get((row.within, each), (0, 0)) > _moment(row) for each in makers)


def _binds(row: Row) -> bool:
    if row.effect or row.tool:
        return row.state is not State.WAITING
    return row.kind in (Kind.MODEL, Kind.QUESTION) and row.state is State.DONE


def _moment(row: Row) -> tuple[float, int]:
    return row.started_at or row.saved_at, row.begun
