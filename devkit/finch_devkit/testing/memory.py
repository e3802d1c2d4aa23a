"""The SDK's journal, transfers, memories and clock, in this process."""

import json
import time
from collections.abc import Iterable
from pathlib import Path

from finch_agent.protocol.artifacts import Artifact, Slot
from finch_agent.protocol.content import FilePart
from finch_agent.protocol.documents import Document, encode
from finch_agent.sdk.replay.ports import Entry, Host


class Memory:
    def __init__(self) -> None:
        self.now = time.time()  # moves only when a wait is skipped
        self.rows: dict[str, Entry] = {}
        self.passed: set[str] = set()  # the entries whose values were read
        self.kept: dict[str, bytes] = {}
        self.inputs: dict[str, bytes] = {}
        self.uploads: list[Artifact] = []
        self.remembered = b"{}"
        # One for all of an order's runs: here they share the agent's objects, as earlier runs left them.
        self.host = Host(self, self, lambda: self.now, {}, self)

    def entries(self) -> Iterable[Entry]:
        return list(self.rows.values())

    def save(self, name: str, facts: Document, value: bytes = b"") -> None:
        def read() -> bytes:
            self.passed.add(name)
            return value

        self.rows[name] = Entry(name, json.loads(encode(facts)), read)

    def keep(self, sha256: str, source: Path) -> None:
        self.kept[sha256] = source.read_bytes()

    def fetch(self, sha256: str, sink: Path) -> None:
        sink.write_bytes(self.kept[sha256])

    def download(self, file: FilePart, sink: Path) -> None:
        sink.write_bytes(self.inputs[file.asset_id])

    def upload(self, slot: Slot, artifact: Artifact, source: Path, tried_before: bool, insist: bool) -> bool:
        self.uploads.append(artifact)
        return True

    def recall(self) -> bytes:
        return self.remembered

    def remember(self, value: bytes) -> None:
        self.remembered = value
