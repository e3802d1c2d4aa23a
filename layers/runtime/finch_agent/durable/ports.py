"""What the engine needs from whatever runs it.

A port outlasts an outage: it waits and tries again for as long as the call has time. Only then does it raise
Pause, with Postponed. It may raise Pause with Overtaken at any time. Files go by their absolute paths.
"""

from pathlib import Path
from typing import Any, Protocol

from finch_agent.durable.outcomes import Asked
from finch_agent.durable.row import Row
from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document

GRACE_SECONDS = 1  # for a step to stop, once its task has ended
CLEAN_UP_SECONDS = 60


class Host(Protocol):
    pins: dict[object, tuple[object, Any]]  # a tool's arguments, as this order first saw them
    # Only a task has these.
    started_at: float
    ended_at: float | None  # when it was canceled or expired, as of the last look
    worker_ends_at: float
    wait_seconds: float  # the longest wait that is made in place

    def now(self) -> float: ...

    def pace(self, seconds: float) -> float:
        """How long to sleep so that these seconds pass. A test's clock skips them."""

    def rows(self) -> list[Row]: ...

    def load(self, stored: bytes | str) -> bytes: ...

    def save(self, row: Row, fenced: bool, progress: bool) -> Row | str | None:
        """Store a row. Returns another run's finished row if that came first, or else a large value's key.

        A `fenced` save is made only while this run is the newest, and an unfinished one replaces any row.
        `progress` shows that the task is getting on.
        """

    def keep(self, sha256: str, source: Path) -> None:
        """Store a file's bytes."""

    def fetch(self, sha256: str, sink: Path) -> None:
        """Write a file that was kept."""

    def download(self, file: FilePart, sink: Path) -> None:
        """Write a buyer's file, with its length and hash checked. Raises Fail if Finch refuses for good."""

    def upload(self, slot: Slot, artifact: Artifact, tried_before: bool) -> None:
        """Send Finch a file that was kept. Raises Fail if Finch refuses for good."""

    def recall(self) -> bytes:
        """A conversation's memory, once any other turn that has recalled it has ended."""

    def remember(self, value: bytes) -> None:
        """To be stored with this turn's reply, or not at all."""

    def checkpoint(self, progress: Document | None) -> None:
        """Look at the task again, and report progress if there is any and the task is live. Never waits."""

    def ask(self, asked: Asked) -> Row | None:
        """Show the buyer a question, unless that is done. Returns the answer, if there is one by now."""

    def allow(self, seconds: float) -> None:
        """Once the task has ended, let the run go on for this long before it is killed."""
