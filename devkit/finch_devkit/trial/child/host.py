"""The engine's host in a trial. It gives a `once` call its recorded result, and a question its answer."""

import inspect
import math
import shutil
import time
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

from finch_agent.adapters.programs.outside import PREFIX
from finch_agent.durable import identity
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call
from finch_agent.durable.ledger import Ledger
from finch_agent.durable.outcomes import Asked, Paused
from finch_agent.durable.row import Kind, Row, Usage
from finch_agent.durable.run import Run
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document
from finch_devkit.testing.exports.archives import copy_archive
from finch_devkit.testing.exports.folder import Export, Saved
from finch_devkit.testing.memory import Memory
from finch_devkit.trial.child.guard import Guard
from finch_devkit.trial.child.recorded import Place, Recorded, is_a_servers
from finch_devkit.trial.news import How, News

RESULT = ("state", "awaited", "encoding", "error", "lost", "files", "changes")  # of a row, beside its value


class Host(Memory):
    """The clock is today's, less the sleeps: the order's own would not agree with what a step reads."""

    def __init__(self, export: Export, recorded: Recorded, guard: Guard) -> None:
        super().__init__()
        self._export, self._recorded, self._guard = export, recorded, guard
        self.worker_ends_at = self.wait_seconds = math.inf
        self.deadline = self.started_at + export.clock.deadline - export.clock.started_at
        self.skipped = self._unpaid = 0.0
        self.run: Run | None = None
        self._numbers: dict[str, int] = {}
        # With the order's seed, the IDs and keys that the agent draws are those that it sent.
        for row in (each.row for each in export.saved if each.row.kind is Kind.CLOCK):
            seeds = tuple(each for each in row.readings if each[0] == "seed")
            self.journal[row.key] = row._replace(readings=seeds)

    def now(self) -> float:
        return time.time() + self.skipped

    def pace(self, seconds: float) -> float:
        """A model or a service that is asked again must be given its time."""
        return seconds

    def rows(self) -> list[Row]:
        self.run = run = Run.active
        vars(run.ledger)["claim"] = partial(self._claim, run)
        run.ledger.usd -= self._unpaid
        self._guard.tell(News.BEGAN, tmp=str(run.context.tmp))
        return super().rows()

    def save(self, row: Row, fenced: bool = False, progress: bool = False) -> None:
        """A `spend` costs nothing if, so far, the export has answered every call."""
        is_paid = row.kind is not Kind.SPEND or self._guard.may_have_paid or not self._guard.has_stood_in
        self._put(row, is_paid)
        if row.usage:
            self._guard.tell(News.COST, key=row.key, facts=row._replace(readings=()).facts(), is_paid=is_paid)

    def ask(self, asked: Asked) -> Row:
        if asked.name not in self.journal:
            words = "\n".join(asked.questions.values())
            saved = self._recorded.take(("answer", str(is_a_servers(asked.name.partition(":")[2]))))
            if saved is None or (saved.row.timed_out and asked.timeout is None):
                self._guard.stop(f"The buyer gave no answer for this question: {words}")
            self._guard.tell(News.ANSWER, question=words, key=saved.row.key)
            row = Row.read(asked.name, {"state": "done", "timed_out": saved.row.timed_out})
            self.save(row._replace(value=saved.value()))
        return self.journal[asked.name]

    def download(self, file: FilePart, sink: Path) -> None:
        shutil.copyfile(self._file(file.sha256, "a buyer's file"), sink)

    def fetch(self, sha256: str, sink: Path) -> None:
        """The engine puts no archive back over a newer one, so a recorded one is dated now."""
        if sha256 in self.kept:
            return super().fetch(sha256, sink)
        source = self._file(sha256, "the files of a call")
        number = self._numbers.setdefault(sha256, time.time_ns())
        try:
            return copy_archive(source, sink, lambda index: index | {"number": number, "shared_with": []})
        except (BadZipFile, ValueError):
            self._guard.stop(f"{source} is damaged. Export the order again.")

    def _claim(self, run: Run, call: Call, branch: str) -> str:
        key, saved = Ledger.claim(run.ledger, call, branch), None
        if key in run.ledger.rows:
            return key
        if call.kind is Kind.SLEEP and call.lasts:
            self.skipped, call.lasts = self.skipped + call.lasts, 0
            if self.now() >= self.deadline:
                run.halt(Paused(self.deadline))
        elif call.effect and call.kind in (Kind.STEP, Kind.TOOL):
            saved = self._effect(call)
        # What it waits for was set going by a recorded effect, and the service may have forgotten that.
        elif (
            call.every
            and not self._guard.has_acted
            and (saved := self._recorded.take((call.kind, call.name)))
        ):
            self._guard.read(saved.row.key)
        if saved:
            self._put(self._result(call, saved)._replace(key=key, within=here().within, branch=branch), False)
            run.ledger.put(self.journal[key])
        return key

    def _effect(self, call: Call) -> Saved | None:
        """None if it is to be made for real."""
        guard, name, arguments = self._guard, call.name, call.arguments or _shown(call)
        places: list[Place] = [(call.kind, name, call.content), ("function", call.tool, call.content)]
        places += [(call.kind, name), ("function", call.tool)]
        # Another program makes such a call itself, so it cannot be handed a result.
        if name.startswith(PREFIX) or (saved := self._recorded.take(*places)) is None:
            what = f"run the once=True {call.kind} {name!r}, which has no recorded result"
            guard.let_through(guard.allows(name), name, what, name, arguments)
            return None
        contents = call.content, saved.row.content
        if any(each == "" or each.startswith("step:") for each in contents):  # it is known only by its name
            how = How.UNCOMPARED
        elif contents[0] != contents[1]:
            how = How.CHANGED
        else:
            how = How.UNCOMPARED if _is_closure(call) else How.SAME
        guard.tell(News.EFFECT, name=name, how=how, arguments=arguments, key=saved.row.key)
        return saved

    def _result(self, call: Call, saved: Saved) -> Row:
        """With what was spent inside it, for the handler's own budget and its `spent`."""
        for file in (row := saved.row).files:
            self.kept[file.sha256] = self._file(file.sha256, f"the file {file.name!r}").read_bytes()
        usd = sum(each.row.usd for each in self._export.saved if row.key in each.row.within)
        kept: Document = {each: getattr(row, each) for each in RESULT}
        kept |= {"effect": call.effect, "tool": call.tool, "content": call.content, "value": saved.value()}
        return Row("", call.kind, call.name, started_at=self.now(), usage=Usage(usd) if usd else None, **kept)

    def _put(self, row: Row, is_paid: bool) -> None:
        """The trial's budget holds only what is really paid. A handler's own holds all, as when deployed."""
        self.time = self.now()
        Memory.save(self, row)
        if is_paid and row.usage:
            self._guard.paid[row.key] = row.usd
        elif not is_paid and self.run and self.is_the_trials(self.run):
            self.run.ledger.usd -= row.usd
            self._unpaid += row.usd

    def is_the_trials(self, run: Run) -> bool:
        """Whether that run's budget is, and not its handler's own."""
        return bool(run.watch and run.watch.options.budget == self._guard.budget)

    def _file(self, sha256: str, what: str) -> Path:
        if not (path := self._export.file(sha256)).is_file():
            self._guard.stop(f"The export lacks {what}. Put a copy at {path}.")
        return path


def _is_closure(call: Call) -> bool:
    """What it has captured is no part of its identity."""
    return bool(getattr(inspect.unwrap(getattr(call.work, "func", call.work)), "__closure__", None))


def _shown(call: Call) -> str:
    """The arguments of a step."""
    given = enumerate(getattr(call.work, "args", ()), 1)
    return identity.shown({f"#{number}": each for number, each in given} | getattr(call.work, "keywords", {}))
