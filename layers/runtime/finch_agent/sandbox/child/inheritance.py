"""Puts right what the import made, where we know how, so that each fork can have it for its own.

An idle pool is emptied, and fills again on use. A source of random numbers gets a new seed in each fork.
"""

import gc
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any

Remedy = Callable[[Any], object]

DEFAULTS = {"JE_ARROW_MALLOC_CONF": "background_thread:false"}  # or pyarrow, under pandas, starts a thread


def _close_urllib3(pool: Any) -> None:
    for connection in filter(None, list(pool.pool.queue) if pool.pool else ()):
        connection.close()


def _close_httpcore(pool: Any) -> None:
    if not pool._requests:
        pool.close()


def _end_threads(pool: Any) -> None:
    frames = sys._current_frames()
    tops = [frames[each.ident].f_code.co_name for each in pool._threads if each.ident in frames]
    if set(tops) == {"_worker"} and pool._work_queue.empty() and not pool._shutdown:
        pool.shutdown()
        pool._threads, pool._idle_semaphore = set(), threading.Semaphore(0)
        pool._shutdown, pool._work_queue = False, queue.SimpleQueue()


def _drop_shared_lock(lock: Any) -> None:
    lock.locks, type(lock).mp_lock = [lock.th_lock], None


def _forget_normal(source: Any) -> None:
    source.set_state(source.get_state(legacy=False) | {"has_gauss": 0})


# By module and class. requests and botocore use urllib3, and httpx uses httpcore.
CONNECTIONS: dict[tuple[str, str], Remedy] = {
    ("urllib3", "HTTPConnectionPool"): _close_urllib3,
    ("httpcore", "ConnectionPool"): _close_httpcore,
    ("httpcore2", "ConnectionPool"): _close_httpcore,
}
HELPERS: dict[tuple[str, str], Remedy] = {
    ("concurrent.futures.thread", "ThreadPoolExecutor"): _end_threads,
    ("tqdm", "TMonitor"): lambda thread: thread.exit(),
    ("tqdm.std", "TqdmDefaultWriteLock"): _drop_shared_lock,
}
CHANCE: dict[tuple[str, str], Remedy] = {
    ("random", "Random"): lambda source: source.seed(),
    ("numpy.random", "BitGenerator"): lambda bits: bits.__init__(),
    ("numpy.random", "RandomState"): _forget_normal,
}


class Inheritance:
    def __init__(self) -> None:
        self._found: dict[int, tuple[Remedy, Any]] = {}

    def look(self) -> None:
        """Among the objects that were made since `gc.freeze`."""
        remedies = {
            kind: remedy
            for (module, name), remedy in (CONNECTIONS | HELPERS | CHANCE).items()
            if (base := getattr(sys.modules.get(module), name, None))
            for kind in _and_subclasses(base)
        }
        objects = gc.get_objects()
        for each in compress(objects, map(remedies.__contains__, map(type, objects))):
            self._found[id(each)] = remedies[type(each)], each

    def empty_pools(self) -> None:
        self._apply(CONNECTIONS | HELPERS)

    def take_over(self) -> None:
        """In a fork. A thread that sends traces may have made a connection since the pools were emptied."""
        if threading.active_count() > 1:
            self.look()
            self._apply(CONNECTIONS)
        self._apply(CHANCE)

    def _apply(self, wanted: Mapping[tuple[str, str], Remedy]) -> None:
        for remedy, each in self._found.values():
            if remedy in wanted.values():
                with suppress(Exception):  # a pool that stays as it was shows as an obstacle
                    remedy(each)


def _and_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for each in subclasses:
        yield from _and_subclasses(each)
