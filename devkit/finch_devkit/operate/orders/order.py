"""A task or a conversation, as it is stored. Each part is fetched when it is first asked for.

Nothing here is redacted. Whoever shows or writes a part must hide the secrets in it.
"""

import json
from functools import cache, cached_property

from finch_agent.durable.row import Row
from finch_agent.protocol.dispatch import Dispatch, read_dispatch
from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets
from finch_agent.storage.invocations import Claim
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.operate.orders.contents import Contents
from finch_devkit.operate.orders.steps import Step, outline, read_steps
from finch_devkit.operate.orders.usage import Usage, total
from finch_devkit.operate.records import Records


class Order:
    def __init__(self, records: Records, record: TaskRecord | Claim, secrets: Secrets | None = None) -> None:
        """With the `secrets` that will be hidden, `contents` can leave out what a long text repeats."""
        self.record, self._records, self._secrets = record, records, secrets
        self.load = cache(records.payloads.load)

    @property
    def task(self) -> TaskRecord:
        assert isinstance(self.record, TaskRecord), "a conversation's request is not stored"
        return self.record

    @cached_property
    def request(self) -> Document:
        return dict(self._records.tasks.request(self.task))

    @cached_property
    def dispatch(self) -> Dispatch:
        return read_dispatch(self.request, self.task.wire)

    @cached_property
    def detail(self) -> Document:
        """What the buyer was last told."""
        if isinstance(self.record, TaskRecord):
            return dict(self._records.tasks.detail(self.record.latest))
        return dict(json.loads(self.load(self.record.reply))) if self.record.reply else {}

    @cached_property
    def rows(self) -> list[Row]:
        if isinstance(self.record, TaskRecord):
            return self._records.tasks.journal(self.record).read()
        return list(self._records.invocations.all_rows(self.record))

    @cached_property
    def steps(self) -> list[Step]:
        """In the order in which they began."""
        return read_steps(self.rows, self.record.created_at if isinstance(self.record, TaskRecord) else 0)

    @cached_property
    def contents(self) -> Contents:
        return self.contents_listed(outline(self.steps))

    def contents_listed(self, steps: list[Step]) -> Contents:
        """For a reader who gets the steps in this order, since a call leaves out what those above it had."""
        rows = {step.row.key: step.row for step in steps} | {row.key: row for row in self.rows}
        return Contents(list(rows.values()), self.load, self._records.payloads.download, self._secrets)

    @property
    def usage(self) -> Usage:
        return total(step.usage for step in self.steps if step.usage)
