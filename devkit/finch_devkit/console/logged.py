"""What only the log knows of a task: the steps that have no row yet, and how each run of its handler ended.

A step is written once, at its end, so one that is running or that killed its process has no row. On AWS
lines come late, and each worker's in its own time. So all of them are read afresh whenever they are needed,
and a line is tied to its run by the worker's request ID.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from finch_agent.durable.row import Kind, Row, State
from finch_agent.events import Event
from finch_agent.service.tasks.schedule import CRASHED
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.feed import Item
from finch_devkit.operate.logs import Line
from finch_devkit.operate.orders.steps import Step
from finch_devkit.stack.display import last_error

WORKER_DIED = "Its worker died. It may have run out of memory or of time."
SAVING = "saving"  # the step has ended, and its row is on the way


@dataclass
class Run:
    at: float = 0  # when it ended
    how: str = ""  # as the worker says. One that died says nothing
    death: str = ""  # what ended its process
    replayed: int = 0


@dataclass
class _Try:
    row: Row
    at: float
    run: Run
    has_ended: bool = False


class Logged:
    def __init__(self, lines: Iterable[Line]) -> None:
        self.ended: dict[int, Run] = {}  # by number
        self._runs = defaultdict[str, Run](Run)  # by request, oldest first
        self._tries: dict[str, list[_Try]] = {}
        for at, line in sorted(lines, key=lambda each: each[0]):
            with suppress(LookupError, TypeError, ValueError):  # the agent can print anything
                self._hear(line, at)

    def steps(self, task: TaskRecord) -> Iterator[Step]:
        """The latest try of each. Its `earlier_errors` are the deaths that no row tells of."""
        for tries in self._tries.values():
            *before, death = (self._death(each, task) for each in tries)
            last, others = tries[-1], [each for each in dict.fromkeys(before) if each not in ("", death)]
            earlier = "\n".join(f"In an earlier run: {each}" for each in others)
            row = last.row._replace(error=death, earlier_errors=earlier)
            row = row._replace(tries=len(tries)) if any(before) else row
            if last.has_ended:
                yield Step(row, "" if last.run.how else SAVING, last.at)
            elif death or last.run.how or not task.run_id:
                yield Step(row, "failed" if death else "interrupted", last.at, max(last.at, last.run.at))
            else:
                yield Step(row, "running", last.at)

    def _hear(self, line: Item, at: float) -> None:
        request = line.get("request_id", "")
        match Event.of(line):
            case Event.STEP_STARTED:
                head = str(line["step"]), Kind(line["kind"]), str(line["label"]), State.WAITING
                within, tries = tuple(map(str, line["within"])), int(line.get("tries") or 0)
                row = Row(*head, within=within, tries=tries)
                self._tries.setdefault(row.key, []).append(_Try(row, at, self._runs[request]))
            case Event.STEP_ENDED:
                # The log cuts a URL in a name to its host, so steps that overlap may share a key.
                for each in self._tries[line["step"]]:
                    each.has_ended |= each.run is self._runs[request]
            case Event.REPLAYED:
                self._runs[request].replayed = int(line["calls"])
            case Event.RUN_KILLED:
                self._runs[request].death = str(line["cause"])
            case Event.RUN_TIMED_OUT:
                self._runs[request].death = "The run was stopped at its time limit."
            case Event.AGENT_FAILED if (error := last_error(str(line["cause"]))).startswith("SystemExit"):
                self._runs[request].death = error
            case Event.RUN_ENDED:
                run = self.ended[int(line["run"])] = self._runs[request]
                run.at, run.how = at, str(line["outcome"])

    def _death(self, attempt: _Try, task: TaskRecord) -> str:
        run = attempt.run
        was_stopped = task.status in ("canceled", "expired") and run.at >= (task.ended_at or 0)
        if attempt.has_ended or was_stopped:
            return ""
        is_replaced = run is not next(reversed(self._runs.values())) or (task.cause or "").startswith(CRASHED)
        return run.death or (WORKER_DIED if is_replaced and not run.how else "")
