"""Today's agent, run on an exported order in this process.

It must cost nothing unless it is told that it may. A model call that the export lacks, and a `once=True` step
that it has no result for, stop the replay, even where a framework swallows exceptions. Any other step that
has no result runs, or a mended agent could never get further than the order did.

No timer runs, since one would go off in a debugger. The clock is the order's own, and waits are skipped.
"""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets, redacted
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.execute import run_task
from finch_agent.adapters.models.divergence import differences
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.adapters.models.watch import standing_in
from finch_agent.durable.outcomes import Ended, Outcome, Paused, Postponed, crashed
from finch_agent.durable.ports import Entry
from finch_agent.durable.stopping import Run
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.choosing import choose
from finch_devkit.testing.exports.folder import Export, Saved, request_from
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.replaying import Replaying
from finch_devkit.testing.result import Result
from finch_devkit.testing.tasks import Job

MAX_IDLE_RUNS = 20  # waits are skipped, so more would only hammer whatever the agent is waiting for
ALLOW = "Pass --live (in a test, live=True) to allow it."
UNMETERED = " An order stores its model calls only if the agent has autosave=, budget= or prices=."

# Told of each piece of work: whether it was saved, its row's key, and its facts.
Trace = Callable[[bool, str, Document], None]
Model = Callable[[Request], Reply | None]


class Stopped(Problem):
    """The agent wants something that the export does not hold."""


class Replay(Job):
    def __init__(
        self,
        agent: Agent,
        export: Export,
        *,
        live: bool = False,
        again: Collection[str] = (),
        model: Model | None = None,
        secrets: Secrets | None = None,
        trace: Trace = lambda *_: None,
    ) -> None:
        """`model` answers the calls that were not saved. `secrets` are those of the agent on this machine."""
        journal, self._spare = choose(export, again, live)
        self._records = _Records(export, journal, live, trace)
        super().__init__(agent, self._records, export.dispatch, {}, None)
        self._export, self._live, self._model = export, live, model
        self._redact = (secrets or Secrets()).for_screen
        self._served, self._idle_runs = Counter[str](), 0

    def start(self) -> Result:
        """An order that was canceled is canceled again, once the agent is past the saved work."""
        __tracebackhide__ = True
        status = self._export.order["status"]
        result = self.cancel() if status == "canceled" else self.wait()
        return self.wait() if (status, result.status) == ("expired", "input_required") else result

    def _run(self) -> Outcome:
        __tracebackhide__ = True
        records, rows = self._records, len(self._records.rows)
        self._served.clear()
        with standing_in(self._answer), _no_word_of_paying_again():
            outcome = run_task(self._agent, self._dispatch(), records.host, records)
        records.tell_reached()
        if records.stopped:
            raise records.stopped
        if isinstance(outcome, Ended) and isinstance(outcome.cause, BaseException):
            raise outcome.cause
        self._idle_runs = 0 if len(records.rows) > rows else self._idle_runs + 1
        if isinstance(outcome, Paused | Postponed) and self._idle_runs >= MAX_IDLE_RUNS:
            return Paused(self._deadline)
        return outcome

    def _answer(self, request: Request) -> Reply | None:
        """For a call that the journal does not replay. None sends it to the real model."""
        masked = request_from(redacted(json.loads(request.text), self._redact))
        same = [row for row in self._spare if row.request and row.request.digest == masked.digest]
        turn, self._served[masked.digest] = self._served[masked.digest], self._served[masked.digest] + 1
        # A call that failed is tried several times, and the export has only the last reply.
        if same and (turn < len(same) or same[-1].facts["error"]):
            row = same[min(turn, len(same) - 1)]
            self._records.spared(row)
            return row.reply and row.reply._replace(headers={**row.reply.headers, "retry-after": "0"})
        self._records.spared(None)
        if not (self._model or self._live):
            self._records.stop(
                f"The agent makes a call to the model {request.model!r} that the order did not save."
                f"{self._difference(masked)}\n{ALLOW} In a test, finch.model can answer it."
            )
        return self._model(request) if self._model else None

    def _difference(self, request: Request) -> str:
        """From the nearest saved call that the replay has not come to."""
        if not any(row.kind == "model" for row in self._export.saved):
            return UNMETERED
        unused = [
            row.request
            for row in self._export.saved
            if row.request and row.key not in self._records.told and not self._records.skips(row)
        ]
        now = json.loads(request.text)
        found = [list(differences(json.loads(each.text), now, "request")) for each in unused[:8]]
        if not (nearest := min(filter(None, found), key=len, default=None)):
            return ""
        where, before, after = nearest[0]
        return f" It differs from a saved call at {where}:\n  saved: {before}\n  now:   {after}"


@contextmanager
def _no_word_of_paying_again() -> Iterator[None]:
    """The runtime warns that a changed request was paid for. Here it was not, or the user asked for that."""

    def wanted(record: logging.LogRecord) -> bool:
        return "mend" not in getattr(record, "fields", ())

    (logger := logging.getLogger("finch_agent")).addFilter(wanted)
    try:
        yield
    finally:
        logger.removeFilter(wanted)


class _Records(Replaying):
    """The export as a journal. It is never written to: what is new stays in memory."""

    def __init__(self, export: Export, journal: list[Saved], live: bool, trace: Trace) -> None:
        super().__init__()
        self.started_at, self.now = export.clock.started_at, export.clock.now
        self.rows = {row.key: self._entry(row) for row in journal}
        self.stopped: Stopped | None = None
        self.told: set[str] = set()
        self._export, self._journal, self._live, self._trace = export, journal, live, trace
        self._run: Run | None = None
        self._spared = False
        for sha256 in (row.facts["artifact"]["sha256"] for row in journal if row.kind == "file"):
            if export.file(sha256).is_file():
                self.kept[sha256] = export.file(sha256).read_bytes()

    def entries(self) -> Iterable[Entry]:
        self._run = Run.active
        return super().entries()

    def save(self, name: str, facts: Document, value: bytes = b"") -> None:
        self.tell_reached()
        if facts["state"] == "started" and not self._live:
            self.stop(
                f"The agent would run the once=True {name.partition('#')[0]}, which has no saved result. "
                f"That may book or pay for something a second time.\n{ALLOW}"
            )
        Memory.save(self, name, facts, value)  # without the pause that a test has after each step
        is_news = facts["state"] not in ("started", "pinned") and not name.startswith("diverged:")
        if is_news and not (self._spared and "model" in facts):
            self.told.add(name)
            self._trace(False, name, facts)

    def download(self, file: FilePart, sink: Path) -> None:
        if file.asset_id in self.inputs:  # of an answer that a test gave
            return super().download(file, sink)
        if not (source := self._export.file(file.sha256)).is_file():
            self.stop(f"The agent reads a buyer's file that the export lacks. Put a copy at {source}.")
        shutil.copyfile(source, sink)
        return None

    def check_path(self, completed: bool) -> None:
        """Today's agent may rightly leave out a step that the order had."""

    def check_requests(self) -> None:
        """Or a model call."""

    def stop(self, why: str) -> NoReturn:
        self.stopped = self.stopped or Stopped(why)
        if Run.active:
            Run.active.halt(crashed(self.stopped))
        raise self.stopped

    def spared(self, row: Saved | None) -> None:
        """Whether the model call that is under way was answered from the export."""
        self._spared = row is not None
        self.tell_reached()
        if row and row.key not in self.told:
            self.told.add(row.key)
            self._trace(True, row.key, row.facts)

    def skips(self, row: Saved) -> bool:
        return any(key in self.rows for key in row.facts.get("within", ()))

    def tell_reached(self) -> None:
        reached = self._run.reached if self._run else ()
        for row in self._journal:
            if row.key in reached and row.key not in self.told and row.facts["state"] != "waiting":
                self.told.add(row.key)
                self._trace(True, row.key, row.facts)

    def _entry(self, row: Saved) -> Entry:
        def value() -> bytes:
            self.tell_reached()
            return row.entry().value()

        return Entry(row.key, row.facts, value)
