"""The engine's host, in this process: a journal, transfers, memories and a clock."""

import json
import time
from pathlib import Path
from typing import Any

from finch_agent.durable.outcomes import Asked
from finch_agent.durable.row import Row
from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document, encode

WORKER_SECONDS = 900
SAVE_SECONDS = 1e-5  # so that the rows' times are in their order


class Memory:
    def __init__(self) -> None:
        self.time = self.started_at = time.time()  # a wait is skipped, and little else moves it
        self.ended_at: float | None = None
        self.worker_ends_at, self.wait_seconds = self.time + WORKER_SECONDS, 0.0
        self.journal: dict[str, Row] = {}
        self.kept: dict[str, bytes] = {}
        self.inputs: dict[str, bytes] = {}
        self.progress: list[tuple[str, int]] = []
        self.remembered = b"{}"
        # One for all of an order's runs: here they share the agent's objects, as earlier runs left them.
        self.pins: dict[object, tuple[object, Any]] = {}

    def now(self) -> float:
        return self.time

    def pace(self, seconds: float) -> float:
        self.time += seconds
        return 0

    def rows(self) -> list[Row]:
        return list(self.journal.values())

    def load(self, stored: bytes | str) -> bytes:
        assert isinstance(stored, bytes)
        return stored

    def save(self, row: Row, fenced: bool = False, progress: bool = False) -> None:
        self.time += SAVE_SECONDS
        stored = Row.read(row.key, json.loads(encode(row.facts())))
        self.journal[row.key] = stored._replace(value=row.value, question=row.question, saved_at=self.time)

    def keep(self, sha256: str, source: Path) -> None:
        self.kept[sha256] = source.read_bytes()

    def fetch(self, sha256: str, sink: Path) -> None:
        sink.write_bytes(self.kept[sha256])

    def download(self, file: FilePart, sink: Path) -> None:
        sink.write_bytes(self.inputs[file.asset_id])

    def upload(self, slot: Slot, artifact: Artifact, tried_before: bool) -> None:
        """The test reads the file from `kept`."""

    def recall(self) -> bytes:
        return self.remembered

    def remember(self, value: bytes) -> None:
        self.remembered = value

    def checkpoint(self, progress: Document | None) -> None:
        if progress and self.ended_at is None:
            report = progress["progress"]["stage"], progress["progress"]["percent"]
            if self.progress[-1:] != [report]:
                self.progress.append(report)

    def ask(self, asked: Asked) -> Row | None:
        """No question waits in place here."""
        return None

    def allow(self, seconds: float) -> None:
        """Nothing is killed here."""
