"""Threads and event loops that run one at a time, in virtual time, and in an order that dice choose.

The threads are real, but only the one that holds the turn runs. It gives the turn up wherever it would block,
and at each of the engine's locks. Time moves only when all of them wait. So a seed names one interleaving,
however busy the machine is, and the engine's patience costs nothing.
"""

import asyncio
import itertools
import math
import queue
import selectors
import sys
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial

import pytest

from finch_agent.adapters import watching
from finch_agent.durable import changes, loop, readings
from finch_agent.durable.branches import Try
from finch_agent.durable.waiting import Wait

MAX_SECONDS = 600
MAX_TURNS = 1_000_000


class Stuck(BaseException):
    """Every thread waits for good, or the run goes round without end."""


class _Actor:
    def __init__(self):
        self.ready, self.due, self.gate = lambda: True, math.inf, threading.Lock()
        self.gate.acquire()


class Scheduler:
    def __init__(self, dice, now):
        self.now, self.stuck = now, False
        self._dice, self._restless = dice, dice.choice([0.02, 0.2, 0.6])
        self._ends_at, self._turns = now + MAX_SECONDS, 0
        self._actors, self._started = {threading.current_thread(): _Actor()}, []

    def until(self, ready, seconds=None):
        me = self._actors[threading.current_thread()]
        me.ready, me.due = ready, math.inf if seconds is None else self.now + seconds
        if (chosen := self._choose(me)) is not me:
            chosen.gate.release()
            me.gate.acquire()
        if self.stuck and not ready():
            raise Stuck
        return ready()

    def sleep(self, seconds):
        self.until(lambda: False, seconds)

    @contextmanager
    def running(self):
        """At the end, the threads that are left run out."""
        replacements = {
            (time, "sleep"): lambda _, seconds: self.sleep(seconds),
            (time, "monotonic"): lambda _: self.now,
            (threading, "active_count"): lambda _: len(self._actors),
            (threading, "RLock"): lambda real: _Lock(self) if _is_the_engine() else real(),
            (readings, "RLock"): lambda _: _Lock(self),
            (watching, "RLock"): lambda _: _Lock(self),
            (threading.Thread, "start"): self._start,
            (threading.Thread, "join"): lambda _, thread: self.until(lambda: thread not in self._actors),
            (Future, "result"): self._result,
            (ThreadPoolExecutor, "shutdown"): self._shut_down,
            (queue, "SimpleQueue"): lambda _: _Queue(self),
            (selectors.DefaultSelector, "select"): self._select,
            (asyncio, "all_tasks"): _in_order,
            (asyncio.tasks, "all_tasks"): _in_order,
        }
        with pytest.MonkeyPatch.context() as patch:
            for (owner, name), replacement in replacements.items():
                patch.setattr(owner, name, self._for_actors(getattr(owner, name), replacement))
            # Otherwise a set of these is in the order of their addresses.
            task = _numbered(asyncio.Task)
            patch.setattr(asyncio, "Task", task)
            patch.setattr(asyncio.tasks, "Task", task)
            for kind in (Try, Wait):
                patch.setattr(kind, "__hash__", lambda _: 0)
            # Otherwise a wait would hang on the real clock, and an audit hook on the tests before this one.
            patch.setattr(changes, "TICK_SECONDS", -math.inf)
            changes._listen()
            # A process has a loop of its own, with no timer left from the last.
            patch.setattr(loop, "_loop", own_loop := cache(loop._loop.__wrapped__))
            try:
                yield
            finally:
                while len(self._actors) > 1:
                    with suppress(Stuck):
                        self.until(lambda: len(self._actors) == 1)
                if own_loop.cache_info().currsize:
                    own_loop().close()
        for thread in self._started:
            thread.join()

    def _choose(self, me):
        actors, self._turns = list(self._actors.values()), self._turns + 1
        while not (able := [each for each in actors if each.due <= self.now or each.ready()]):
            if self.stuck or (due := min(each.due for each in actors)) > self._ends_at:
                self.stuck = True
                return actors[-1]
            self.now = due
        self.stuck |= self._turns > MAX_TURNS
        if len(able) == 1:
            return able[0]
        return me if me in able and self._dice.random() > self._restless else self._dice.choice(able)

    def _for_actors(self, real, replacement):
        def either(*arguments, **keywords):
            is_actor = threading.current_thread() in self._actors
            return (partial(replacement, real) if is_actor else real)(*arguments, **keywords)

        return either

    def _start(self, real, thread):
        def run(work=thread.run):
            actor.gate.acquire()
            try:
                with suppress(Stuck):
                    work()
            finally:
                del self._actors[thread]
                self._choose(None).gate.release()

        self._actors[thread], thread.run = (actor := _Actor()), run
        self._started.append(thread)
        real(thread)

    def _result(self, real, future, timeout=None):
        if not future.done():
            self.until(future.done, timeout)
        return real(future, 0)

    def _shut_down(self, real, pool, wait=True):
        real(pool, wait=False)  # it would join its threads in the order of their addresses
        if wait:
            self.until(lambda: pool._threads.isdisjoint(self._actors))

    def _select(self, real, selector, timeout=None):
        self.until(lambda: bool(real(selector, 0)), timeout)
        return real(selector, 0)


class _Lock:
    def __init__(self, scheduler):
        self._scheduler, self._holders = scheduler, []

    def __enter__(self):
        me = threading.current_thread()
        if me not in self._holders:
            self._scheduler.until(lambda: not self._holders)
        self._holders.append(me)

    def __exit__(self, *_):
        self._holders.pop()


class _Queue:
    """A pool's jobs."""

    def __init__(self, scheduler):
        self._scheduler, self._items = scheduler, deque()
        self.put = self._items.append

    def get(self, block=True):
        self._scheduler.until(lambda: bool(self._items))
        return self._items.popleft()

    def get_nowait(self):
        if not self._items:
            raise queue.Empty
        return self._items.popleft()


def _numbered(task):
    numbers = itertools.count()

    class Numbered(task):
        def __init__(self, *arguments, **keywords):
            self._number = next(numbers)
            super().__init__(*arguments, **keywords)

        def __hash__(self):
            return self._number

    return Numbered


def _in_order(all_tasks, *loop):
    return sorted(all_tasks(*loop), key=hash)


def _is_the_engine():
    """Whether it made the call that is being replaced."""
    return sys._getframe(3).f_globals["__name__"].startswith("finch_agent.")
