"""A running task's link to its record: progress and questions go out, and news of the task comes in."""

import threading
from functools import partial
from typing import Any

from finch_agent.durable.outcomes import Asked, Pause
from finch_agent.durable.ports import GRACE_SECONDS
from finch_agent.durable.row import Row
from finch_agent.errors import Fail
from finch_agent.protocol.documents import MIB, Document, encode
from finch_agent.protocol.lifecycle import Status
from finch_agent.sandbox.parent.ports import Ports
from finch_agent.service.backend import Backend
from finch_agent.service.tasks import schedule
from finch_agent.service.tasks.transitions import Decision, advance, announce
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.payloads import Stored
from finch_agent.storage.table import Conflict
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Change
from finch_agent.telemetry import logger

WATCH_SECONDS = 1.25  # with a tick and the grace, a cancel stops a step within 3 s
GLANCE_SECONDS = 0.25  # a look that takes longer is acted on at a later tick
REST_SECONDS = 5  # after a look has failed
KEPT_BYTES = 16 * MIB  # of payloads, for the task's next replay


class TaskPorts(Ports):
    def __init__(
        self, backend: Backend, task: TaskRecord, until: float, cut_short: bool, limited: bool
    ) -> None:
        """`cut_short`: the run before this one was killed, and did not pause. `limited`: it has a permit."""
        journal, clock = backend.tasks.journal(task), backend.clock
        super().__init__(clock, backend.payloads, journal, lambda: backend.transfers(task.wire), until)
        self.task, self._backend, self._run_id = task, backend, task.run_id
        self._cleaning, self._cut_short, self._overtaken = task.ended_at is not None, cut_short, False
        self._look_at, self._resting_until = clock.now() + WATCH_SECONDS, 0.0
        self._announce_at = self._look_at
        self._grace: float = GRACE_SECONDS
        self._grace_from: float | None = None
        self._looking: threading.Thread | None = None
        self._got_on, self._lock = False, threading.Lock()
        self._limited, self._count_at = limited, dict[str, float]()
        self._loaded = backend.loaded(task.pk)
        self._room = KEPT_BYTES - sum(map(len, list(self._loaded.values())))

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

    def load(self, stored: Stored) -> bytes:
        """A payload is named by its hash, so the copy that this task's last replay read is still good."""
        if isinstance(stored, bytes):
            return stored
        if (value := self._loaded.get(stored)) is None:
            value = super().load(stored)
            if len(value) <= self._room:
                self._loaded[stored], self._room = value, self._room - len(value)
        return value

    def allow(self, seconds: float) -> None:
        self._grace_from, self._grace = self._grace_from and self._clock.now(), seconds

    def checkpoint(self, progress: Document | None) -> None:
        """Progress that cannot be written is dropped: it is not worth holding up the work."""

        def report(task: TaskRecord) -> Change | None:
            is_news = progress and task.status is Status.WORKING and task.latest.detail != encode(progress)
            return Change(Status.WORKING, progress) if is_news else None

        self._glance(report)

    def ask(self, asked: Asked) -> Row | Pause | None:
        def decide(task: TaskRecord) -> Change | None:
            now = self._clock.now()
            if task.status is Status.WORKING and task.asked != asked.name:
                return schedule.ask(task, asked, now)
            if task.status is Status.INPUT_REQUIRED and now >= (task.answer_by or task.deadline):
                return Change(Status.WORKING, also=[self._backend.tasks.answer(task, None)])
            return None

        self._glance(decide)
        if self.task.status is Status.INPUT_REQUIRED and self._is_in_the_way(asked):
            return Pause(asked)
        is_closed = self.task.asked == asked.name and self.task.status is Status.WORKING
        return self._outlast(partial(self._journal.get, asked.name)) if is_closed else None

    def serve(self, name: str, arguments: tuple[Any, ...]) -> tuple[Any, float | None]:
        result, _ = super().serve(name, arguments)
        if isinstance(result, Fail):  # Finch closes the files and slots of a canceled task
            super().serve("checkpoint", (None,))
        return result, self.ended_at

    def _is_in_the_way(self, asked: Asked) -> bool:
        """Whether this worker, which only waits for the buyer, leaves none free for another task."""
        now = self._clock.now()
        if not self._limited or now < self._count_at.setdefault(asked.name, now + WATCH_SECONDS):
            return False
        try:
            self._count_at[asked.name] = now + WATCH_SECONDS
            return self._backend.permits.read().no_worker_is_free
        except Unavailable:  # `_glance` reports the outage
            return False

    def _glance(self, decide: Decision) -> None:
        if self._clock.now() < self._resting_until:
            return
        try:
            self._look(decide)
        except Unavailable as error:
            logger.warning("could not look at the task, or write to it", cause=str(error))
            self._resting_until = self._clock.now() + REST_SECONDS

    def _look(self, decide: Decision = lambda _: None) -> None:
        def as_its_run(task: TaskRecord) -> Change | None:
            if task.run_id != self._run_id:
                self._overtaken = True
                raise Conflict
            return decide(task)

        with self._lock:
            self._look_at = self._clock.now() + WATCH_SECONDS
            self.task = advance(self._backend, self._backend.tasks.reread(self.task), as_its_run)
            if self._clock.now() >= self._announce_at:
                announce(self._backend, self.task)

    def _write(self, row: Row, fenced: bool, progress: bool) -> Row | None:
        """A run's first progress is fenced too, since the task's item counts the runs that made none."""
        row, progress = row._replace(run=self.task.fence), progress and not self._got_on
        if not (fenced or progress):
            return self._journal.save(row)
        try:  # on the condition that the task is live, which makes this a look at it for no further call
            winner = self._journal.save(row, True, progress, live=self.task.ended_at is None)
        except Conflict:
            self._look()
            winner = self._journal.save(row, True, progress)
        self._got_on |= progress and winner is None
        return winner
