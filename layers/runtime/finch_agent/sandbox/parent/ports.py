"""The function's side of the SDK's ports: the journal on DynamoDB and S3, and files to and from Finch.

Our trouble is not the agent's failure, and must not cost it a step that it has paid for. So each port waits
and tries again until `until`, with the step still alive. Only then is the run put off, by a Pause, which the
agent's `except Exception` cannot hide.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from finch_agent.clock import Clock
from finch_agent.durable.outcomes import Overtaken, Pause, Postponed
from finch_agent.durable.row import Row
from finch_agent.errors import Fail
from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.storage.aws import Unavailable, persist
from finch_agent.storage.journal import Journal
from finch_agent.storage.payloads import Payloads, Stored
from finch_agent.storage.table import Conflict
from finch_agent.telemetry import describe, redact

if TYPE_CHECKING:
    from finch_agent.sandbox.parent.transfers import FinchTransfers

T = TypeVar("T")

MAX_SHOWN_LENGTH = 500  # of what a row tells the operator about its step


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

    def rows(self) -> list[Row]:
        return self._outlast(self._journal.read)

    def load(self, stored: Stored) -> bytes:
        return self._outlast(partial(self._payloads.load, stored))

    def save(self, row: Row, fenced: bool, progress: bool) -> Row | str | None:
        if isinstance(value := row.value, bytes):
            value = self._outlast(partial(self._payloads.store, value))
        shown = row.error, row.earlier_errors, row.arguments
        error, earlier, arguments = (text and redact(text)[:MAX_SHOWN_LENGTH] for text in shown)
        row = row._replace(value=value, error=error, earlier_errors=earlier, arguments=arguments)
        winner = self._outlast(partial(self._write, row, fenced, progress))
        return winner or (value if isinstance(value, str) else None)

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

    def upload(self, slot: Slot, artifact: Artifact, tried_before: bool) -> None:
        def send() -> None:
            nonlocal tried_before
            again, tried_before = tried_before, True
            self._transfers().upload(slot, artifact, path, again)

        with tempfile.NamedTemporaryFile() as copy:
            self.fetch(artifact.sha256, path := Path(copy.name))
            self._outlast(send)

    def _write(self, row: Row, fenced: bool, progress: bool) -> Row | None:
        return self._journal.save(row, fenced)

    def _outlast(self, call: Callable[[], T]) -> T:
        def attempt() -> T:
            if self._closed:
                raise Conflict
            return call()

        return persist(self._clock, attempt, self._until)
