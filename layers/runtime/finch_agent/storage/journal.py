"""A call's rows, each an item beside its owner.

Most are written by themselves, since transactions on the owner's item would cancel each other. So a replaced
run may still write one. That does no harm: a finished row is never overwritten, and whoever comes second
takes the first one's result. But only the newest run may start an effect, so that write is a transaction.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress

from pynamodb.attributes import BinaryAttribute, BooleanAttribute, NumberAttribute

from finch_agent.durable.row import Row
from finch_agent.protocol.documents import encode
from finch_agent.storage.record import Key, PayloadAttribute, Record, Write, optional
from finch_agent.storage.table import Conflict, Table


class RowRecord(Record):
    FORMATS = (1,)

    # Both are JSON, which can carry any string that an agent makes up.
    name = BinaryAttribute(legacy_encoding=False)
    facts = BinaryAttribute(legacy_encoding=False)
    finished = optional(BooleanAttribute())
    value = PayloadAttribute()
    question = optional(PayloadAttribute())
    saved_at = NumberAttribute()

    def row(self) -> Row:
        row = Row.read(json.loads(self.name), json.loads(self.facts))
        return row._replace(value=self.value, question=self.question, saved_at=self.saved_at)


class Journal:
    """The rows of one task, or of one round of a conversation, as one run of the agent may use them.

    `Tasks.journal` and `Invocations.journal` make one. `fence` is given `progress` and `live`, as `save` is,
    and returns the write that fails unless that run still holds the call.
    """

    def __init__(self, table: Table, owner: Record, prefix: str, fence: Callable[..., Write]) -> None:
        self._table, self._owner, self._prefix, self._fence = table, owner, prefix, fence
        self._known: set[str] = set()  # the keys of the rows that may be there

    def read(self) -> list[Row]:
        """In no useful order."""
        rows = [each.row() for each in self._table.query(RowRecord, self._owner.pk, self._prefix)]
        self._known.update(row.key for row in rows)
        return rows

    def get(self, key: str) -> Row | None:
        record = self._table.get(RowRecord, self._key(key))
        return record.row() if record else None

    def save(self, row: Row, fenced: bool = False, progress: bool = False, live: bool = False) -> Row | None:
        """Safe to repeat. Returns the finished row that was there first, if there was one.

        A `fenced` save raises Conflict once another run has the call, or with `live` once the task has ended.
        With `progress` it shows that the task is getting on. If it is unfinished, it reopens a finished row.
        """
        record, is_known = self.record(row), row.key in self._known
        self._known.add(row.key)
        if not (fenced or is_known):
            with suppress(Conflict):  # a put is less work than an update, and most rows are written once
                self._table.write(record.put(RowRecord.pk.does_not_exist()))
                return None
        replaces = fenced and not row.finished
        write = record.rewrite(None if replaces else RowRecord.finished.does_not_exist())
        try:
            self._table.transact(self._fence(progress, live), write) if fenced else self._table.write(write)
        except Conflict:
            if replaces or not ((winner := self.get(row.key)) and winner.finished):
                raise
            return winner
        return None

    def record(self, row: Row) -> RowRecord:
        return RowRecord.at(
            self._key(row.key),
            name=encode(row.key),
            facts=encode(row.facts()),
            finished=row.finished or None,
            value=row.value,
            question=row.question,
            saved_at=self._table.clock.now(),
            expires_at=self._owner.expires_at,
        )

    def _key(self, key: str) -> Key:
        return Key(self._owner.pk, self._prefix + hashlib.sha256(encode(key)).hexdigest()[:32])
