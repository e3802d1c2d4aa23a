"""The engine's tables. Each expected value is written out, so that a change to a table must be made twice."""

import random

import pytest

from finch_agent import Busy, Fail
from finch_agent.durable import rules
from finch_agent.durable.call import Call, Result
from finch_agent.durable.row import Kind, Row, State
from finch_agent.errors import Misuse

NOW = 1000.0
ERROR = ConnectionError()
STEP = {}
RETRIED = {"keeps_errors": True, "retries": 2}
ONCE = {"keeps_errors": True, "effect": True}
MODEL = {"retries": 2}
POLL = {"every": 10}
SLEEP = {"lasts": 30}


def call(**policy):
    return Call(Kind.STEP, "work", "step:work", **policy)


def row(state="waiting", **fields):
    return Row("step:work", Kind.STEP, "work", State(state), **fields)


@pytest.fixture
def no_jitter(monkeypatch):
    monkeypatch.setattr(random, "uniform", max)


DECISIONS = [
    # the row, and the move for an ordinary call and for an effect
    (None, "execute", "execute"),
    ("started", "execute", "in doubt"),
    ("waiting", "execute", "execute"),
    ("raised", "execute", "in doubt"),
    ("failed", "raise", "raise"),
    ("done", "return", "return"),
]


def test_every_state_has_its_line():
    assert {state for state, *_ in DECISIONS} == {None, *State}


@pytest.mark.parametrize(("state", "ordinary", "effect"), DECISIONS)
def test_a_rows_state_decides_the_move(state, ordinary, effect):
    assert rules.decide(state and row(state), call(), NOW) == ordinary
    assert rules.decide(state and row(state), call(effect=True, repeatable=True), NOW) == ordinary
    assert rules.decide(state and row(state), call(effect=True), NOW) == effect


def test_an_effect_stays_in_doubt_when_a_deploy_takes_once_away():
    assert rules.decide(row("raised", effect=True), call(), NOW) == "in doubt"


@pytest.mark.parametrize(
    ("state", "until", "move"),
    [
        ("waiting", NOW + 0.001, "wait"),
        ("waiting", NOW, "execute"),
        ("waiting", NOW - 5, "execute"),
        ("done", NOW + 0.001, "wait"),  # a sleep
        ("done", NOW, "return"),
    ],
)
def test_a_row_that_is_not_yet_due_waits_first(state, until, move):
    assert rules.decide(row(state, until=until), call(), NOW) == move


@pytest.mark.parametrize(
    ("policy", "tries", "result", "state", "move", "wait"),
    [
        (STEP, 1, Result("value"), "done", "return", None),
        (STEP, 1, Result(None), "done", "return", None),
        (STEP, 1, Result(error=ERROR), "raised", "raise", None),
        (STEP, 1, Result(error=Busy()), "waiting", "raise", None),
        (STEP, 1, Result(error=Fail("no")), "raised", "raise", None),
        (RETRIED, 3, Result("value"), "done", "return", None),
        (RETRIED, 1, Result(error=ERROR), "waiting", "wait", 1),
        (RETRIED, 2, Result(error=ERROR), "waiting", "wait", 2),
        (RETRIED, 3, Result(error=ERROR), "failed", "raise", None),
        (RETRIED, 1, Result(error=ERROR, wait=45), "waiting", "wait", 45),
        (RETRIED, 1, Result(error=ERROR, wait=0), "waiting", "wait", None),
        (RETRIED, 1, Result(error=ERROR, hopeless=True), "failed", "raise", None),
        (RETRIED, 1, Result(error=Fail("no")), "failed", "raise", None),
        (RETRIED, 1, Result(error=Misuse()), "raised", "raise", None),
        (RETRIED, 1, Result(error=Busy()), "waiting", "wait", 1),
        (RETRIED, 3, Result(error=Busy()), "waiting", "raise", None),
        (ONCE, 1, Result("value"), "done", "return", None),
        (ONCE, 1, Result(error=ERROR), "failed", "raise", None),
        (ONCE, 1, Result(error=TimeoutError(), lost=True), "failed", "raise", None),
        (ONCE, 1, Result(error=Busy()), "waiting", "raise", None),
        (ONCE, 1, Result(error=Misuse()), "raised", "raise", None),
        (MODEL, 1, Result("a 429", fault="busy", wait=20), "waiting", "wait", 20),
        (MODEL, 3, Result("a 500", fault="down"), "failed", "raise", None),
        (MODEL, 1, Result("a 400", fault="refused", hopeless=True), "failed", "raise", None),
        (MODEL, 1, Result(error=ERROR), "raised", "raise", None),
        (POLL, None, Result(None), "waiting", "wait", 10),
        (POLL, None, Result(False), "done", "return", None),
        (POLL, None, Result(error=ERROR), "raised", "raise", None),
        (SLEEP, None, Result(None), "done", "return", 30),
    ],
)
def test_how_a_try_ended_settles_its_row(no_jitter, policy, tries, result, state, move, wait):
    before = row(tries=tries, started_at=NOW - 1.5, until=NOW - 2)
    after = before._replace(state=state, until=NOW + wait if wait else 0, seconds=1.5)
    assert rules.settle(before, call(**policy), result, NOW, 600) == (after, move)


@pytest.mark.parametrize(
    ("asked", "seconds_left", "state"),
    [(30, 60, "waiting"), (30, 59, "failed"), (None, 2, "waiting"), (None, 1.9, "failed"), (0, -1, "failed")],
)
def test_a_retry_waits_for_at_most_half_the_time_that_is_left(no_jitter, asked, seconds_left, state):
    settled, _ = rules.settle(
        row(tries=1), call(**RETRIED), Result(error=ERROR, wait=asked), NOW, seconds_left
    )
    assert settled.state == state


@pytest.mark.parametrize(
    ("tries", "least", "most"),
    [(1, 0.75, 1), (2, 1.5, 2), (3, 3, 4), (6, 24, 32), (7, 45, 60), (8, 45, 60), (10**6, 45, 60)],
)
def test_the_wait_doubles_up_to_a_minute_less_its_jitter(monkeypatch, tries, least, most):
    for jitter, seconds in ((min, least), (max, most)):
        monkeypatch.setattr(random, "uniform", jitter)
        assert rules.back_off(tries) == seconds


TASK_STEP, OTHER, WAIT = {"needs": 780}, {}, {"needs": 0}


@pytest.mark.parametrize(
    ("policy", "order_left", "worker_left", "saved", "unsaved", "hands_over"),
    [
        (TASK_STEP, 1680, 780, 120, 0, False),
        (TASK_STEP, 1679, 779, 121, 0, True),
        (OTHER, 1200, 300, 600, 0, False),
        (OTHER, 1199, 299, 601, 0, True),
        (WAIT, 905, 5, 895, 0, False),
        # The order ends before the worker does.
        (TASK_STEP, 100, 400, 500, 0, False),
        (TASK_STEP, 400, 400, 500, 0, False),
        (TASK_STEP, 401, 400, 500, 0, True),
        # The replay would use up what it gains.
        (TASK_STEP, 1200, 300, 0, 600, False),
        (TASK_STEP, 1200, 300, 300, 300, False),
        (TASK_STEP, 1200, 300, 301, 299, True),
        # In its last minute, a worker hands over if the next would have more time at this call.
        (OTHER, 960, 60, 240, 600, False),
        (OTHER, 959, 59, 241, 600, True),
        (OTHER, 930, 30, 30, 840, False),
        (OTHER, 930, 30, 31, 839, True),
        # The order would end during the replay.
        (OTHER, 400, 30, 470, 400, False),
        (OTHER, 401, 30, 470, 400, True),
    ],
)
def test_a_worker_hands_over_only_if_that_gains_time(
    policy, order_left, worker_left, saved, unsaved, hands_over
):
    times = rules.Times(order_left, worker_left, saved, unsaved)
    assert rules.hands_over(call(**policy), times) is hands_over
