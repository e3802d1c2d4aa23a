"""Generated handlers, crashed anywhere. order.py has what must hold of each."""

import gc
import logging
import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from finch_agent.durable.folder import PLACE
from tests.engine.order import Case, Order
from tests.engine.programs import (
    LAST,
    Attach,
    Model,
    Parallel,
    Queue,
    Reading,
    Request,
    Step,
    Tool,
    Trip,
    Wait,
    Whim,
    Write,
    programs,
)

CRASHED_ORDERS = 3  # for each handler
SHRINK_SECONDS = 20  # Hypothesis would take five minutes


@pytest.fixture(autouse=True)
def quiet():
    """asyncio reports a dead run's tasks when they are collected, which must not be in another test."""
    logging.disable()
    yield
    gc.collect()
    logging.disable(logging.NOTSET)


@pytest.fixture(autouse=True)
def own_place(tmp_path, monkeypatch):
    """Every order here has one ID, so two test processes would want the same working folder."""
    monkeypatch.setenv(PLACE, str(tmp_path))


def cases(whims, outside):
    return st.builds(
        Case,
        programs(whims, outside),
        st.booleans(),
        st.sampled_from([0, 3, 600]),
        st.sampled_from([900, 900, 200]),
        st.integers(0, 2**16),
        st.sampled_from([outside, outside, False]),
    )


def crash_about(case):
    (clean := Order(case)).play()
    dice = random.Random(case.seed)
    for _ in range(CRASHED_ORDERS):
        later = [dice.randrange(12) for _ in range(dice.randrange(4))]  # while the last is being mended
        yield [dice.randrange(clean.chances + 1), *later]


@pytest.mark.parametrize(
    ("whims", "outside", "examples"),
    [
        (False, False, 70),
        (False, True, 80),
        (True, True, 30),
        pytest.param(False, False, 600, marks=pytest.mark.long),
        pytest.param(False, True, 600, marks=pytest.mark.long),
        pytest.param(True, False, 150, marks=pytest.mark.long),
        pytest.param(True, True, 150, marks=pytest.mark.long),
    ],
)
def test_a_crash_repeats_no_effect_and_changes_no_reply(whims, outside, examples, monkeypatch):
    monkeypatch.setattr("hypothesis.internal.conjecture.engine.MAX_SHRINKING_SECONDS", SHRINK_SECONDS)
    phases = Phase.generate, Phase.shrink

    @settings(max_examples=examples, deadline=None, suppress_health_check=list(HealthCheck), phases=phases)
    @given(cases(whims, outside))
    def check(case):
        for crashes in crash_about(case):
            Order(case, crashes).play()

    check()


BOOK, SEARCH, ASK = Tool("book"), Tool("search"), Wait("ask")
APPEND, ADD, ID = Write("append"), Write("append", into="basket"), Reading("uuid4")
GROUP = Parallel(
    "task group", ((Step((BOOK,)),), (Step((Model(), Model(), Tool("book", "b"))),), (SEARCH, ASK))
)
# Shapes that a small sample could miss. Each has shown a fault, in the engine or in a copy broken on purpose.
SHAPES = {
    "a step that uses a session while another branch pauses": Case(
        (Parallel("gather", ((Step((SEARCH, Request("pay", route="session")), "once"),), (SEARCH, ASK))),),
        awaits=True,
    ),
    "a pause in the middle of a rebuild": Case(
        (ADD, ASK, Parallel("gather", ((Request("read", route="session"),), (SEARCH, ASK)))), awaits=True
    ),
    "a pause on the handler's own loop": Case((Parallel("task group", ((Tool("flaky"),), (BOOK,))),)),
    "steps that a TaskGroup's pause lets finish": Case((GROUP,), awaits=True),
    "the same in a thread": Case((Parallel("threads", ((GROUP,), ())),)),
    "a worker that begins short of time": Case(
        (Queue("gather", ("x", "y"), (Model(),)), Model()), worker_seconds=200
    ),
    "questions in three threads": Case((ASK, Parallel("threads", ((ASK,),) * 3)), wait_seconds=600),
    "an error in pool.map, and the next try": Case(
        (Step((Parallel("pool", ((Trip(), Tool("book", "b")), (BOOK,))),), "retries"),), wait_seconds=600
    ),
    "an error in pool.map, and a job that goes on": Case(
        (Step((Parallel("pool", ((Trip(),), (BOOK, BOOK))),), "retries"),)
    ),
    "a branch that a failed try leaves behind": Case(
        (Step((Parallel("shared pool", ((Trip(),), (SEARCH, BOOK, Attach()))),), "retries"),),
        wait_seconds=600,
    ),
    "a step that asyncio.run cancels": Case(
        (Step((Parallel("gather", ((Step(),), (Trip(),), (Step(),))),), "retries"),), wait_seconds=600
    ),
    "an effect that asyncio.run would cancel": Case(
        (Step((Parallel("gather", ((Trip(),), (BOOK,))),), "retries"),), wait_seconds=600
    ),
    "a second effect that would begin as asyncio.run ends": Case(
        (
            Step(
                (Parallel("gather", ((BOOK, BOOK, BOOK), (Trip(),), (Model(), Tool("book", "b")))),),
                "retries",
            ),
        )
    ),
    "equal calls after unsaved work": Case(
        (
            Step(
                (
                    Parallel(
                        "gather", ((Model(), SEARCH, Tool("book", LAST), Model()), (Model(), SEARCH, Model()))
                    ),
                )
            ),
        ),
        awaits=True,
    ),
    "equal calls in two threads": Case((Parallel("threads", ((SEARCH, Tool("book", LAST)),) * 2), ASK)),
    "a file that a step replaces": Case((Attach(), Step((Attach(),)), ASK)),
    "a read whose argument changes": Case((Whim(), Tool("search", LAST), Model()), worker_seconds=200),
    "the same after a call that every replay reaches": Case(
        (BOOK, Whim(), Tool("search", LAST), SEARCH), worker_seconds=200
    ),
    "an effect whose argument changes": Case((Whim(), Tool("book", LAST), ASK)),
    "an ID that a step is given": Case(
        (ID, Step((Request("keyed", LAST),)), Reading("now"), Request("pay", LAST), ASK)
    ),
    "a keyed payment whose reply is lost": Case((Request("keyed", "b"), ASK)),
    "a report that the handler and its steps append to": Case(
        (APPEND, Step((APPEND,)), APPEND, ASK, Step((APPEND,), "tool"), APPEND)
    ),
    "a report that the next try begins again": Case(
        (Step((Write("write"), Step((Write("ensure"),)), Trip()), "retries"),), wait_seconds=600
    ),
    "a step beside a branch that writes": Case(
        (Parallel("threads", ((Step((APPEND, SEARCH)), APPEND), (APPEND, Step((APPEND,)), APPEND))), ASK)
    ),
    "a step beside a program that writes": Case(
        (
            Parallel(
                "threads",
                ((Step((SEARCH,)),), (APPEND, Step((Write("append", unseen=True), SEARCH)), APPEND)),
            ),
            ASK,
        )
    ),
    "a program that is cut off beside a step": Case(
        (Parallel("threads", ((Step((Model(),)),), (Step((Write("append", unseen=True), *[Model()] * 8)),))),)
    ),
    "a step's program beside a tool inside that step": Case(
        (Step((Parallel("pool", ((BOOK, Model(LAST)), (Write("append", unseen=True),))),)),),
        spares_effects=True,
    ),
    "a step that writes and is then busy, beside one that finishes": Case(
        (Parallel("threads", ((Step((Model(), Model())),), (Step((APPEND, Tool("book_when_free"))),))),)
    ),
    "an MCP payment that is cut off": Case((Request("pay", route="own session"),)),
    "a basket that is filled in steps and between them": Case(
        (ADD, Step((ADD,)), ASK, ADD), awaits=True, spares_effects=True
    ),
}


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 50), marks=pytest.mark.long)], ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_known_shape_survives_its_crashes(shape, seeds):
    for case in (SHAPES[shape]._replace(seed=seed) for seed in seeds):
        for crashes in crash_about(case):
            Order(case, crashes).play()
