"""A pause that is raised in a library's worker may never reach a sync handler, which would wait for good.

Such a worker catches only Exception, so it ends without a word to whoever waits for it. So once a run has
been stopped from another thread, the handler's is looked at each second. If it stands in the same wait for
a thread twice, with no call under way, the stop is raised there. loop.py does this for an async handler.
"""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from finch_agent.durable.stopping import Stopping

LOOK_SECONDS = 1.0
LOOK = signal.SIGURG  # a late one is ignored


@contextmanager
def waking(run: Stopping) -> Iterator[None]:
    if (handler := threading.get_ident()) != threading.main_thread().ident:
        yield
        return
    over, begun, last = _thread.allocate_lock(), _thread.allocate_lock(), None

    def look(_: int, frame: FrameType | None) -> None:
        nonlocal last
        is_waiting = frame is not None and frame.f_globals.get("__name__") == "threading" and not run.tries
        is_stuck, last = is_waiting and frame is last, frame if is_waiting else None
        if is_stuck and run.stop and not run.cleaning:
            run.halt(run.stop)

    def keep_looking() -> None:
        while not over.acquire(timeout=LOOK_SECONDS):
            signal.pthread_kill(handler, LOOK)

    def follow() -> None:
        if threading.get_ident() != handler and begun.acquire(blocking=False):
            _thread.start_new_thread(keep_looking, ())  # which is no branch

    over.acquire()
    earlier = signal.signal(LOOK, look)
    run.followers.append(follow)
    try:
        yield
    finally:
        signal.signal(LOOK, earlier or signal.SIG_DFL)
        over.release()
