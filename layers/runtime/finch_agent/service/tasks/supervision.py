"""A running task's link to its record: progress out, and news of a cancel or of a newer run in."""

import threading
from contextlib import suppress
from typing import Any

from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.lifecycle import Status
from finch_agent.sandbox.parent.ports import Ports
from finch_agent.sdk.errors import Fail
from finch_agent.sdk.replay.ports import FINISHED, GRACE_SECONDS
from finch_agent.service.backend import Backend
from finch_agent.service.tasks.transitions import advance, announce
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.journal import Row
from finch_agent.storage.payloads import Stored
from finch_agent.storage.table import Conflict
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Change
from finch_agent.storage.warm import Known
from finch_agent.telemetry import logger

WATCH_SECONDS = 1.25  # with a tick and the grace, a cancel stops a step within 3 s
GLANCE_SECONDS = 0.25  # a look that takes longer is acted on at a later tick
REST_SECONDS = 5  # after a look has failed


class TaskPorts(Ports):
    def __init__(
        self, backend: Backend, task: TaskRecord, known: Known, until: float, cut_short: bool
    ) -> None:
        """`cut_short` says that the run before this one was killed, and did not pause."""
        journal, clock = backend.tasks.journal(task), backend.clock
        super().__init__(clock, backend.payloads, journal, lambda: backend.transfers(task.wire), until)
        self.task, self._backend, self._run_id = task, backend, task.run_id
        self._cleaning, self._cut_short, self._overtaken = task.ended_at is not None, cut_short, False
        self._look_at, self._resting_until = clock.now() + WATCH_SECONDS, 0.0
        self._announce_at = self._look_at
        self._grace: float = GRACE_SECONDS
        self._grace_from: float | None = None
        self._looking: threading.Thread | None = None
        self._known, self._lock = known, threading.Lock()

    @property
    def ended_at(self) -> float | None:
        expired = self._clock.now() >= self.task.deadline  # even if DynamoDB cannot be told
        return self.task.ended_at or (self.task.deadline if expired else None)

    @property
    def interrupting(self) -> bool:
        # A clean-up run hears of the end where the task had paused. If it had not, there is no such place.
        return self.ended_at is not None and (self._cut_short or not self._cleaning)

    @property
    def out_of_grace(self) -> bool:
        return self._grace_from is not None and self._clock.now() > self._grace_from + self._grace

    def watch(self) -> None:
        """Looks in a thread, since DynamoDB may hang, and the caller keeps the time."""
        is_due = self._clock.now() >= self._look_at and self.task.ended_at is None
        if is_due and not (self._looking and self._looking.is_alive()):
            self._looking = threading.Thread(target=super().serve, args=("checkpoint", (None,)), daemon=True)
            self._looking.start()
            self._looking.join(GLANCE_SECONDS)
        if self._grace_from is None and (self._overtaken or (self.ended_at and not self._cleaning)):
            self._grace_from = self._clock.now()

    def allow(self, seconds: float) -> None:
        self._grace_from, self._grace = self._grace_from and self._clock.now(), seconds

    def checkpoint(self, progress: Document | None) -> None:
        """Progress that cannot be written is dropped: it is not worth holding up the work."""
        if self._clock.now() < self._resting_until:
            return
        try:
            self._look(progress)
        except Unavailable as error:
            logger.warning("could not look at the task, or write its progress", cause=str(error))
            self._resting_until = self._clock.now() + REST_SECONDS

    def serve(self, name: str, arguments: tuple[Any, ...]) -> tuple[Any, float | None]:
        result, _ = super().serve(name, arguments)
        if isinstance(result, Fail):  # Finch closes the files and slots of a canceled task
            super().serve("checkpoint", (None,))
        return result, self.ended_at

    def load(self, stored: Stored) -> bytes:
        self._known.add(stored, value := self._known.values.get(stored) or super().load(stored))
        return value

    def _read(self) -> list[Row]:
        if self._known.rows is None:
            self._known.rows = {row.name: row for row in super()._read()}
        return list(self._known.rows.values())

    def _store(self, row: Row, value: bytes) -> None:
        self._known.unsure.append(row)
        super()._store(row, value)
        self._known.add(row.value, value)
        if self._known.rows is not None:
            self._known.rows[row.name] = row
        self._known.unsure.remove(row)

    def _look(self, progress: Document | None) -> None:
        def decide(task: TaskRecord) -> Change | None:
            if task.run_id != self._run_id:
                self._overtaken = True
                raise Conflict
            is_news = progress and task.status is Status.WORKING and task.latest.detail != encode(progress)
            return Change(Status.WORKING, progress) if is_news else None

        with self._lock:
            self._look_at = self._clock.now() + WATCH_SECONDS
            self.task = advance(self._backend, self._backend.tasks.reread(self.task), decide)
            if self._clock.now() >= self._announce_at:
                announce(self._backend, self.task)

    def _write(self, row: Row) -> None:
        """A save on the condition that the task is live is also a look at it, for no further call."""
        row = row._replace(facts=row.facts | {"run": self.task.fence})
        new_step, began = row.facts["state"] in FINISHED, self._clock.now()
        if self.task.ended_at is None:
            with suppress(Conflict):
                self._journal.save(row, new_step, live=True)
                if not self.task.just_begun:  # that takes a real look
                    self._look_at = began + WATCH_SECONDS
                return
            self._look(None)
        self._journal.save(row, new_step)
