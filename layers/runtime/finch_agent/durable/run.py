"""A run's link to its journal: it reads the rows, writes new ones, and knows what a replay would skip."""

from collections.abc import Coroutine
from typing import Any

from finch_agent.durable.branches import Branch, here
from finch_agent.durable.divergence import Divergence
from finch_agent.durable.ledger import Ledger
from finch_agent.durable.outcomes import causes
from finch_agent.durable.ports import Host
from finch_agent.durable.progress import Progress
from finch_agent.durable.readings import MAX_IN_A_ROW, Readings
from finch_agent.durable.row import Attached, Kind, Row, State
from finch_agent.durable.rules import Times
from finch_agent.durable.stopping import Stopping


class Run(Stopping):
    def __init__(self, host: Host, deadline: float, durable: bool = False) -> None:
        super().__init__(host, durable)
        self.deadline = deadline
        self.context: Any = None  # the handler's Task or Turn. A Direct API call has none, and stores nothing
        self.watch: Any = None  # what the adapters know of it, if they are in use
        self.changes: Any = None  # those of changes.py, if the working folder is saved
        self.readings = Readings()
        self.ledger, self.progress = Ledger(), Progress(self)
        self.divergence = Divergence(self.ledger, host, self.write)
        self.files: dict[str, Attached] = {}
        self.last: str | None = None  # the key of the handler's latest call
        self.cancel_at: str | None = None  # a saved call that raises Canceled in place of its result
        self.errors: list[tuple[BaseException, str]] = []  # that calls have raised, with their keys
        self.heard: set[str] = set()  # the keys of the rows that are replayed, so that no result is lost
        self.failed: set[str] = set()  # and of the calls that have had a try fail
        self.spared: set[str] = set()  # and of the handler's own calls that a row answered, with no new try
        self.sharing: set[str] = set()  # the names of calls that have changed branch
        self.lines: dict[tuple[object, ...], Any] = {}  # by steps and loop: see finishes.py
        self.unawaited: dict[int, tuple[str, Coroutine[Any, Any, Any]]] = {}  # async calls, with their names
        self._ahead: set[str] = set()  # the handler's own rows that this run has yet to come to
        # What the last run to save anything finished. Until this run has come back to some of it, there is no
        # sign that the next will come back to what this one saves.
        self._recent: set[str] = set()
        self._first = True  # no earlier run has saved anything
        self._began = self._saved_until = host.now()
        self._saved_seconds = 0.0

    def open(self) -> None:
        with self.noting():
            self.ledger.open(self.host.rows())
        self.readings.open(self.ledger.rows.values())
        rows = self.ledger.unreached.values()
        self._ahead = {row.key for row in rows if not row.within and row.state is not State.RAISED}
        latest = max((row.run or 0 for row in rows), default=0)
        self._recent = {row.key for row in rows if row.finished and (row.run or 0) == latest}
        self._first, self.replaying = not rows, bool(self._ahead)

    def reach(self, row: Row, branch: Branch) -> None:
        self._ahead.discard(row.key)
        if row.key in self._recent:
            self._recent.clear()
        self.heard.add(row.key)
        self.replaying &= bool(self._ahead)
        self.divergence.reach(row, branch)

    def rewind(self, row: Row) -> None:
        """Another try of a step replays what the last one saved, just as it would after a crash."""
        for file in row.files if row.state is State.RAISED else ():
            if self.attached.get(file.name) == file:
                del self.attached[file.name]
        if self.ledger.inside.get(key := row.key):
            self.reopen(*(error for error, each in self.errors if each == key))  # for the agent's own loop
            self.ledger.expect(inner := self.ledger.inside[key])
            self.heard |= inner
            if self.changes:
                self.changes.rewind([self.ledger.rows[each] for each in list(inner)])
            self.lines = {scope: line for scope, line in list(self.lines.items()) if key not in scope}

    def seconds_left(self, on_this_worker: bool = False) -> float:
        worker = self.host.worker_ends_at if on_this_worker and self.durable else self.deadline
        return min(self.deadline, worker) - self.host.now()

    def times(self) -> Times:
        now, saved = self.host.now(), 0 if self._recent else self._saved_seconds
        return Times(self.deadline - now, self.host.worker_ends_at - now, saved, now - self._began - saved)

    def count_as_saved(self, since: float) -> None:
        """A replay would skip the time from then until now."""
        now, branch = self.host.now(), here()
        for each in branch.lineage():
            each.saved_at = now
        if branch.step is None and since <= now:
            self._saved_seconds += now - max(since, self._saved_until)
            self._saved_until = now

    def write(self, row: Row, fenced: bool = False, for_later: bool = False) -> Row:
        """Returns that row, or another run's if that finished the call first.

        With `for_later` it is only for the runs that may follow this one, and the ledger is not told.
        """
        if row.kind is not Kind.CLOCK:
            self.readings.flush(self.write, leaving=MAX_IN_A_ROW)
        whole = self.readings.aboard(row)
        with self.noting():
            stored = self.context and self.host.save(whole, fenced or row.effect, self._is_progress(row))
        row = stored if isinstance(stored, Row) else row
        self.readings.stored(stored if isinstance(stored, Row) else whole)
        if not for_later:
            self.ledger.put(row._replace(value=stored) if isinstance(stored, str) else row)
        return row

    def load(self, stored: bytes | str) -> bytes:
        with self.noting():
            return stored if isinstance(stored, bytes) else self.host.load(stored)

    @property
    def attached(self) -> dict[str, Attached]:
        """Where the caller's files go. Inside a step, they are part of its result."""
        return step.files if (step := here().step) else self.files

    def reopen(self, *endings: BaseException) -> None:
        """A saved error that leads to Busy or to a retry wants another try, and not that error for good."""
        led_to_it = [cause for ending in endings for cause in causes(ending)]
        for key in {key for error, key in self.errors if error in led_to_it}:
            self.unsettle(key)

    def unsettle(self, key: str) -> None:
        if (row := self.ledger.rows.get(key)) and row.state is State.FAILED:
            self.write_again(row)

    def write_again(self, row: Row) -> None:
        """As a call that has yet to succeed. An effect that may have happened is then in doubt."""
        self.write(
            row._replace(state=State.RAISED if row.tool or row.lost else State.WAITING, finish=0), True
        )

    def _is_progress(self, row: Row) -> bool:
        """Only what a replay will reach. A row in a step shows nothing until one has come back to some."""
        reachable = not (self._recent or (row.within and self._first))
        return reachable and row.finished and row.replayed and row.kind is not Kind.SPEND
