"""What a task has read from the clock, and the seed of its chance, so that a replay reads the same.

A reading is known by its place, which is a call site and a branch, and by how many came before it there. It
is stored in the next row that is written, at no cost of its own. It stays pending until that write is done,
since another branch may be about to depend on it. Work that writes no row first has them flushed.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from threading import RLock
from typing import Any

from finch_agent.durable.notices import warn_once
from finch_agent.durable.row import Kind, Reading, Row, State

MAX_AT_A_PLACE = 10_000
MAX_READINGS = 50_000
MAX_IN_A_ROW = 1_000


class Readings:
    def __init__(self) -> None:
        self._known: dict[tuple[str, int], Any] = {}
        self._counts = Counter[str]()
        self._pending: dict[Reading, None] = {}
        self._carried: dict[str, tuple[Reading, ...]] = {}  # by a row's key, for when it is written again
        self._lock = RLock()

    def open(self, rows: Iterable[Row]) -> None:
        """A replaced run's row may have come late, so the newest run's word stands."""
        for row in sorted((row for row in rows if row.readings), key=lambda row: row.run or 0):
            self._known |= {(place, number): value for place, number, value in row.readings}
            self._carried[row.key] = row.readings

    def next(self, place: str, fresh: Callable[[], Any]) -> Any:
        with self._lock:
            self._counts[place] += 1
            return self.at(place, self._counts[place], fresh)

    def at(self, place: str, number: int, fresh: Callable[[], Any]) -> Any:
        with self._lock:
            if (place, number) in self._known:
                return self._known[place, number]
            if number <= MAX_AT_A_PLACE and (len(self._known) < MAX_READINGS or not number):
                self._known[place, number] = value = fresh()
                self._pending[place, number, value] = None
                return value
        warn_once(
            f"A task has read the clock {MAX_AT_A_PLACE:,} times in one function, or {MAX_READINGS:,} in "
            "all. Further readings are not saved, so a replay gets the present. Move that work into a step."
        )
        return fresh()

    def aboard(self, row: Row) -> Row:
        with self._lock:
            readings = tuple(dict.fromkeys([*self._carried.get(row.key, ()), *self._pending]))
        return row._replace(readings=readings[: 2 * MAX_IN_A_ROW]) if readings else row

    def stored(self, row: Row) -> None:
        if row.readings:
            with self._lock:
                self._carried[row.key] = row.readings
                for reading in row.readings:
                    self._pending.pop(reading, None)

    def flush(self, write: Callable[[Row], object], leaving: int = 0) -> None:
        while len(self._pending) > leaving:
            write(Row(f"clock:{os.urandom(8).hex()}", Kind.CLOCK, "the clock", State.DONE, replayed=False))
