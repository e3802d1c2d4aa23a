"""A stack's tasks and invocations, read with the runtime's own storage code. Nothing here writes."""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, cast

from finch_agent.clock import Clock
from finch_agent.protocol.lifecycle import MAX_TASK_SECONDS, Status
from finch_agent.service.tasks.executions import CALLBACK_GRACE_SECONDS
from finch_agent.storage.aws import Clients
from finch_agent.storage.invocations import Claim, Invocations
from finch_agent.storage.payloads import Payloads
from finch_agent.storage.table import Table
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Tasks
from finch_devkit.operate.deployment import Deployment
from finch_devkit.problem import Problem

BATCH = 100
END_OF_TIME = 1e12


class NoSuchOrder(Problem):
    pass


class Records:
    def __init__(self, stack: Deployment, clock: Clock) -> None:
        clients, self._stack = cast(Clients, stack), stack
        self._client, self._name, self._clock = stack.client("dynamodb"), stack.outputs["TableName"], clock
        self.table = Table(clients, self._name, clock)
        self.payloads = Payloads(clients, stack.outputs["BucketName"])
        self.tasks = Tasks(self.table, self.payloads)
        self.invocations = Invocations(self.table)

    def find(self, any_id: str) -> TaskRecord | Claim:
        """The task or conversation with this task, invocation or dispatch ID."""
        if re.fullmatch(r"[!-~]{1,128}", any_id):
            for each in dict.fromkeys([any_id, any_id.lower()]):
                pointer = self.invocations.dispatched(each)
                claim = self.invocations.get(pointer.invocation_id if pointer else each)
                if found := self.tasks.get(claim.task_id if claim and claim.task_id else each) or claim:
                    return found
        raise NoSuchOrder(
            f"No task, invocation or dispatch on {self._stack} has that ID. A refused request leaves no "
            f"record, and others are kept {self._stack.parameters['RetentionDays']} days past their deadline."
        )

    def newest(self, statuses: Iterable[Status], since: float, until: float) -> Iterator[TaskRecord]:
        """The tasks created between two times, newest first."""
        wanted, seen = set(statuses), set[str]()
        indexed = self.indexed(wanted, since, until)
        while batch := list(itertools.islice(indexed, BATCH)):
            fresh = {pk for pk, _ in batch} - seen
            seen |= fresh
            tasks = [task for task in self.fetch(fresh) if task.status in wanted]
            yield from sorted(tasks, key=lambda task: -task.created_at)

    def indexed(self, statuses: Iterable[Status], since: float, until: float) -> Iterator[tuple[str, str]]:
        """Each task's `pk` and status, newest first, which costs far less than its record.

        The index lags, so a task can be under two statuses, or under one that it has left.
        """
        indexed = [self._indexed(status, since, until) for status in statuses]
        merged = heapq.merge(*indexed, key=lambda item: -float(item["created_at"]["N"]))
        return ((item["pk"]["S"], item["status"]["S"]) for item in merged)

    def holding(self, revision: int) -> list[TaskRecord]:
        """The tasks that still need a revision: to be polled, or to sign a callback."""
        now = self._clock.now()
        recent = self.newest(Status, now - MAX_TASK_SECONDS - CALLBACK_GRACE_SECONDS, now + MAX_TASK_SECONDS)
        return [
            task
            for task in recent
            if task.revision == revision
            and (task.unsent or not task.status.terminal)
            and now < task.deadline + CALLBACK_GRACE_SECONDS
        ]

    def _indexed(self, status: Status, since: float, until: float) -> Iterator[dict[str, Any]]:
        pages = self._client.get_paginator("query").paginate(
            TableName=self._name,
            IndexName="by_status",
            KeyConditionExpression="#status = :status AND created_at BETWEEN :since AND :until",
            ExpressionAttributeNames={"#status": "status"},
            ExpressionAttributeValues={
                ":status": {"S": status.value},
                ":since": {"N": f"{since:.3f}"},
                ":until": {"N": f"{until:.3f}"},
            },
            ScanIndexForward=False,
            Limit=BATCH,  # or each status would be read a megabyte at a time
        )
        return (item for page in pages for item in page["Items"])

    def fetch(self, pks: set[str]) -> Iterator[TaskRecord]:
        """Of at most BATCH."""
        keys = [{"pk": {"S": pk}, "sk": {"S": "task"}} for pk in pks]
        pending = {self._name: {"Keys": keys, "ConsistentRead": True}} if keys else None
        while pending:
            reply = self._client.batch_get_item(RequestItems=pending)
            tasks = [TaskRecord.from_raw_data(item) for item in reply["Responses"].get(self._name, [])]
            yield from (task for task in tasks if task.expires_at >= int(self._clock.now()))
            if pending := reply.get("UnprocessedKeys"):
                self._clock.sleep(0.2)
