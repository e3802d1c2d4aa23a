"""A turn's ports, which add its conversation's memory."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from finch_agent.clock import Clock
from finch_agent.sandbox.parent.ports import Ports
from finch_agent.storage.aws import Unavailable, persist
from finch_agent.storage.journal import Journal
from finch_agent.storage.memories import StoredMemory
from finch_agent.storage.payloads import Payloads, Stored
from finch_agent.storage.record import Write
from finch_agent.storage.table import Conflict

if TYPE_CHECKING:
    from finch_agent.sandbox.parent.transfers import FinchTransfers


class TurnPorts(Ports):
    def __init__(
        self,
        clock: Clock,
        payloads: Payloads,
        journal: Journal,
        transfers: "Callable[[], FinchTransfers]",
        until: float,
        memory: StoredMemory,
    ) -> None:
        super().__init__(clock, payloads, journal, transfers, until)
        self._memory = memory
        self._leased = False  # or may be: the answer to that write can be lost
        self._remembered: bytes | None = None

    def recall(self) -> bytes:
        self._leased = True
        return self.load(stored) if (stored := self._outlast(self._lease)) else b"{}"

    def remember(self, value: bytes) -> None:
        self._remembered = value

    def memory_writes(self, until: float) -> list[Write]:
        """To go with the reply. An unchanged value is stored too, which renews its life in S3."""
        if self._remembered is None:
            return []
        stored = persist(self._clock, partial(self._payloads.store, self._remembered), until)
        return [self._memory.saving(stored)]

    def release_memory(self) -> None:
        """If this fails, the lease runs out by itself."""
        if self._leased:
            self._leased = False
            with suppress(Conflict, Unavailable):
                self._memory.release()

    def _lease(self) -> Stored | None:
        try:
            return self._memory.lease()
        except Conflict:
            raise Unavailable("another turn of this conversation is using its memory") from None
