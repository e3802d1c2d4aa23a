"""A task as it is stored."""

import uuid
from typing import Any, NamedTuple, Self

from pynamodb.attributes import Attribute, BooleanAttribute, ListAttribute, NumberAttribute, UnicodeAttribute
from pynamodb.constants import LIST

from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.lifecycle import Status
from finch_agent.protocol.wire import Mode, Wire
from finch_agent.storage.payloads import Stored
from finch_agent.storage.record import EnumAttribute, Key, Record, integer, optional


class Event(NamedTuple):
    sequence: int
    status: Status
    detail: Stored  # JSON: the fields that a snapshot and a callback add for this status


class EventsAttribute(Attribute[list[Event]]):
    """Each event is a list of its three values."""

    attr_type = LIST

    def serialize(self, value: list[Event]) -> Any:
        return ListAttribute().serialize(
            [[sequence, status.value, detail] for sequence, status, detail in value]
        )

    def deserialize(self, value: Any) -> list[Event]:
        lists = ListAttribute().deserialize(value)  # type: ignore[no-untyped-call]
        return [Event(sequence, Status(status), detail) for sequence, status, detail in lists]


class TaskRecord(Record):
    FORMATS = (1,)

    task_id = UnicodeAttribute()
    invocation_id = UnicodeAttribute()
    mode = EnumAttribute(Mode)
    offer_id = UnicodeAttribute()
    wire = EnumAttribute(Wire)
    key_id = UnicodeAttribute()
    revision = integer()
    created_at = NumberAttribute()
    deadline = NumberAttribute()
    due_at = NumberAttribute()  # when the work branch should next act
    callback_url = optional(UnicodeAttribute())

    status = EnumAttribute(Status)
    sequence = integer(default=1)
    write_id = UnicodeAttribute(default="")
    question = optional(UnicodeAttribute())  # the journal name of the open question
    asked = optional(UnicodeAttribute())  # that of the latest question, even once it is answered
    answer_by = optional(NumberAttribute())  # when that one times out
    ended_at = optional(NumberAttribute())
    cause = optional(UnicodeAttribute())  # why it failed, for the operator

    # The unsent events, and always the latest. The 202 stands for the first, which is never called back.
    events = EventsAttribute()
    sent = integer(default=1)
    refusals = integer(default=0)  # failed callback attempts in a row

    generation = integer(default=1)
    laps = integer(default=0)  # roughly how many function calls this generation's execution has made
    heard_at = optional(NumberAttribute())  # when it last called the callback function: about once a minute
    work_token = optional(UnicodeAttribute())
    callback_token = optional(UnicodeAttribute())

    code = optional(UnicodeAttribute())  # the alias of the worker that first ran its handler
    fence = integer(default=0)
    run_id = optional(UnicodeAttribute())  # set from the start of a run until its clean exit
    stalls = integer(default=0)  # runs in a row with no clean exit and no progress
    retries = integer(default=0)  # runs in a row that were put off
    unloaded_since = optional(NumberAttribute())  # when its agent first failed to import
    cleaned = BooleanAttribute(default=False)  # the agent has been told of the cancel or expiry

    @classmethod
    def queued(
        cls, dispatch: Dispatch, wire: Wire, key_id: str, revision: int, now: float, expires_at: int
    ) -> Self:
        """A new task, admitted by that revision of that key."""
        task_id = str(uuid.uuid4())
        return cls.at(
            task_key(task_id),
            task_id=task_id,
            invocation_id=dispatch.invocation_id,
            mode=dispatch.mode,
            offer_id=dispatch.offer_id,
            wire=wire,
            key_id=key_id,
            revision=revision,
            created_at=now,
            deadline=dispatch.deadline,
            expires_at=expires_at,
            due_at=now,
            callback_url=dispatch.callback_url,
            status=Status.QUEUED,
            events=[Event(1, Status.QUEUED, b"{}")],
        )

    @property
    def driven(self) -> bool:
        """Whether any execution has reached this task yet."""
        return bool(self.laps or self.fence or self.generation > 1)

    @property
    def just_begun(self) -> bool:
        """Whether all that Finch has yet to be told is that the work has begun."""
        return self.sequence == 2 and self.status is Status.WORKING and bool(self.unsent)

    @property
    def latest(self) -> Event:
        return self.events[-1]

    @property
    def unsent(self) -> list[Event]:
        return [event for event in self.events if event.sequence > self.sent] if self.callback_url else []


def task_key(task_id: str) -> Key:
    return Key(f"task#{task_id}", "task")
