"""Interrupt code that runs past its time, even while it is blocked. Alarms nest, and share SIGALRM.

This bounds our own code, and an agent under the pytest fixture. A deployed agent could take the signal away
or catch the exception, so it is stopped from outside its process: see sandbox/parent/watch.py.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn, TypeVar

T = TypeVar("T")

REPEAT_SECONDS = 0.25


class TimeUp(BaseException):
    """The time is up. Not an Exception, so that a retry loop does not swallow it."""


def time_up() -> NoReturn:
    raise TimeUp


def ran_out(error: BaseException) -> bool:
    """Whether this is TimeUp, or what code that caught it raised in its place."""
    errors = [error]
    for each in errors:
        inner = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [other for other in (each.__context__, *inner) if other is not None and other not in errors]
    return any(isinstance(each, TimeUp) for each in errors)


class _Alarm:
    def __init__(self, seconds: float, ring: Callable[[], object]) -> None:
        self.due, self.ring = time.monotonic() + seconds, ring
        self.frame: FrameType | None = None

    def guard(self, work: Callable[[], T]) -> T:
        # An alarm rings only while this frame is on the stack, so it cannot hit its own clean-up.
        self.frame = sys._getframe()
        return work()


_alarms: list[_Alarm] = []


def within(seconds: float, work: Callable[[], T], ring: Callable[[], object] = time_up) -> T:
    """Run `work`. After `seconds`, call `ring` in the middle of it, again and again until it ends.

    Signals reach only the main thread, where Lambda runs handlers; elsewhere there is no limit.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    alarm = _Alarm(seconds, ring)
    handler = signal.signal(signal.SIGALRM, _ring)
    borrowed = 0.0 if _alarms else signal.getitimer(signal.ITIMER_REAL)[0]
    try:
        _alarms.append(alarm)
        _schedule()
        return alarm.guard(work)
    except Exception as error:
        if ran_out(error):
            raise TimeUp from error
        raise
    finally:
        alarm.frame = None  # or the frame would keep the work's result until the next collection
        _alarms.remove(alarm)
        _schedule()
        signal.signal(signal.SIGALRM, handler)
        if borrowed:
            signal.setitimer(signal.ITIMER_REAL, borrowed)


def _schedule() -> None:
    waits = [alarm.due - time.monotonic() for alarm in _alarms]
    signal.setitimer(signal.ITIMER_REAL, max(min(waits), 0.001) if waits else 0)


def _ring(_signal: int, frame: FrameType | None) -> None:
    stack, now = list(_stack(frame)), time.monotonic()
    try:
        for alarm in _alarms:
            if alarm.due <= now and alarm.frame in stack:
                alarm.due = now + REPEAT_SECONDS
                alarm.ring()
    finally:
        _schedule()


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
