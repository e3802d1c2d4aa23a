"""The keyring: revisions of Finch's signing keys, and Direct API tokens.

Its secret is JSON: `format`, `last_revision`, `revisions` (each with `revision`, `key_id`, `wire`,
`request_secret`, `callback_secret` and `added_at`) and `direct_tokens` (`revision`, `token`, `added_at`).
The stack's other secret, the agent's, has `format` and `values`, which maps each variable to its text.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from finch_agent.protocol.documents import Document
from finch_agent.protocol.wire import Wire


@dataclass(frozen=True)
class Revision:
    number: int
    key_id: str
    wire: Wire
    request_key: bytes = field(repr=False)
    callback_key: bytes = field(repr=False)


class Keyring(NamedTuple):
    revisions: list[Revision]  # newest first
    direct_tokens: list[bytes]

    def on(self, wire: Wire) -> list[Revision]:
        return [revision for revision in self.revisions if revision.wire is wire]

    def find(self, key_id: str, number: int) -> Revision | None:
        return next((each for each in self.revisions if (each.key_id, each.number) == (key_id, number)), None)


def read_keyring(document: Document) -> Keyring:
    revisions = sorted(map(_read_revision, document.get("revisions", [])), key=lambda each: -each.number)
    return Keyring(revisions, [entry["token"].encode() for entry in document.get("direct_tokens", [])])


def _read_revision(entry: Document) -> Revision:
    wire = Wire(entry["wire"])
    keys = wire.key(entry["request_secret"]), wire.key(entry["callback_secret"])
    return Revision(entry["revision"], entry["key_id"], wire, *keys)
