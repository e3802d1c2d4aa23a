"""Keeps parallel calls inside a budget.

A call starts only while what is spent, and what the calls under way are likely to cost, is below the budget.
Otherwise it waits its turn. So guessing too high costs only time, and a call that is alone never waits.

Nothing in a request says how much a model will write, or read by its own tools. So calls that set out
together are a wave. Until one of them has been answered each is taken for a long call, and after that for
one like the dearest so far. A call that comes later starts a new wave, since it may be another kind of work:
a hundred essays must not go out at the price of the plan that came before them.
"""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from finch_agent.durable.ledger import Ledger

LOOK_SECONDS, LOOKS_A_SECOND = 0.02, 2000  # for one call, and for all that wait
STUCK_SECONDS = 1.0


@dataclass
class Wave:
    surplus: float | None = None  # the most that one of its calls has cost beyond its `least`


@dataclass(eq=False)
class Reservation:
    kind: object  # calls of different kinds are never one wave
    least: float  # in dollars: what it is taken to cost once its wave is known
    most: float  # and until then
    loop: Any  # which it runs on, if it is async
    wave: Wave | None = None


class Reservations:
    def __init__(self, ledger: Ledger, budget: float) -> None:
        self._ledger, self._budget, self._lock = ledger, budget, threading.RLock()
        self._waiting = OrderedDict[Reservation, None]()
        self._out: dict[Reservation, float] = {}
        self._reserved, self._loops = 0.0, Counter[Any]()  # of those
        self._waves: dict[object, Wave] = {}
        self._asked: dict[Any, float] = {}  # when each loop was asked for a sign of life, until it gives one

    def wait(self, call: Reservation) -> Iterator[float]:
        """Seconds to sleep, until it may start. However that ends, `release` it."""
        with self._lock:
            call.wave, self._waiting[call] = self._waves.setdefault(call.kind, Wave()), None
            self._advance()
        while call in self._waiting:
            yield max(LOOK_SECONDS, len(self._waiting) / LOOKS_A_SECOND)
            with self._lock:
                if call in self._waiting and not self._loops[call.loop] and self._are_stuck():
                    self._start(call)

    def learn(self, call: Reservation, usd: float) -> None:
        with self._lock:
            if wave := call.wave:
                wave.surplus = max(wave.surplus or 0, usd - call.least)
                if self._waves.get(call.kind) is wave:
                    del self._waves[call.kind]

    def release(self, call: Reservation) -> None:
        """Once what it cost is in the ledger."""
        with self._lock:
            self._waiting.pop(call, None)
            if call in self._out:
                self._reserved -= self._out.pop(call)
                self._loops -= Counter([call.loop])
            self._advance()

    def _advance(self) -> None:
        while self._waiting and (not self._out or round(self._ledger.usd + self._reserved, 9) < self._budget):
            self._start(next(iter(self._waiting)))

    def _start(self, call: Reservation) -> None:
        surplus = call.wave.surplus if call.wave else None
        self._out[call] = usd = min(call.most if surplus is None else call.least + surplus, self._budget)
        self._reserved += usd
        self._loops[call.loop] += 1
        del self._waiting[call]

    def _are_stuck(self) -> bool:
        """Whether all the calls under way are on blocked loops. Those may be blocked on the very caller."""
        now = time.monotonic()
        for loop in [each for each in self._loops if each and each not in self._asked]:
            self._asked[loop] = now
            with suppress(RuntimeError):  # it is closed
                loop.call_soon_threadsafe(self._asked.pop, loop, None)
        return all(now - self._asked.get(loop, now) > STUCK_SECONDS for loop in self._loops)
