"""Async calls come back one at a time, in the order in which they finished, in every run.

A replay has all its saved results at once, so without this a race would go to whoever asks first. So a result
waits for each call that had begun or finished before it to do so again. Then it waits until the loop has
nothing else to do, so that the handler has seen one result before there is another. A first run waits in the
same way, or two calls that finish together could be a tie that the replay does not have.

A replay that has diverged never comes back to some rows, so they are passed over once it stands still.
"""

import asyncio
from bisect import insort
from itertools import count

from finch_agent.durable.divergence import catching_up
from finch_agent.durable.ledger import Ledger
from finch_agent.durable.row import Row

STILL_SECONDS = 1.0
SPINS = 50  # turns of a loop that never falls idle


class Finishes:
    """The line of one loop's calls: the handler's own, or those inside one step."""

    def __init__(self, ledger: Ledger, scope: tuple[str, ...]) -> None:
        with ledger.lock:
            keys = ledger.inside.get(scope[-1], ()) if scope else ledger.rows
            rows = [row for key in keys if (row := ledger.rows[key]).within == scope]
        due = ((number, row) for row in rows for number in (row.begun, row.finish) if number)
        self._due = sorted(due, key=lambda each: -each[0])
        self._ledger, self._patience = ledger, STILL_SECONDS
        self.waiting: list[tuple[int, int, asyncio.Event]] = []
        self._arrivals = count()
        self._latest: object = None  # the asyncio task that got the last result

    async def wait(self, row: Row) -> None:
        insort(self.waiting, ticket := (row.finish, next(self._arrivals), called := asyncio.Event()))
        try:
            sleeps = catching_up(self._ledger, lambda: self._before(row.finish), self._patience)
            while True:
                if self.waiting[0] is not ticket:
                    await called.wait()
                    called.clear()
                elif seconds := next(sleeps, None):
                    await asyncio.sleep(seconds)
                else:
                    if self._ledger.unreached or self._latest not in (None, asyncio.current_task()):
                        await _idle(asyncio.get_running_loop())
                    if self.waiting[0] is ticket:
                        break
            self._latest = asyncio.current_task()
            while self._before(row.finish):
                self._due.pop()
                self._patience = STILL_SECONDS / 20
        finally:
            self.waiting.remove(ticket)
            self._ledger.returned.add(row.key)  # or the handler has canceled it
            for _, _, next_called in self.waiting[:1]:
                next_called.set()

    def _before(self, finish: int) -> list[Row]:
        while self._due:
            number, row = self._due[-1]
            is_out = number == row.finish and row.key not in self._ledger.returned
            if is_out or row.key in self._ledger.unreached:
                return [row] if number < finish else []
            self._due.pop()
        return []


async def _idle(loop: asyncio.AbstractEventLoop) -> None:
    for _ in range(SPINS):
        await asyncio.sleep(0)
        if not getattr(loop, "_ready", True):  # asyncio has no public way to ask
            return
