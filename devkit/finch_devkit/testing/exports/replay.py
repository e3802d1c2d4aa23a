"""Today's agent, run on an exported order in this process.

It must cost nothing unless it is told that it may. A model call or an effect that the export lacks stops the
replay, even where a framework swallows exceptions. That goes for an effect that may repeat too: by now a PUT
would overwrite newer data, and an idempotency key may have expired. Any other step or read that has no result
runs, as far as its first effect, or a mended agent could never get further than the order did.

No timer runs, since one would go off in a debugger. The clock is the order's own, and waits are skipped.
"""

import json
import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NoReturn
from unittest.mock import patch
from zipfile import BadZipFile

from finch_agent.adapters.http import policy
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.adapters.models.records import nearest_difference
from finch_agent.durable.archives import Archive
from finch_agent.durable.call import Call
from finch_agent.durable.divergence import Divergence
from finch_agent.durable.outcomes import Ended, Outcome, Paused, Postponed, crashed
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.run import Run
from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.redaction import Secrets, redacted
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.execute import run_task
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.archives import copy_archive
from finch_devkit.testing.exports.choosing import choose
from finch_devkit.testing.exports.effects import stopping_effects
from finch_devkit.testing.exports.folder import Export, Saved, files_of, request_from
from finch_devkit.testing.exports.likeness import as_on_lambda, claim_alike, servers_alike
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.model.stand_in import standing_in
from finch_devkit.testing.replaying import Replaying, is_aside, names_of
from finch_devkit.testing.result import Result
from finch_devkit.testing.tasks import Job

MAX_IDLE_RUNS = 20  # waits are skipped, so more would only hammer whatever the agent is waiting for
ALLOW = "Pass --live (in a test, live=True) to allow it."
UNMETERED = " The order has none. With autosave=False, only an agent that has budget= or prices= stores them."
EFFECTS = {
    Kind.HTTP: "send the request {!r}, which has no saved reply. That may change or pay for something. "
    "If it only reads, name it in Agent(reads=[...]).",
    Kind.MCP: "make the MCP call {!r}, which has no saved result. That may change or pay for something, "
    "since its server does not mark it read-only.",
}
ONCE = (
    "run the once=True {1} {0!r}, which has no saved result. "
    "That may book or pay for something a second time."
)

# Told of each piece of work: whether it was saved, and its row.
Trace = Callable[[bool, Row], None]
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
        journal, spare = choose(export, again, live)
        self._spare = defaultdict[str | None, list[Saved]](list)
        for each in spare:
            self._spare[each.digest].append(each)
        hide = (secrets or Secrets()).for_screen
        self._redact: Callable[[str], str] = lambda text: as_on_lambda(hide(text))
        self._records = _Records(export, journal, live, trace, self._redact)
        super().__init__(agent, self._records, export.dispatch, {}, None)
        self._export, self._live, self._model = export, live, model
        self._served, self._idle_runs = Counter[str](), 0

    def start(self) -> Result:
        """An order that was canceled is canceled again, once the agent is past the saved work."""
        __tracebackhide__ = True
        status = self._export.order["status"]
        result = self.cancel() if status == "canceled" else self.wait()
        return self.wait() if (status, result.status) == ("expired", "input_required") else result

    def _run(self) -> Outcome:
        __tracebackhide__ = True
        records, rows = self._records, len(self._records.journal)
        self._served.clear()
        # A failed order may send requests to tidy up, unsaved. Here they would undo what the order did.
        tidies_up = policy.tidies_up
        with (
            patch.object(policy, "tidies_up", lambda *given: tidies_up(*given) and self._live),
            nullcontext() if self._live else stopping_effects(self._agent, records.refuse),
            standing_in(self._answer),
            servers_alike(each.row for each in self._export.saved),
        ):
            outcome = run_task(self._agent, self._dispatch(), records)
        records.tell_reached()
        if records.stopped:
            raise records.stopped
        if isinstance(outcome, Ended) and isinstance(outcome.cause, BaseException):
            raise outcome.cause
        self._idle_runs = 0 if len(records.journal) > rows else self._idle_runs + 1
        if isinstance(outcome, Paused | Postponed) and self._idle_runs >= MAX_IDLE_RUNS:
            return Paused(self._deadline)
        return outcome

    def _answer(self, request: Request) -> Reply | None:
        """For a call that the journal does not replay. None sends it to the real model."""
        masked = request_from(redacted(json.loads(request.text), self._redact))
        same = self._spare.get(masked.digest)
        turn, self._served[masked.digest] = self._served[masked.digest], self._served[masked.digest] + 1
        # A call that failed is tried several times, and the export has only the last reply.
        if same and (turn < len(same) or same[-1].row.error):
            saved = same[min(turn, len(same) - 1)]
            self._records.spared(saved.row)
            return saved.reply and saved.reply._replace(headers={**saved.reply.headers, "retry-after": "0"})
        self._records.spared(None)
        if not (self._model or self._live):
            self._records.stop(
                f"The agent makes a call to the model {request.model!r} that the order did not save."
                f"{self._difference(masked)}\n{ALLOW} In a test, finch.model can answer it."
            )
        return self._model(request) if self._model else None

    def _difference(self, request: Request) -> str:
        """From the nearest saved call that the replay has not come to."""
        if not any(each.row.kind is Kind.MODEL for each in self._export.saved):
            return UNMETERED
        unused = [each for each in self._export.saved if each.reply and self._records.is_ahead(each.row)]
        earlier = (json.loads(saved.text) for each in unused[:8] if (saved := each.request))
        if not (nearest := nearest_difference(earlier, json.loads(request.text))):
            return ""
        where, before, after = nearest
        return f" It differs from a saved call at {where}:\n  saved: {before}\n  now:   {after}"


class _AnyPath(Divergence):
    """Today's agent may rightly leave saved work behind. `Replay` stops whatever would cost money."""

    def obstacles(self, call: Call, within: tuple[str, ...]) -> list[Row]:
        return []

    def mark(self, call: Call, within: tuple[str, ...]) -> None:
        pass


class _Records(Replaying):
    """The export as a journal. It is never written to: what is new stays in memory."""

    def __init__(
        self, export: Export, journal: list[Saved], live: bool, trace: Trace, redact: Callable[[str], str]
    ) -> None:
        super().__init__()
        self.started_at, self.time = export.clock.started_at, export.clock.now
        self._saved = {each.row.key: each for each in journal}
        # Each value is a key for `load`, as a large one is in a real journal.
        self.journal = {key: each.row._replace(value=key) for key, each in self._saved.items()}
        self.stopped: Stopped | None = None
        self._export, self._live, self._trace, self._redact = export, live, trace, redact
        self._told: set[str] = set()
        self._places = {key: number for number, key in enumerate(self._saved)}
        self._read, self._passed = 0, set[str]()  # how much of the run's history, and what of it is untold
        self._telling = threading.Lock()
        self._spared = False
        self._archives = {row.changes: row for row in self.journal.values() if row.changes}
        self._numbers: dict[str, int] = {}  # of those that have been put back
        self._changed_at = 0  # when this replay last stored an archive of its own
        for sha256 in files_of(self.journal.values()):
            if export.file(sha256).is_file():
                self.kept[sha256] = export.file(sha256).read_bytes()

    def rows(self) -> list[Row]:
        rows, self._read = super().rows(), 0
        if self.run:
            vars(self.run.ledger)["claim"] = partial(claim_alike, self.run.ledger, self._redact)
        if self.run and self._export.error_code != "replay_diverged":  # that order must fail as it did
            self.run.divergence = _AnyPath(self.run.ledger, self, self.run.write)
        return rows

    def load(self, stored: bytes | str) -> bytes:
        self.tell_reached()
        is_compared = self._export.error_code == "replay_diverged"  # otherwise no run reads a saved request
        return stored if isinstance(stored, bytes) else self._saved[stored].value(with_request=is_compared)

    def save(self, row: Row, fenced: bool = False, progress: bool = False) -> None:
        self.tell_reached()
        if row.effect and row.state is State.STARTED and not self._live:
            self.refuse(row.kind, names_of(row)[-1])
        self._changed_at = time.time_ns() if row.changes else self._changed_at
        Memory.save(self, row)  # without the pause that a test has after each step
        is_news = row.state is not State.STARTED and row.kind not in (Kind.DIVERGED, Kind.REPLY)
        is_unsent = row.kind is Kind.MODEL and (self._spared or (self.stopped and not row.finished))
        if is_news and not (is_aside(row) or is_unsent):
            self._told.add(row.key)
            self._trace(False, row)

    def fetch(self, sha256: str, sink: Path) -> None:
        """The engine puts no archive back over a newer one, so work that was done again must seem older."""
        if sha256 not in self._archives:
            return super().fetch(sha256, sink)
        source, row = self._export.file(sha256), self._archives[sha256]
        try:
            with source.open("rb") as file:
                number = Archive(file).number
            if self._changed_at:  # a nanosecond for each millisecond keeps the export's in their order
                number = self._changed_at + number // 10**6 - int(self.started_at * 1000)
            number = self._numbers.setdefault(sha256, number)
            return copy_archive(source, sink, lambda index: index | {"number": number})
        except (OSError, BadZipFile, LookupError, ValueError):
            self.stop(
                f"The export lacks the files that the {row.kind} {row.name!r} changed, since {source} is "
                "missing or damaged. Export the order again, or pass --again with that name."
            )

    def upload(self, slot: Slot, artifact: Artifact, tried_before: bool) -> None:
        if artifact.sha256 not in self.kept:
            self.stop(
                f"The export lacks the agent's file {artifact.filename!r}. Pass --again with its name, "
                f"or put a copy at {self._export.file(artifact.sha256)}."
            )

    def download(self, file: FilePart, sink: Path) -> None:
        if file.asset_id in self.inputs:  # of an answer that a test gave
            return super().download(file, sink)
        if not (source := self._export.file(file.sha256)).is_file():
            self.stop(f"The agent reads a buyer's file that the export lacks. Put a copy at {source}.")
        shutil.copyfile(source, sink)
        return None

    def check(self, outcome: Outcome) -> None:
        """Today's agent may rightly leave out a step or a model call that the order had."""

    def refuse(self, kind: Kind, name: str) -> NoReturn:
        self.stop(f"The agent would {EFFECTS.get(kind, ONCE).format(name, kind)}\n{ALLOW}")

    def stop(self, why: str) -> NoReturn:
        self.stopped = self.stopped or Stopped(why)
        if Run.active:
            Run.active.halt(crashed(self.stopped))
        raise self.stopped

    def spared(self, row: Row | None) -> None:
        """Whether the model call that is under way was answered from the export."""
        self._spared = row is not None
        self.tell_reached()
        if row:
            self._tell(row)

    def is_ahead(self, row: Row) -> bool:
        """Whether the replay has neither come to it, nor will skip it with its step."""
        return row.key not in self._told and not any(key in self.journal for key in row.within)

    def tell_reached(self) -> None:
        if not self.run:
            return
        with self._telling:
            new = self.run.ledger.history[self._read :]
            self._read += len(new)
            self._passed.update(key for key in new if key in self._saved)
            reached = sorted(self._passed & self.run.ledger.claimed, key=self._places.__getitem__)
            self._passed.difference_update(reached)
        for row in (self._saved[key].row for key in reached):
            if row.state is not State.WAITING:
                self._tell(row)

    def _tell(self, row: Row) -> None:
        if row.key not in self._told:
            self._told.add(row.key)
            self._trace(True, row)
