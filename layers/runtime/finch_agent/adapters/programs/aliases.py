"""Claude Code's folders and IDs are new in every run, and the model quotes them back to it.

Hiding them would hand a replay a saved reply that reads a file which is not there. So the model goes on
seeing the names of the run that first had them, and the program sees its own: requests are translated one
way, and replies the other. A name is known by where it first appears. A first run is not changed at all.
"""

import os
import re
import tempfile
import threading
import zlib
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from finch_agent.adapters.models.events import json_events, server_sent_events
from finch_agent.adapters.models.exchange import Reply
from finch_agent.adapters.programs.identity import UUID, blocks, is_reminder, rewritten, texts
from finch_agent.durable.folder import PREFIX
from finch_agent.durable.readings import Readings
from finch_agent.protocol.documents import Document, encode

FOLDERS = ("HOME", "TMPDIR", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR")
WORKING_FOLDER = re.compile(r"(?m)(?:Primary working|Working) directory: (/.*)$")
# In a tool's result: a session's folder, a long output's file, a subagent, and a background command.
MADE_UP = re.compile(
    rf"(/[^\s\"'`<>]*/{UUID})(?=/(?:tool-results|tasks)/)|(?<=/tool-results/)([\w-]+)(?=\.)"
    r"|(?<=agentId: )(a[0-9a-f]{6,})\b|(?<=ID: )(b[0-9a-z]{8})\b"
)
PIECES = {"text_delta": "text", "input_json_delta": "partial_json"}


class Aliases:
    def __init__(self, readings: Readings, program: str, env: Mapping[str, str]) -> None:
        self._readings, self._program, self._env = readings, program, env
        self._first: dict[str, str] = {}  # by its name in this run
        self._places: set[str] = set()
        self._lock = threading.Lock()
        # As tempfile names one, or a task's on another machine. Any other may be what a request is about.
        temporary = re.escape(os.path.realpath(tempfile.gettempdir()))
        self._random_folder = re.compile(
            rf"(?:.*/tmp[a-z0-9_]{{8}}|.*/{PREFIX}\w+|{temporary}/[^/]*[a-z0-9_]{{8}})(?![^/])"
        )

    def as_at_first(self, content: bytes) -> bytes:
        body = next(iter(json_events(content)), {})
        with self._lock:
            for place, name in self._names(body):
                self._learn(place, name)
            names = dict(self._first)
        return encode(_renamed(body, names)) if any(now != first for now, first in names.items()) else content

    def as_now(self, reply: Reply) -> Reply:
        with self._lock:
            names = {first: now for now, first in self._first.items()}
        if all(first == now for first, now in names.items()):
            return reply
        if whole := json_events(reply.body):
            return reply._replace(body=encode(_renamed(whole[0], names)))
        events = (_renamed(each, names) for each in _joined(server_sent_events(reply.body)))
        lines = (
            b"event: %s\ndata: %s\n\n" % (str(each.get("type")).encode(), encode(each)) for each in events
        )
        return reply._replace(body=b"".join(lines))

    def _learn(self, place: str, name: str) -> None:
        if place not in self._places:
            self._places.add(place)
            short = f"{zlib.crc32(f'{self._program}{place}'.encode()):08x}"
            first = self._readings.at(f"name {short}", 0, lambda: name)
            if "/" not in name or min(name.count("/"), first.count("/")) > 1:  # /tmp begins other paths too
                self._first.setdefault(name, first)

    def _names(self, body: Document) -> Iterator[tuple[str, str]]:
        yield from ((name, folder.rstrip("/")) for name in FOLDERS if (folder := self._env.get(name)))
        for role, block in blocks(body):
            if block.get("type") == "tool_result":
                found = (match[0] for text in texts(block.get("content")) for match in MADE_UP.finditer(text))
                yield from ((f"{block.get('tool_use_id')} {n}", name) for n, name in enumerate(found))
            elif is_reminder(role, block) and (match := WORKING_FOLDER.search(block["text"])):
                if random := self._random_folder.match(match[1]):
                    yield "cwd", random[0]
                if match[1].count("/") > 1:
                    yield "project", re.sub("[^A-Za-z0-9]", "-", match[1])


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    """In one pass, and the longest first, since one folder may be inside another."""
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?:{either})(?![A-Za-z0-9_-])")
    return rewritten(value, lambda text: pattern.sub(lambda match: names[match[0]], text))


def _joined(events: Iterator[Document]) -> Iterator[Document]:
    """A stream may cut a name in two."""

    def part(event: Document) -> tuple[object, str | None]:
        return event.get("index"), PIECES.get(event.get("delta", {}).get("type"))

    for (_, field), run in groupby((each for each in events if each.get("type") != "ping"), part):
        pieces = list(run)
        if field:
            text = "".join(each["delta"][field] for each in pieces)
            pieces = [pieces[0] | {"delta": pieces[0]["delta"] | {field: text}}]
        yield from pieces
