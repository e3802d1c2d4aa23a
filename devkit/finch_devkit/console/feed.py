"""Everything that the page shows, as items that it asks for by version."""

import threading
import time
import uuid
from collections import deque
from typing import Any

Item = dict[str, Any]
KEPT_ROWS = 1000
KEPT_ERRORS = 200  # besides those


class Feed:
    """Only the timeline's rows are ever dropped, so that a flood of logs cannot push a result out.

    Nor can it push out an error, which is a row that has a `severity`.
    """

    def __init__(self) -> None:
        self._session = uuid.uuid4().hex
        self._version = 0
        self._items: dict[str, Item] = {}
        self._rows, self._old_errors = deque[str](), deque[str]()
        self._dropped = 0
        self._changed = threading.Condition()

    def put(self, kind: str, id: str = "", /, **fields: object) -> Item:
        """Adds an item, or changes some fields of the one with this ID. Returns the whole of it."""
        with self._changed:
            self._version += 1
            id = id or f"{kind}-{self._version}"
            if kind == "row" and id not in self._items:
                self._rows.append(id)
                if len(self._rows) > KEPT_ROWS:
                    self._retire(self._rows.popleft())
            item = self._items.get(id, {"id": id, "kind": kind, "time": time.time()})
            self._items[id] = item | fields | {"version": self._version}
            self._changed.notify_all()
            return self._items[id]

    def since(self, session: str, version: int, seconds: float) -> Item:
        """Waits for news. A page that was opened under an earlier `dev` is given everything."""
        version = version if session == self._session else -1
        with self._changed:
            self._changed.wait_for(lambda: self._version > version, seconds)
            items = [item for item in self._items.values() if item["version"] > version]
            return {
                "session": self._session,
                "version": self._version,
                "items": items,
                "dropped": self._dropped,
            }

    def _retire(self, id: str) -> None:
        if self._items[id].get("severity"):
            self._old_errors.append(id)
            if len(self._old_errors) <= KEPT_ERRORS:
                return
            id = self._old_errors.popleft()
        del self._items[id]
        self._dropped += 1
