"""The function's side of the SDK's ports: the journal on DynamoDB and S3, and files to and from Finch.

Our trouble is not the agent's failure, and must not cost it a step that it has paid for. So each port waits
and tries again until `until`, with the step still alive. Only then is the run put off, by a Pause, which the
agent's `except Exception` cannot hide.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from finch_agent.clock import Clock
from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document
from finch_agent.sdk.errors import Fail
from finch_agent.sdk.replay.outcomes import Overtaken, Pause, Postponed
from finch_agent.storage.aws import Unavailable, persist
from finch_agent.storage.journal import Journal, Row
from finch_agent.storage.payloads import Payloads, Stored
from finch_agent.storage.table import Conflict
from finch_agent.telemetry import describe, logger, redact

if TYPE_CHECKING:
    from finch_agent.sandbox.parent.transfers import FinchTransfers

T = TypeVar("T")

MAX_SHOWN_LENGTH = 500  # of what a row tells the operator about its step
UPLOAD_SECONDS = 2  # of failed tries, after which the handler goes on and the upload is left for later


class Ports:
    """What a turn and a task both need. remembering.py and tasks/supervision.py add the rest."""

    def __init__(
        self,
        clock: Clock,
        payloads: Payloads,
        journal: Journal,
        transfers: "Callable[[], FinchTransfers]",
        until: float,
    ) -> None:
        self._clock, self._payloads, self._journal = clock, payloads, journal
        self._transfers, self._until, self._closed = transfers, until, False

    def serve(self, name: str, arguments: tuple[Any, ...]) -> tuple[Any, float | None]:
        """Call a port. Returns its result or its error, and when the task ended. Any thread may call this."""
        try:
            result = getattr(self, name)(*arguments)
        except Unavailable as error:
            result = Pause(Postponed(str(error)))
        except Conflict:
            result = Pause(Overtaken())
        except (Fail, OSError) as error:  # the second is the agent's own path, or a full disk
            result = error
        except Exception as error:
            result = RuntimeError(describe(error))
        return result, self.ended_at

    def close(self) -> None:
        """The run is over, so whatever is still waiting gives up."""
        self._closed = True

    @property
    def ended_at(self) -> float | None:
        return None

    @property
    def interrupting(self) -> bool:
        """Whether the agent should be told, by a signal, that its task has ended."""
        return False

    @property
    def out_of_grace(self) -> bool:
        """Whether the agent should have stopped by now, and must be killed."""
        return False

    def watch(self) -> None:
        """Called several times a second while the agent runs."""

    def rows(self) -> list[tuple[str, Document, Stored, Stored | None]]:
        return [(row.name, row.facts, row.value, row.question) for row in self._outlast(self._read)]

    def load(self, stored: Stored) -> bytes:
        return self._outlast(partial(self._payloads.load, stored))

    def save(self, name: str, facts: Document, value: bytes) -> None:
        texts = {fact: facts[fact] for fact in ("error", "arguments") if facts.get(fact)}
        facts = facts | {fact: redact(text)[:MAX_SHOWN_LENGTH] for fact, text in texts.items()}
        self._store(Row(name, facts, self._outlast(partial(self._payloads.store, value))), value)

    def keep(self, sha256: str, source: Path) -> None:
        def attempt() -> None:
            with source.open("rb") as file:
                self._payloads.upload(sha256, file)

        self._outlast(attempt)

    def fetch(self, sha256: str, sink: Path) -> None:
        def attempt() -> None:
            with sink.open("wb") as file:
                self._payloads.download(sha256, file)

        self._outlast(attempt)

    def download(self, file: FilePart, sink: Path) -> None:
        self._outlast(partial(self._transfers().download, file, sink))

    def upload(self, slot: Slot, artifact: Artifact, source: Path, tried_before: bool, insist: bool) -> bool:
        def attempt() -> None:
            nonlocal tried_before
            again, tried_before = tried_before, True
            self._transfers().upload(slot, artifact, source, again)

        try:
            self._outlast(attempt, self._until if insist else self._clock.now() + UPLOAD_SECONDS)
        except Unavailable as error:
            if insist:
                raise
            logger.warning("an upload is left for later", cause=str(error))
            return False
        return True

    def _read(self) -> list[Row]:
        return self._journal.read()

    def _store(self, row: Row, value: bytes) -> None:
        self._outlast(partial(self._write, row))

    def _write(self, row: Row) -> None:
        self._journal.save(row)

    def _outlast(self, call: Callable[[], T], until: float | None = None) -> T:
        def attempt() -> T:
            if self._closed:
                raise Conflict
            return call()

        return persist(self._clock, attempt, until or self._until)
