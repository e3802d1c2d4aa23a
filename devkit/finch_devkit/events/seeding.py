"""A task for a sample to act on. No execution drives it, so it stays as it is until the sample runs."""

from finch_agent.clock import Clock
from finch_agent.durable.outcomes import Asked
from finch_agent.protocol import replies
from finch_agent.protocol.dispatch import read_dispatch
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.lifecycle import Status
from finch_agent.service.tasks import schedule
from finch_agent.storage.invocations import Claim
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Change
from finch_devkit.operate import explained, keyring
from finch_devkit.operate.local import DevStack
from finch_devkit.operate.records import Records


def seed_task(stack: DevStack, request: Document, status: Status) -> str:
    clock, dispatch = Clock(), read_dispatch(request, stack.wire)
    keys = keyring.entries(stack.keyring.read(), keyring.KEYS)
    now, expires_at = clock.now(), int(dispatch.deadline) + 86400
    key_id = stack.ready.key_id
    revision = max((each["revision"] for each in keys if each["key_id"] == key_id), default=0)
    task = TaskRecord.queued(dispatch, stack.wire, key_id, revision, now, expires_at)
    with explained("store the sample's task"):
        records = Records(stack, clock)
        claim = Claim.for_task(task.invocation_id, expires_at, task.task_id)
        records.invocations.open(claim, None, now, *records.tasks.creation(task, encode(request)))
        for change in _changes(task, status, now):
            task, _ = records.tasks.apply(task, change, now)
    return task.task_id


def _changes(task: TaskRecord, status: Status, now: float) -> list[Change]:
    if status is Status.QUEUED:
        return []
    if status is Status.INPUT_REQUIRED:
        asking = schedule.ask(task, Asked({"sample": "Shall I go on?"}, "question:sample"), now)
        last = asking._replace(values={**asking.values, "due_at": task.deadline})
    else:
        last = Change(status, replies.completion([{"type": "text", "text": "A sample result."}], [], now))
    return [Change(Status.WORKING), last]
