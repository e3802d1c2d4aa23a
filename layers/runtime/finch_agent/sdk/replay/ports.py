"""What the SDK needs from whatever runs it.

A port outlasts an outage: it waits and tries again for as long as the call has time. Only then does it raise
Pause, with Postponed. It may raise Pause with Overtaken at any time. Files go by their absolute paths.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document

GRACE_SECONDS = 1  # for a step to stop, once its task has ended
CLEAN_UP_SECONDS = 60
FINISHED = ("done", "failed")


class Entry(NamedTuple):
    """Something that an earlier run did. An answer's value is its content parts, as JSON."""

    name: str
    facts: Document
    value: Callable[[], bytes]
    asked: Callable[[], bytes] | None = None  # of an answer: the questions that the buyer saw, as JSON


class Journal(Protocol):
    def entries(self) -> Iterable[Entry]: ...

    def save(self, name: str, facts: Document, value: bytes = b"") -> None:
        """Add or replace an entry, durably. A `state` in FINISHED counts as a new step.

        This is also a look at the task: afterwards, the supervisor's `ended_at` is up to date.
        """

    def keep(self, sha256: str, source: Path) -> None:
        """Store a file's bytes, durably."""

    def fetch(self, sha256: str, sink: Path) -> None: ...


class Transfers(Protocol):
    """Both raise Fail when Finch refuses for good."""

    def download(self, file: FilePart, sink: Path) -> None:
        """Write the file, having checked its length and hash by the time this returns."""

    def upload(self, slot: Slot, artifact: Artifact, source: Path, tried_before: bool, insist: bool) -> bool:
        """False if Finch cannot take it now. With `insist`, wait until it can."""


class Memories(Protocol):
    """A turn's link to its conversation's memory, which is a JSON object."""

    def recall(self) -> bytes:
        """Waits for any other turn that has recalled it to end."""

    def remember(self, value: bytes) -> None:
        """To be stored with this turn's reply, or not at all."""


class Supervisor(Protocol):
    """A task's link to its record."""

    @property
    def started_at(self) -> float:
        """When the order came."""

    @property
    def ended_at(self) -> float | None:
        """When the task was canceled or expired, as of the last look."""

    def checkpoint(self, progress: Document | None) -> None:
        """Look at the task again, and report progress if there is any and the task is live. Never waits."""

    def allow(self, seconds: float) -> None:
        """Once the task has ended, let the run go on for this long before it is killed."""

    def seconds_left(self) -> float:
        """Until this worker is killed."""


class Host(NamedTuple):
    journal: Journal
    transfers: Transfers
    now: Callable[[], float]
    pins: dict[int, tuple[object, Any]]  # by ID: a tool's argument, and how this order first saw it
    memories: Memories | None = None  # a turn needs it
