"""A call's request and reply, to and from the bytes that are saved.

Each request of an agent repeats the whole history, so whole requests would grow with the square of their
number. A request is therefore saved as new text, and as pointers into the requests of earlier calls. Only
a call that succeeded is pointed at: its row is never rewritten, so no pointer dangles or goes round in a
circle. A replay reads only the reply. Requests are for people, who see them when a replay diverges.

Format 1 is zlib of one line of JSON followed by the reply's body. The line has `status`, `headers`, `lost`
and `request`, whose items are text or [row's name, offset, length] in the text of that row's request.
"""

import io
import json
import os
import re
import sys
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise, repeat, zip_longest
from typing import Any

from finch_agent.adapters.models import blocks
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.protocol.documents import Document, encode

KEPT_HEADERS = ("content-type", "x-should-retry", "request-id", "x-request-id", "x-amzn-")
SHORTEST_POINTER = 48  # characters, which is about what a pointer takes
UNREAD_CHARACTERS = 8 * 1024 * 1024
PIECE_END = re.compile(r"\},|\\n")  # of an object or a line, since a history may also be one long prompt
SHOWN = 40  # characters on each side of a difference

Part = str | tuple[str, int, int]


class Recorder:
    """Knows the requests that this run has made or replayed."""

    def __init__(self) -> None:
        self._unread: list[tuple[str, str]] = []  # a replay that makes no new call never needs them cut up
        self._pieces: dict[str, tuple[array[int], array[int]]] = {}  # each one's hash, and where it starts
        self._latest: dict[int, tuple[str, int]] = {}  # for each hash, the last call that had it, and where

    def remember(self, name: str, request: Request) -> None:
        self._unread.append((name, request.text))
        del self._unread[:-32]  # enough for the latest call of each branch
        while sum(len(text) for _, text in self._unread) > UNREAD_CHARACTERS:
            self._learn(*self._unread.pop(0))

    def dump(self, request: Request, reply: Reply, failed: bool) -> bytes:
        headers = {name: value for name, value in reply.headers.items() if name.startswith(KEPT_HEADERS)}
        parts = self._parts(request)
        head = {"status": reply.status, "headers": headers, "lost": reply.lost, "request": parts}
        # A refusal may quote the key that it refused.
        body = request.masked(reply.body.decode("latin-1")).encode("latin-1") if failed else reply.body
        if len(body) + sum(len(part) for part in parts if isinstance(part, str)) <= blocks.LARGE:
            return zlib.compress(encode(head) + b"\n" + body)
        # It is media, which gains little from a harder try.
        packer, packed = zlib.compressobj(1), io.BytesIO()
        packed.writelines(map(packer.compress, chain(map(str.encode, blocks.of_json(head)), [b"\n", body])))
        packed.write(packer.flush())
        return packed.getvalue()

    def _parts(self, request: Request) -> list[Part]:
        """Most requests are the last one with more in the middle, which is far quicker to see."""
        if not self._unread:
            return self._match(request)
        (name, old), new = self._unread[-1], request.text
        most = min(len(old), len(new))
        head = _shared(most, lambda start, end: new[start:end] == old[start:end])
        tail = _shared(
            most - head, lambda start, end: new[-end : -start or None] == old[-end : -start or None]
        )
        if len(old) - head - tail > SHORTEST_POINTER:
            return self._match(request)
        return [(name, 0, head), new[head : len(new) - tail], (name, len(old) - tail, tail)]

    def _match(self, request: Request) -> list[Part]:
        while self._unread:
            self._learn(*self._unread.pop(0))
        hashes, starts = _cut(text := request.text)
        parts: list[Part] = []
        at = new_from = 0
        while at < len(hashes):
            name, start = self._latest.get(hashes[at], ("", 0))
            (earlier, offsets), count = self._pieces.get(name, ((), ())), 0
            most = min(len(hashes) - at, len(earlier) - start)
            while count < most and hashes[at + count] == earlier[start + count]:
                count += 1
            if (length := starts[at + count] - starts[at]) >= SHORTEST_POINTER:
                parts += [text[new_from : starts[at]], (name, offsets[start], length)]
                new_from = starts[at + count]
            at += count if length >= SHORTEST_POINTER else 1
        return [part for part in (*parts, text[new_from:]) if part]

    def _learn(self, name: str, text: str) -> None:
        hashes, _ = self._pieces[name] = _cut(text)
        self._latest.update(zip(hashes, zip(repeat(name), range(len(hashes))), strict=True))


def _shared(most: int, is_same: Callable[[int, int], bool]) -> int:
    """For how many characters two texts agree. No stretch that agrees is compared twice."""
    known = 0
    while known < most:
        middle = (known + most + 1) // 2
        known, most = (middle, most) if is_same(known, middle) else (known, middle - 1)
    return known


def _cut(text: str) -> tuple["array[int]", "array[int]"]:
    """Each piece's hash, and where each starts and the last ends."""
    ends = [0, *(each.end() for each in PIECE_END.finditer(text)), len(text)]
    starts = array("q", (at for start, end in pairwise(ends) for at in range(start, end, blocks.BLOCK)))
    starts.append(len(text))
    return array("q", (hash(text[start:end]) for start, end in pairwise(starts))), starts


def load_reply(value: bytes) -> Reply:
    head, body = _open(value)
    return Reply(head["status"], head["headers"], body, head["lost"])


def load_parts(value: bytes) -> list[Part]:
    parts: list[Part] = _open(value)[0]["request"]
    return parts


def load_request(value_of: Callable[[str], bytes], name: str) -> Document:
    """The call's `api`, `model`, `stream` and `body`."""
    parts: dict[str, list[Part]] = {}
    found: list[str] = []
    stack: list[Part] = [(name, 0, sys.maxsize)]
    while stack:
        if isinstance(top := stack.pop(), str):
            found.append(top)
            continue
        row, offset, length = top
        if row not in parts:
            parts[row] = load_parts(value_of(row))
        stack += reversed(_slice(parts[row], offset, length))
    request: Document = json.loads("".join(found))
    return request


def nearest_difference(earlier: Iterable[Document], now: Document) -> tuple[str, str, str] | None:
    """Where a request first differs from the earlier one that is most like it, and the text there in each."""
    found = [differences for each in earlier if (differences := list(_differences(each, now, "request")))]
    return min(found, key=len)[0] if found else None


def _differences(old: Any, new: Any, where: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{where}.{name}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, (before, now) in enumerate(zip_longest(old, new)):
            yield from _differences(before, now, f"{where}[{index}]")
    elif old != new:
        texts = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
        same = len(os.path.commonprefix(texts))  # noqa: RUF071 - these are not paths
        before, now = (text[max(0, same - SHOWN) : same + SHOWN] for text in texts)
        yield where, before, now


def _slice(parts: list[Part], offset: int, length: int) -> list[Part]:
    taken: list[Part] = []
    for part in parts:
        size = len(part) if isinstance(part, str) else part[2]
        start, end = max(offset, 0), min(offset + length, size)
        if start < end:
            taken += [part[start:end] if isinstance(part, str) else (part[0], part[1] + start, end - start)]
        offset -= size
    return taken


def _open(value: bytes) -> tuple[Document, bytes]:
    head, _, body = zlib.decompress(value).partition(b"\n")
    return json.loads(head), body
