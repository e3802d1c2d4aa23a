"""A call's time limit, kept in the test's own process."""

from collections.abc import Callable
from typing import TypeVar

from finch_agent.alarm import TimeUp, within
from finch_agent.durable.outcomes import TimedOut

T = TypeVar("T")


def limited(seconds: float, run: Callable[[], T]) -> T | TimedOut:
    try:
        return within(seconds, run)
    except TimeUp as error:  # it fell outside the handler
        return TimedOut(error)
