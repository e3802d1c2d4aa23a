"""Versioned JSON in Secrets Manager, cached, and kept for a while when a fetch fails."""

import json
import math
from collections.abc import Callable
from typing import Generic, TypeVar

from finch_agent.clock import Clock
from finch_agent.protocol.documents import Document
from finch_agent.storage.aws import Clients, Unavailable, calling

T = TypeVar("T")

FORMAT = 1
FRESH_SECONDS = 120
REFETCH_SECONDS = 5
STALE_SECONDS = 3600


class Secret(Generic[T]):
    def __init__(self, clients: Clients, secret_id: str, clock: Clock, read: Callable[[Document], T]) -> None:
        self._clients, self._secret_id, self._clock, self._read = clients, secret_id, clock, read
        self._value: T | None = None
        self._fetched_at = self._tried_at = -math.inf

    def get(self, suspect: bool = False) -> T:
        """With `suspect`, look for a newer value. Strangers can cause that, so its rate is bounded."""
        now = self._clock.now()
        usable = self._value if now - self._fetched_at < STALE_SECONDS else None
        wanted = suspect or now - self._fetched_at >= FRESH_SECONDS
        if usable is not None and not (wanted and now - self._tried_at >= REFETCH_SECONDS):
            return usable
        try:
            return self.fetch()
        except Unavailable:
            if usable is None:
                raise
            return usable

    def fetch(self) -> T:
        self._tried_at = self._clock.now()
        try:
            document = json.loads(text) if (text := self._text()) else {"format": FORMAT}
            if document["format"] != FORMAT:
                raise Unavailable(f"the secret {self._secret_id} has a format that needs a newer release")
            self._value = value = self._read(document)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"the secret {self._secret_id} is damaged ({type(error).__name__})"
            raise Unavailable(f"{cause}; write it with finch-agent keys or finch-agent secrets") from None
        self._fetched_at = self._clock.now()
        return value

    def _text(self) -> str:
        with calling(f"read the secret {self._secret_id}", harmless=("ResourceNotFoundException",)):
            reply = self._clients["secretsmanager"].get_secret_value(SecretId=self._secret_id)
            return str(reply["SecretString"])
        return ""  # it has no value yet
