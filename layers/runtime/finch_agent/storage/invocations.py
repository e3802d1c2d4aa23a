"""Claims on `invocation_id` and `dispatch_id`: whoever writes one first runs the call."""

import os
from typing import Self

from pynamodb.attributes import BooleanAttribute, NumberAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition

from finch_agent.durable.row import Row
from finch_agent.storage.aws import Unavailable
from finch_agent.storage.journal import Journal
from finch_agent.storage.payloads import Stored
from finch_agent.storage.record import Key, PayloadAttribute, Record, Write, optional, vacant
from finch_agent.storage.table import Table


class Claim(Record):
    FORMATS = (1,)

    invocation_id = UnicodeAttribute()
    task_id = optional(UnicodeAttribute())
    # The rest is for a conversation's latest round.
    round = optional(UnicodeAttribute())
    owner = optional(UnicodeAttribute())
    lease_until = NumberAttribute(default=0)
    reply = optional(PayloadAttribute())
    asked = BooleanAttribute(default=False)

    @classmethod
    def for_task(cls, invocation_id: str, expires_at: int, task_id: str) -> Self:
        return cls._on(invocation_id, expires_at, task_id=task_id)

    @classmethod
    def for_round(cls, invocation_id: str, expires_at: int, round: str, lease_until: float) -> Self:
        return cls._on(
            invocation_id, expires_at, round=round, owner=os.urandom(12).hex(), lease_until=lease_until
        )

    def following(self, held: "Claim") -> Self:
        """This claim, moved to the invocation that a duplicate found."""
        return self._on(
            held.invocation_id,
            held.expires_at,
            round=self.round,
            owner=self.owner,
            lease_until=self.lease_until,
        )

    @classmethod
    def _on(cls, invocation_id: str, expires_at: int, **values: object) -> Self:
        return cls.at(_claim_key(invocation_id), invocation_id=invocation_id, expires_at=expires_at, **values)


class DispatchRecord(Record):
    """Leads from a `dispatch_id` to its claim."""

    FORMATS = (1,)

    invocation_id = UnicodeAttribute()
    round = UnicodeAttribute()  # empty for a task


class RoundRecord(Record):
    """The reply of a round that another has followed."""

    FORMATS = (1,)

    reply = PayloadAttribute()


class Invocations:
    """Every write raises Conflict when another request got there first."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def open(self, claim: Claim, dispatch_id: str | None, now: float, *also: Write) -> None:
        free = vacant(now)
        pointer = [_pointer(claim, dispatch_id).put(free)] if dispatch_id else []
        self._table.transact(claim.put(free), *pointer, *also)

    def get(self, invocation_id: str) -> Claim | None:
        return self._table.get(Claim, _claim_key(invocation_id))

    def dispatched(self, dispatch_id: str) -> DispatchRecord | None:
        return self._table.get(DispatchRecord, _dispatch_key(dispatch_id))

    def find(self, invocation_id: str, dispatch_id: str | None) -> tuple[Claim, str | None]:
        """The claim that a duplicate lost to, and its round where only the dispatch ID was repeated."""
        if claim := self.get(invocation_id):
            return claim, None
        pointer = self.dispatched(dispatch_id) if dispatch_id else None
        if pointer and (claim := self.get(pointer.invocation_id)):
            return claim, pointer.round
        raise Unavailable("the claim on this invocation expired while it was being read")

    def earlier_reply(self, claim: Claim, round: str) -> Stored | None:
        record = self._table.get(RoundRecord, Key(claim.pk, f"round#{round}"))
        return record.reply if record else None

    def count_rounds(self, claim: Claim) -> int:
        return 1 + sum(1 for _ in self._table.query(RoundRecord, claim.pk, "round#"))

    def journal(self, claim: Claim) -> Journal:
        """The round's rows, which can be saved for as long as this claim is held."""
        return Journal(self._table, claim, f"journal#{claim.round}#", lambda *_: claim.check(_held(claim)))

    def all_rows(self, claim: Claim) -> list[Row]:
        """Those of every round, for the operator."""
        return Journal(self._table, claim, "journal#", lambda *_: claim.check(_held(claim))).read()

    def open_round(self, answered: Claim, claim: Claim, dispatch_id: str | None) -> None:
        key = Key(claim.pk, f"round#{answered.round}")
        archive = RoundRecord.at(key, reply=answered.reply, expires_at=answered.expires_at)
        pointer = [_pointer(claim, dispatch_id).rewrite()] if dispatch_id else []
        self._table.transact(claim.rewrite(_held(answered)), archive.put(), *pointer)

    def take_over(self, dead: Claim, claim: Claim) -> None:
        self._table.write(claim.rewrite(_held(dead) & Claim.reply.does_not_exist()))

    def finish(self, claim: Claim, reply: Stored, asked: bool, *also: Write) -> None:
        write = claim.amend({"reply": reply, "asked": asked}, _held(claim))
        if also:
            self._table.transact(write, *also)
        else:
            self._table.write(write)  # at half the price

    def release(self, claim: Claim) -> None:
        self._table.write(claim.amend({"lease_until": 0}, _held(claim)))


def _held(claim: Claim) -> Condition:
    return Claim.owner == claim.owner


def _claim_key(invocation_id: str) -> Key:
    return Key(f"invocation#{invocation_id}", "claim")


def _dispatch_key(dispatch_id: str) -> Key:
    return Key(f"dispatch#{dispatch_id}", "claim")


def _pointer(claim: Claim, dispatch_id: str) -> DispatchRecord:
    return DispatchRecord.at(
        _dispatch_key(dispatch_id),
        invocation_id=claim.invocation_id,
        round=claim.round or "",
        expires_at=claim.expires_at,
    )
