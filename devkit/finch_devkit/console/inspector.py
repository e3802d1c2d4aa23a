"""Keeps each order's steps on the page up to date, by reading its records while its log has news."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from finch_agent.clock import Clock
from finch_devkit.console.feed import Feed, Item
from finch_devkit.operate.local import DevStack
from finch_devkit.operate.logs import Line, is_about_work
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.stack.display import Mask

if TYPE_CHECKING:
    from finch_devkit.console.spans import Spans

READ_SECONDS = 0.4  # between readings
LAG_SECONDS = 1  # a row is written just after the line that tells of it


class Inspector:
    def __init__(self, stack: DevStack, feed: Feed, mask: Mask, listing: Callable[[], Listing]) -> None:
        self._stack, self._feed, self._mask, self._listing = stack, feed, mask, listing
        self._orders: dict[str, Spans] = {}
        self.heard: dict[str, list[Line]] = {}  # by invocation: what the stack has logged of its work
        self._due: dict[str, float] = {}  # until when each invocation is read
        self._unheard: dict[str, str] = {}  # the thread of each invocation that has news
        self._news, self._closed = threading.Condition(), False
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify()

    def notice(self, thread: str, line: Item, at: float) -> None:
        """Quick, since a function's output waits for it."""
        if isinstance(invocation_id := line.get("invocation_id"), str):
            with self._news:
                self.heard.setdefault(invocation_id, []).extend([(at, line)] * is_about_work(line))
                self._unheard[invocation_id] = thread
                self._news.notify()

    def _watch(self) -> None:
        while True:
            with self._news:
                self._news.wait_for(lambda: self._closed or self._unheard or self._due)
                if self._closed:
                    return
                news, self._unheard = self._unheard, {}
            for invocation_id, thread in news.items():
                self._open(thread, invocation_id)
                self._due[invocation_id] = time.monotonic() + LAG_SECONDS
            began = time.monotonic()
            for invocation_id, until in list(self._due.items()):
                if not self._read(invocation_id) and began > until:
                    del self._due[invocation_id]
            # A long journal is slow to read, and the local AWS also has the order itself to serve.
            time.sleep(max(READ_SECONDS, 2 * (time.monotonic() - began)))

    def _open(self, thread: str, invocation_id: str) -> None:
        from finch_devkit.console.spans import Spans  # which imports the runtime's storage

        if invocation_id not in self._orders:
            self._orders[invocation_id] = Spans(thread, self._feed, self._mask)

    def _read(self, invocation_id: str) -> bool:
        """Whether there will be more to read."""
        from finch_devkit.operate.orders.order import Order
        from finch_devkit.operate.records import Records

        spans, lines = self._orders[invocation_id], list(self.heard[invocation_id])
        try:
            with suppress(Problem), explained("read the order"):  # it was refused, or `dev` is stopping
                records = Records(self._stack, Clock())
                running = spans.update(Order(records, records.find(invocation_id)), lines, self._listing())
                while spans.unfilled:
                    spans.fill()
                return running
        except Exception:  # one order that cannot be drawn must not stop the others
            traceback.print_exc()
        return False
