"""The journal as one run sees it: which rows there are, and which of them its calls have claimed.

A call claims one row, and a row has one claimant. A call that is known by its content may have equals, whose
rows are `key#1`, `key#2` and so on. It takes the first that its own branch made. Workers that share a queue
change branch in a replay, so failing that it takes one that no other branch comes for, and only when none is
left is it new. That is why the number of equal effects is the same whichever way the threads fall.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from finch_agent.durable.call import Call
from finch_agent.durable.row import Kind, Row, State
from finch_agent.errors import Misuse

MAX_ROWS = 10_000
UNVISITED = (Kind.FILE, Kind.REPLY, Kind.DIVERGED, Kind.CLOCK)  # no call of the handler's comes for these


class Ledger:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.rows: dict[str, Row] = {}
        self.claimed: set[str] = set()
        self.returned: set[str] = set()  # the async calls that have had their results
        self.unreached: dict[str, Row] = {}  # what a faithful replay has yet to come to
        self.expected: list[Row] = []  # what has been added to that, until divergence.py takes it
        self.history: list[str] = []  # the keys of the rows that this run has claimed or written, in turn
        self.inside: defaultdict[str, set[str]] = defaultdict(set)
        self.unsure: set[str] = set()  # the effects that ended badly, or were cut off
        self.slow: dict[object, object] = {}  # the model calls that are out, each with its loop if it has one
        self.usd = 0.0
        self.numbers = count(1)  # for `begun` and `finish`
        self.has_earlier_keys = False
        self._free: defaultdict[str, dict[str, Row]] = defaultdict(dict)  # the unclaimed equals of a key
        self._taken: dict[str, int] = {}  # for a key: every number up to this is in use
        self._latest: dict[tuple[str, str], int] = {}  # for a key and a branch: the last number that it got
        self._unwritten: set[str] = set()

    def open(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.put(row)
        self.numbers = count(1 + max((max(row.begun, row.finish) for row in self.rows.values()), default=0))
        self.has_earlier_keys = any(row.tool and row.branch is None for row in self.rows.values())
        self.unsure = {key for key, row in self.rows.items() if _is_unsure(row)}
        self.history.clear()
        self.expect(self.rows)

    def put(self, row: Row) -> None:
        with self.lock:
            self.usd += row.usd - (old.usd if (old := self.rows.get(row.key)) else 0)
            self.rows[row.key] = row
            self.history.append(row.key)
            self._unwritten.discard(row.key)
            for outer in row.within:
                self.inside[outer].add(row.key)
            if not _is_unsure(row):
                self.unsure.discard(row.key)
            if row.finished:
                self._skip(row)

    def expect(self, keys: Iterable[str]) -> None:
        """Stand before these rows, as at the start of a replay."""
        with self.lock:
            rows = [row for key in keys if (row := self.rows[key]).replayed and row.kind not in UNVISITED]
            for row in sorted(rows, key=lambda row: _split(row.key)[1]):
                self.claimed.discard(row.key)
                self.returned.discard(row.key)
                self.unreached[row.key] = self._free[_split(row.key)[0]][row.key] = row
            self.expected += rows

    def rivals(self, call: Call, branch: str) -> list[Row]:
        """The equal rows that other branches made and may yet come for, unless this one has its own."""
        with self.lock:
            return [] if self._own(call, branch) else list(self._equals(call).values())

    def claim(self, call: Call, branch: str) -> str:
        """The key of the call's row, which may not exist yet."""
        with self.lock:
            key = call.key
            if call.counted:
                key = self._own(call, branch) or next(iter(self._equals(call)), "") or self._new(call, branch)
                self._latest[call.key, branch] = _split(key)[1]
            elif key in self.claimed:
                raise Misuse(
                    f"The {call.kind} name {call.name!r} is used twice in one task. "
                    f"Give each its own, such as f'{call.name}-{{n}}' in a loop."
                )
            if row := self.rows.get(key):
                self.history.append(key)
                self._forget(key)
                if row.finished:
                    self._skip(row)
            self.claimed.add(key)
            return key

    def release(self, call: Call, branch: str, key: str) -> None:
        """If the call has no result, a loop may make it again, and go on from what it saved."""
        with self.lock:
            self._unwritten.discard(key)
            if (row := self.rows.get(key)) and _is_unsure(row):
                self.unsure.add(key)
            if call.counted and row and row.state is State.WAITING:
                self.expect([key])
            elif not row or not (call.counted or (row.finished and key not in self.unsure)):
                self.claimed.discard(key)
                self._taken.pop(call.key, None)
                self._latest[call.key, branch] = _split(key)[1] - 1

    def make_room(self, key: str) -> None:
        with self.lock:
            if key not in self.rows:
                self._unwritten.add(key)
            if len(self.rows) + len(self._unwritten) > MAX_ROWS:
                raise Misuse(
                    f"A task may have {MAX_ROWS:,} steps, model calls, requests, sleeps and questions. "
                    "Do more in each step, or sell the work in smaller orders."
                )

    def _equals(self, call: Call) -> dict[str, Row]:
        if not call.counted:
            return {}
        former = self._free.get(call.former_key, {}).items()
        return self._free.get(call.key) or {key: row for key, row in former if row.branch is None}

    def _own(self, call: Call, branch: str) -> str | None:
        return next((key for key, row in self._equals(call).items() if row.branch in (branch, None)), None)

    def _new(self, call: Call, branch: str) -> str:
        """The lowest number, since a call that a crash cut off has no row, but may have rows inside it."""

        def unused(number: int) -> int:
            while (key := f"{call.key}#{number}") in self.rows or key in self.claimed:
                number += 1
            return number

        self._taken[call.key] = (lowest := unused(self._taken.get(call.key, 0) + 1)) - 1
        return f"{call.key}#{unused(max(lowest, self._latest.get((call.key, branch), 0) + 1))}"

    def _skip(self, row: Row) -> None:
        for key in self.inside.get(row.key, ()):
            self._forget(key)

    def _forget(self, key: str) -> None:
        if self.unreached.pop(key, None):
            del self._free[stem := _split(key)[0]][key]
            if not self._free[stem]:
                del self._free[stem]


def _split(key: str) -> tuple[str, int]:
    stem, _, number = key.rpartition("#")
    return (stem, int(number)) if stem and number.isdecimal() else (key, 0)


def _is_unsure(row: Row) -> bool:
    return bool(row.tool) and row.state not in (State.DONE, State.WAITING)
