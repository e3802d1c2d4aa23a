"""Every read and write of a task's own item and its request, each with its condition.

A task's state changes only through `apply`, which needs the task to be as it was read. The rest is its
execution's bookkeeping. That must never make a change of state start over, so it leaves `sequence` and
`fence` alone, and has conditions of its own.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pynamodb.expressions.condition import Condition

from finch_agent.durable.row import Row
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.lifecycle import Status, check_transition
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.journal import Journal
from finch_agent.storage.payloads import INLINE_BYTES, Payloads, Stored
from finch_agent.storage.record import Count, Key, PayloadAttribute, Record, Write
from finch_agent.storage.table import Conflict, R, Table
from finch_agent.storage.task_record import Event, TaskRecord, task_key

# Progress rewrites the item, and a write is billed on all of it: only an ending may be large.
LIVE_INLINE_BYTES = 2048
MAX_UNSENT = 100


class RequestRecord(Record):
    FORMATS = (1,)

    body = PayloadAttribute()


class Change(NamedTuple):
    """One write: a new status with its event (unless `status` is None), other attributes, other items."""

    status: Status | None
    detail: Document | None = None
    values: Mapping[str, Any] = {}
    also: Sequence[Write] = ()


class Tasks:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table, self._payloads = table, payloads

    def creation(self, task: TaskRecord, request: bytes) -> list[Write]:
        body = self._payloads.store(request)
        return [task.put(), RequestRecord.at(_request_key(task), body=body, expires_at=task.expires_at).put()]

    def get(self, task_id: str) -> TaskRecord | None:
        return self._table.get(TaskRecord, task_key(task_id))

    def reread(self, task: TaskRecord) -> TaskRecord:
        return self._existing(TaskRecord, task.key)

    def request(self, task: TaskRecord) -> Any:
        return json.loads(self._payloads.load(self._existing(RequestRecord, _request_key(task)).body))

    def detail(self, event: Event) -> Any:
        return json.loads(self._payloads.load(event.detail))

    def journal(self, task: TaskRecord) -> Journal:
        """The task's rows. They can be saved for as long as the run that `task` shows is the current one."""

        def fence(progress: bool, live: bool) -> Write:
            values = {"run_id": task.run_id} | ({"stalls": 0, "retries": 0} if progress else {})
            ours = (TaskRecord.fence == task.fence) & TaskRecord.run_id.exists()
            return task.amend(values, ours & TaskRecord.ended_at.does_not_exist() if live else ours)

        return Journal(self._table, task, "journal#", fence)

    def answer(self, task: TaskRecord, content: Stored | None) -> Write:
        """For a Change's `also`: the answer to the open question or, with no content, its timeout."""
        row = Row.read(str(task.question), {"state": "done", "timed_out": content is None, "run": task.fence})
        row = row._replace(value=content or b"[]", question=task.latest.detail)
        return self.journal(task).record(row).rewrite()

    def apply(self, task: TaskRecord, change: Change, now: float) -> tuple[TaskRecord, bool]:
        """Write a change if the task is still as it was read. Returns the task now, and whether we wrote."""
        write_id = os.urandom(8).hex()
        values = {**self._transition(task, change, now), **change.values, "write_id": write_id}
        unchanged = (TaskRecord.sequence == task.sequence) & (TaskRecord.fence == task.fence)
        try:
            if not change.also:
                return self._amend(task, values, unchanged), True
            self._table.transact(task.amend(values, unchanged), *change.also)
        except Conflict:
            task = self.reread(task)
            return task, task.write_id == write_id
        return self.reread(task), True

    def hand_to(self, task: TaskRecord, generation: int) -> TaskRecord:
        """Make this generation of execution the task's driver, unless it or a later one already is."""
        values = {"generation": generation, "laps": 0, "heard_at": self._table.clock.now()}
        with suppress(Conflict):
            return self._amend(task, values, TaskRecord.generation < generation)
        return self.reread(task)

    def keep_on(self, task: TaskRecord, code: str) -> TaskRecord:
        """Raises Conflict once a later run has begun."""
        return self._amend(task, {"code": code}, TaskRecord.fence == task.fence)

    def forget_token(self, task: TaskRecord, token: str) -> None:
        """After it has been answered. A newer token, which its branch may have stored by now, stays."""
        name = "work_token" if token == task.work_token else "callback_token"
        with suppress(Conflict):
            self._table.write(task.amend({name: None}, task.get_attributes()[name] == token))

    # These four raise Conflict once a later generation drives the task.

    def park_work(self, task: TaskRecord, token: str) -> TaskRecord:
        return self._lap(task, work_token=token)

    def park_callbacks(self, task: TaskRecord, token: str) -> TaskRecord:
        return self._lap(task, callback_token=token)

    def count_refusal(self, task: TaskRecord) -> TaskRecord:
        return self._lap(task, refusals=task.refusals + 1)

    def mark_sent(self, task: TaskRecord, event: Event) -> TaskRecord:
        not_back = TaskRecord.sent <= event.sequence
        return self._amend(task, {"sent": event.sequence, "refusals": 0}, _same_driver(task) & not_back)

    def _lap(self, task: TaskRecord, **values: object) -> TaskRecord:
        lap = {"laps": Count(1), "heard_at": self._table.clock.now()}
        return self._amend(task, values | lap, _same_driver(task))

    def _amend(self, task: TaskRecord, values: Mapping[str, Any], condition: Condition) -> TaskRecord:
        return self._table.write_and_read(TaskRecord, task.amend(values, condition))

    def _transition(self, task: TaskRecord, change: Change, now: float) -> dict[str, Any]:
        if change.status is None:
            return {}
        check_transition(task.status, change.status)
        inline = INLINE_BYTES if change.status.terminal else LIVE_INLINE_BYTES
        event = Event(
            task.sequence + 1, change.status, self._payloads.store(encode(change.detail or {}), inline)
        )
        unsent = task.unsent
        if event.status is Status.WORKING and unsent and unsent[-1].status is Status.WORKING:
            unsent = unsent[:-1]
        events = [*unsent, event][-MAX_UNSENT:]
        values = {"status": event.status, "sequence": event.sequence, "events": events, "question": None}
        # The agent's clean-up is due at once, and has retries of its own.
        ending = {"ended_at": min(now, task.deadline), "due_at": now, "retries": 0}
        return values | ending if event.status.terminal else values

    def _existing(self, kind: type[R], key: Key) -> R:
        if record := self._table.get(kind, key):
            return record
        raise Unavailable("the task's records have expired")


def _same_driver(task: TaskRecord) -> Condition:
    return TaskRecord.generation == task.generation


def _request_key(task: TaskRecord) -> Key:
    return Key(task.pk, "request")
