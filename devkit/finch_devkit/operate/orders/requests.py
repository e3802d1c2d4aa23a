"""An order's model requests, parsed in no more time and room than they were stored in.

The runtime stores a request as new text, and pointers into the text of others. Only the new text is parsed
here. Where a pointer covers whole items of a list, or whole pieces of a string, they are taken as they were
parsed before.

A piece ends after a line, a space or a quotation mark, which no URL has, and never where a secret may go on.
So a secret is inside one piece, whatever is around it, and each piece can be searched or shown alone.
"""

import json
import re
import sys
from bisect import bisect
from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

from finch_agent.adapters.models.records import Part, load_parts
from finch_agent.redaction import Secrets
from finch_devkit.operate.orders.dialogue import HISTORY, SYSTEM
from finch_devkit.testing.exports.rope import Rope, joined
from finch_devkit.testing.exports.sharing import Path, Repeat, Shared, sources_first

SHORTEST_SHARED = 200  # characters. Less is easier to read where it is, and no longer than a link to it
ALWAYS_OPENED = 3  # the request, its body, and the body's fields
CHUNK = 1024
KINDS: dict[str, type] = {"{": dict, "[": list, '"': str}
DECODER = json.JSONDecoder()
NAME = re.compile(r'"(?:[^"\\]|\\.)*+(?:":)?')
SCALAR = re.compile(r"[^,\]}]*")
PIECE = re.compile(r'(?:[^"\\]|\\[^n]){0,200}+(?:[^"\\ ]++|\\[^n"])*+(?:\\[n"]| )?')


class Parsed(NamedTuple):
    text: Rope
    tree: Shared  # each leaf's size is that of its text, with its name and the comma after it


class Requests:
    def __init__(
        self,
        value_of: Callable[[str], bytes],
        secrets: Secrets,
        number_of: Callable[[str], int] = lambda _: 0,
        hide: Callable[[str, Any], Any] = lambda _, value: value,
    ) -> None:
        """`hide` is given a call's key with each value, name or piece that is new in its request."""
        self._parts = cache(lambda key: load_parts(value_of(key)))
        self._number_of, self._hide, self._parsed = number_of, hide, dict[str, Parsed]()
        self._openings = tuple(
            secret[max(0, gap.end() - 32) : gap.end()]
            for secret in secrets.spellings
            for gap in re.finditer(r'[ \n"](?=.)', secret, re.DOTALL)
        )

    def sources(self, key: str) -> list[str]:
        """The calls that this one points into."""
        return list(dict.fromkeys(part[0] for part in self._parts(key) if not isinstance(part, str)))

    def get(self, key: str) -> Shared:
        for each in sources_first(key, self.sources, self._parsed):
            hide = partial(self._hide, each)
            parser = _Parser(
                each, self._parts(each), self._parsed, self._number_of(each), self._openings, hide
            )
            self._parsed[each] = Parsed(parser.text, parser.value(()))
        return self._parsed[key].tree


class _Parser:
    """Of one request, whose JSON has no spaces between its tokens."""

    def __init__(
        self,
        key: str,
        parts: list[Part],
        others: dict[str, Parsed],
        number: int,
        openings: tuple[str, ...],
        hide: Callable[[Any], Any],
    ) -> None:
        self._key, self._parts, self._others = key, parts, others
        self._number, self._openings, self._hide = number, openings, hide
        self._ends = list(accumulate(len(part) if isinstance(part, str) else part[2] for part in parts))
        text = joined([rope for part in parts for rope in self._ropes(part)])
        assert text
        self.text, self._at, self._window, self._window_at = text, 0, "", 0

    def value(self, path: Path) -> Any:
        ahead = self._read(self._at, SHORTEST_SHARED)
        if not (kind := KINDS.get(ahead[0])):
            return self._hide(json.loads(self._take(self._match(SCALAR))))
        if len(path) >= ALWAYS_OPENED or kind is str:
            try:
                value, size = DECODER.raw_decode(ahead)
            except ValueError:
                pass
            else:
                self._at += size
                return self._hide(value)
        self._at += 1
        if kind is dict and len(path) >= ALWAYS_OPENED and (whole := self._whole_object()):
            return whole
        entries, count = list[Rope | Repeat](), 0
        while self._read(self._at, 1) not in ('"' if kind is str else "]}"):
            entries.append(entry := self._entry(kind, (*path, count)))
            count += entry.items.count if isinstance(entry, Repeat) else 1
        self._at += 1
        if len(entries) == 1 and isinstance(only := entries[0], Repeat) and count == len(only.source):
            return only.source
        return Shared(kind, self._key, path, entries)

    def _entry(self, kind: type, path: Path) -> Rope | Repeat:
        start = self._at
        name = self._hide(json.loads(self._take(self._match(NAME))[:-1])) if kind is dict else ""
        path = (*path[:-1], name) if kind is dict else path
        # A reader sees only messages, so any other field is still new to them when a message repeats it.
        number = self._number if len(path) > 1 and path[1] in (*SYSTEM, *HISTORY) else sys.maxsize
        entry: Rope | Repeat
        if isinstance(found := None if kind is dict else self._repeat(kind), Repeat):
            entry, self._at = found, start + found.items.size - (kind is list)
        elif kind is str:
            return Rope(self._hide(self._piece(found)), self._at - start, number)
        else:
            lead, value = self._at - start, self.value(path)
            entry = Rope(value, self._at - start + 1, number, name, lead)
        self._at += kind is not str and self._read(self._at, 1) == ","
        return entry

    def _whole_object(self) -> Shared | None:
        """Such as a schema. Members have names, so a part of an object is not worth a link."""
        if not isinstance(found := self._repeat(dict), Repeat) or found.items.count < len(found.source):
            return None
        if self._read(self._at + found.items.size - 1, 1) != "}":
            return None
        self._at += found.items.size
        return found.source

    def _repeat(self, kind: type) -> Repeat | int | None:
        """The whole items of another request that come next, or else how far it is to the next of them."""
        number = bisect(self._ends, self._at)
        part, left = self._parts[number], self._ends[number] - self._at
        if isinstance(part, str) or left < SHORTEST_SHARED:
            return None
        source, at = self._others[part[0]].tree, part[1] + part[2] - left
        while isinstance(source, Shared) and source.items and 0 <= (at := at - 1) < source.items.size:
            _, start, leaf = source.items.find(at)
            if source.kind is kind and start == at:
                return self._whole_items(source, at, left)
            if source.kind is str:
                return start + leaf.size - at if kind is str and start + leaf.size - at <= left else None
            source, at = leaf.value, at - start - leaf.lead
        return None

    def _whole_items(self, source: Shared, start: int, most: int) -> Repeat | None:
        assert source.items
        comma = source.kind is not str  # which the pointer need not cover
        end = start + most + comma
        end = source.items.find(end)[1] if end < source.items.size else source.items.size
        # The last item may go on here, as a prompt that grows does, or 12 that is now 123.
        may_go_on = comma or end == source.items.size
        if (
            end > start
            and may_go_on
            and self._read(self._at + end - start - comma, 1) not in (",]}" if comma else '"')
        ):
            end = source.items.find(end - 1)[1]
        return source.repeat(start, end) if end - start >= SHORTEST_SHARED else None

    def _piece(self, to_next: int | None) -> str:
        """It ends early to fall in step with the pieces that it could repeat."""
        pieces: list[str] = []
        while True:
            text = self._match(PIECE)
            if to_next and text[to_next - 1 : to_next] in (" ", '"'):
                text = text[:to_next]
            pieces.append(json.loads(f'"{self._take(text)}"'))
            if not (text and "".join(pieces[-32:]).endswith(self._openings)):
                return "".join(pieces)
            to_next = None

    def _ropes(self, part: Part) -> list[Rope]:
        if isinstance(part, str):
            chunks = (part[at : at + CHUNK] for at in range(0, len(part), CHUNK))
            return [Rope(chunk, len(chunk)) for chunk in chunks]
        return self._others[part[0]].text.between(part[1], part[1] + part[2])

    def _take(self, text: str) -> str:
        self._at += len(text)
        return text

    def _match(self, token: re.Pattern[str]) -> str:
        size = 2 * SHORTEST_SHARED
        while (found := token.match(self._read(self._at, size))) and found.end() >= size - 2:
            size *= 2
        assert found, "the runtime stores JSON"
        return found[0]

    def _read(self, at: int, size: int) -> str:
        if at < self._window_at or min(at + size, self.text.size) > self._window_at + len(self._window):
            ropes = self.text.between(at, at + max(size, CHUNK))
            self._window, self._window_at = "".join(leaf.value for each in ropes for leaf in each.walk()), at
        return self._window[at - self._window_at : at - self._window_at + size]
