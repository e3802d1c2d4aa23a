"""The results in an export, each of which answers one call of the trial."""

import json
import threading
from collections import defaultdict, deque
from collections.abc import Iterator

from finch_agent.adapters.http import records
from finch_agent.adapters.http.calls import UNSTORED
from finch_agent.durable.row import Kind, Row
from finch_devkit.testing.exports.folder import Export, Saved

Place = tuple[str, ...]


def mcp_place(name: str, params: object) -> Place:
    return "mcp", name, json.dumps(params, sort_keys=True)


def is_a_servers(question: str) -> bool:
    """By its name. An MCP server that is not called does not ask, so its answers are kept apart."""
    return question.startswith("mcp-")


class Recorded:
    def __init__(self, export: Export) -> None:
        self._places, self.used = defaultdict[Place, deque[Saved]](deque), set[str]()
        self._lock, by_key = threading.Lock(), {each.row.key: each for each in export.saved}
        self.unstored: dict[Place, str] = {}  # by address: the encoding of a reply that was not kept
        for saved in export.saved:
            row, rest = saved.row, by_key.get(saved.row.key + records.REST)
            if row.kind is Kind.HTTP and row.encoding in UNSTORED and not rest:
                self.unstored[address(row)] = row.encoding
            if rest:
                saved = Saved(row._replace(encoding=rest.row.encoding), record=rest.record)
            for place in _places(saved) if row.finished else ():
                self._places[place].append(saved)

    def has(self, *places: Place) -> bool:
        with self._lock:
            return any(
                each.row.key not in self.used for place in places for each in self._places.get(place, ())
            )

    def take(self, *places: Place) -> Saved | None:
        """The earliest that is unused, in the first of these places to have one."""
        with self._lock:
            for left in filter(None, map(self._places.get, places)):
                while left:
                    if (saved := left.popleft()).row.key not in self.used:
                        self.used.add(saved.row.key)
                        return saved
        return None


def address(row: Row) -> Place:
    return "http", row.name, row.arguments


def _places(saved: Saved) -> Iterator[Place]:
    match (row := saved.row).kind:
        case Kind.HTTP if row.replayed and saved.record and row.encoding == records.WHOLE:
            yield from ((row.key.rpartition("#")[0],), address(row))
        case Kind.MCP if row.value:
            yield from (mcp_place(row.name, json.loads(saved.value())["params"]), ("mcp", row.name))
        case Kind.STEP | Kind.TOOL:
            yield from ((row.kind, row.name, row.content), (row.kind, row.name))
            yield from [("function", row.tool, row.content), ("function", row.tool)] if row.tool else ()
        case Kind.QUESTION:
            yield "answer", str(is_a_servers(row.name))
