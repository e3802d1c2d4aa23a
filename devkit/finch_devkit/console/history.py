"""The list of a stack's orders, for `finch-agent console`.

The index has each task's key and status, which are cheap to read again and again. Its Offer is only in its
record, so a record is fetched when it is first seen, and again only once the index says that it has changed.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from finch_agent.protocol.lifecycle import Status
from finch_devkit.console.feed import Item
from finch_devkit.console.watched import offer_of
from finch_devkit.operate.records import BATCH, END_OF_TIME, Records
from finch_devkit.project.listing import Listing

PAGE = 50
SEARCHED = 500  # for each page, when only some will be of the wanted Offer


class Entry(NamedTuple):
    id: str
    time: float
    mode: str
    status: str
    key: str  # of its Offer
    offer: str


class History:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._known: dict[str, Entry | None] = {}  # None for one that has expired, and is still indexed
        self._offers = {offer.name: offer.name for offer in listing.offers if offer.mode != "conversation"}

    def read(self, records: Records, state: Status | None, offer: str, pages: int) -> Item:
        """`reached` is how far back it looked, or None if that was all the way."""
        found: list[Entry] = []
        reached = last = None
        for number, entry in enumerate(self._newest(records, state)):
            if len(found) == pages * PAGE or number == pages * SEARCHED:
                reached = last
                break
            last = entry.time
            if offer in ("", entry.key):
                found.append(entry)
        orders = [each._asdict() for each in found]
        return {"orders": orders, "reached": reached, "offers": list(self._offers.items())}

    def _newest(self, records: Records, state: Status | None) -> Iterator[Entry]:
        indexed, seen = records.indexed([state] if state else Status, 0, END_OF_TIME), set[str]()
        while batch := dict(itertools.islice(indexed, BATCH)):
            self._fetch(records, {pk for pk, status in batch.items() if self._has_changed(pk, status)})
            for pk in batch:
                if pk not in seen and (entry := self._known[pk]) and state in (None, entry.status):
                    yield entry
            seen.update(batch)

    def _has_changed(self, pk: str, status: str) -> bool:
        return pk not in self._known or ((entry := self._known[pk]) is not None and entry.status != status)

    def _fetch(self, records: Records, pks: set[str]) -> None:
        fetched: dict[str, Entry | None] = dict.fromkeys(pks)
        for task in records.fetch(pks):
            key, name = offer_of(task, self._listing)
            self._offers[key] = name
            fetched[task.pk] = Entry(
                task.task_id, task.created_at, task.mode.value, task.status.value, key, name
            )
        self._known |= fetched
