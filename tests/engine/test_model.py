"""Generated handlers, crashed anywhere. order.py has what must hold of each."""

import gc
import logging
import random

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.engine.order import Case, Order
from tests.engine.programs import blocks

CRASHED_ORDERS = 4  # for each handler


@pytest.fixture(autouse=True)
def quiet():
    """asyncio reports a dead run's tasks when they are collected, which must not be in another test."""
    logging.disable()
    yield
    gc.collect()
    logging.disable(logging.NOTSET)


def cases(whims):
    return st.builds(
        Case,
        blocks(2, whims, sizes=(3, 5)) | blocks(3, whims, sizes=(2, 3)),
        st.booleans(),
        st.sampled_from([0, 3, 600]),
        st.sampled_from([900, 900, 200]),
        st.integers(0, 2**16),
    )


def crash_about(case):
    (clean := Order(case)).play()
    dice = random.Random(case.seed)
    for _ in range(CRASHED_ORDERS):
        later = [dice.randrange(12) for _ in range(dice.randrange(4))]  # while the last is being mended
        yield [dice.randrange(clean.chances + 1), *later]


@pytest.mark.parametrize(
    ("whims", "examples"),
    [
        (False, 120),
        (True, 40),
        pytest.param(False, 2000, marks=pytest.mark.long),
        pytest.param(True, 600, marks=pytest.mark.long),
    ],
)
def test_a_crash_repeats_no_effect_and_changes_no_reply(whims, examples):
    @settings(max_examples=examples, deadline=None, suppress_health_check=list(HealthCheck))
    @given(cases(whims))
    def check(case):
        for crashes in crash_about(case):
            note(f"Order({case}, {crashes}).play()")
            Order(case, crashes).play()

    check()
