"""What is done with a call, as tables. They only decide: driver.py reads, works, waits and writes.

Two things must hold whatever crashes. Work whose row is finished never runs again, and always gives the same
result. And an effect is marked as started before it begins, so that no later run can take it for new: it
runs again only on the agent's word, given by Busy, that nothing happened, or if it is one that may repeat.
"""

import random
from enum import StrEnum
from typing import NamedTuple

from finch_agent.durable.call import Call, Result
from finch_agent.durable.row import Row, State
from finch_agent.errors import Busy, Fail, Misuse

FIRST_SECONDS = 1
LONGEST_SECONDS = 60
LAST_SECONDS = 60  # with less than this, a worker would cut off most calls


class Move(StrEnum):
    RETURN = "return"
    RAISE = "raise"
    WAIT = "wait"
    EXECUTE = "execute"
    IN_DOUBT = "in doubt"


class Ending(StrEnum):
    VALUE = "it returns"
    NOT_YET = "a check finds nothing"
    RETRY = "it fails, with a try left"
    BUSY = "Busy"
    KEPT_ERROR = "it fails, and its error is saved"
    ERROR = "any other error"


# By a row's state: the move for a call that may repeat, and for any other. A row not yet due waits first.
DECIDE = {
    None: (Move.EXECUTE, Move.EXECUTE),
    State.STARTED: (Move.EXECUTE, Move.IN_DOUBT),
    State.WAITING: (Move.EXECUTE, Move.EXECUTE),
    State.RAISED: (Move.EXECUTE, Move.IN_DOUBT),
    State.FAILED: (Move.RAISE, Move.RAISE),
    State.DONE: (Move.RETURN, Move.RETURN),
}
# By how a try ended: the row's new state, and what comes next.
SETTLE = {
    Ending.VALUE: (State.DONE, Move.RETURN),
    Ending.NOT_YET: (State.WAITING, Move.WAIT),
    Ending.RETRY: (State.WAITING, Move.WAIT),
    Ending.BUSY: (State.WAITING, Move.RAISE),
    Ending.KEPT_ERROR: (State.FAILED, Move.RAISE),
    Ending.ERROR: (State.RAISED, Move.RAISE),
}


class Times(NamedTuple):
    """In seconds, as a worker stands before a call."""

    order_left: float
    worker_left: float
    saved: float  # of this run so far: what a replay would skip
    unsaved: float  # and what it would do again


def decide(row: Row | None, call: Call, now: float) -> Move:
    if row and row.until > now:
        return Move.WAIT
    known = row if row and row.effect else call
    return DECIDE[row.state if row else None][known.effect and not known.repeatable]


def settle(row: Row, call: Call, result: Result, now: float, seconds_left: float) -> tuple[Row, Move]:
    """`row` counts this try already. A wait for the next must fit in `seconds_left`."""
    ending, wait = _ending(call, result, row.tries or 0, seconds_left)
    state, move = SETTLE[ending]
    seconds = round(now - (row.started_at or now), 3)
    return row._replace(state=state, until=now + wait if wait else 0, seconds=seconds), move


def _ending(call: Call, result: Result, tries: int, seconds_left: float) -> tuple[Ending, float | None]:
    if result.unfinished:
        return Ending.NOT_YET, None
    if result.error is None and not result.fault:
        not_yet = result.value is None and call.every is not None
        return (Ending.NOT_YET, call.every) if not_yet else (Ending.VALUE, call.lasts)
    kept = bool(result.fault) or (call.keeps_errors and not isinstance(result.error, Misuse))
    if kept and 0 < tries <= call.retries and not (result.hopeless or isinstance(result.error, Fail)):
        wait = back_off(tries) if result.wait is None else result.wait
        if wait <= seconds_left / 2:  # the rest is for the try itself, and for the handler
            return Ending.RETRY, wait
    if isinstance(result.error, Busy):
        return Ending.BUSY, None
    return Ending.KEPT_ERROR if kept else Ending.ERROR, None


def back_off(tries: int) -> float:
    return float(min(FIRST_SECONDS * 2 ** min(tries - 1, 10), LONGEST_SECONDS) * random.uniform(0.75, 1))


def hands_over(call: Call, times: Times) -> bool:
    """Whether a fresh worker should make this call. It starts with a replay, and so gains `times.saved`."""
    if times.worker_left >= min(call.needs, times.order_left) or times.unsaved >= times.order_left:
        return False
    return times.saved > times.unsaved or times.worker_left < min(LAST_SECONDS, times.saved)
