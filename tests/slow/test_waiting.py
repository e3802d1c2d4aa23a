"""Waits in the live process: what they keep, and what a kill, a cancel or a tool's timer does to them."""

import itertools
import os
import signal
import time

import pytest

from tests.long import long_except
from tests.races.rig import PATIENCE, running
from tests.stack.stand_in import eventually

RESULTS = {"question": "formal", "sleep": "rested", "wait_for": "rendered", "retry": "fetched"}
ROWS = {"sleep": "sleep:rest", "wait_for": "step:render", "retry": "step:fetch"}
LONGER_THAN_A_TEST = 300  # and yet short enough to be made in place


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks"), agent="waits") as rig:
        yield rig


def order(rig, story, **parameters):
    return rig.finch.task(story, parameters=parameters, seconds=7200)


def waiting(rig, task, way):
    """Once the wait has begun: the snapshot with its question, or else its row."""
    if way == "question":
        return task.wait("input_required", timeout=PATIENCE)
    return eventually(lambda: rig.rows(task).get(ROWS[way]), PATIENCE)


def questions(task):
    return [name for event in task.callbacks for name in event.questions]


def test_an_order_with_every_kind_of_wait_starts_once_and_keeps_its_memory_folder_and_program(rig):
    task = order(rig, "keeps question sleep wait_for retry second_question", seconds=1)
    first = waiting(rig, task, "question")
    task.answer("formal")
    task.wait("input_required", after=first.sequence, timeout=PATIENCE)
    task.answer("short")
    assert rig.settle(task).data == [[[each, *["run 1"] * 3] for each in (*RESULTS.values(), "short")]]
    assert [rig.marks(task, name) for name in ("run", "planned", "checked", "fetched")] == [1, 1, 2, 2]
    assert questions(task) == ["tone", "length"]


def kill(rig, task, victim):
    if victim == "worker":
        assert rig.stack.kill("worker") == 1
    else:
        os.kill(rig.pid(task), signal.SIGKILL)


@pytest.mark.parametrize("victim", ["process", "worker"])
def test_a_question_stays_open_through_a_kill_and_is_asked_once(rig, victim):
    task = order(rig, "keeps question")
    asked = waiting(rig, task, "question")
    kill(rig, task, victim)
    assert rig.parked(task).body == asked.body
    task.answer("formal")
    assert rig.settle(task).data == [[["formal", *["run 2"] * 3]]]
    assert (questions(task), rig.marks(task, "planned")) == (["tone"], 1)


def test_an_answer_that_comes_before_a_dead_worker_is_replaced_is_not_missed(rig):
    task = order(rig, "keeps question")
    waiting(rig, task, "question")
    with rig.hold(task, "worker"):
        kill(rig, task, "worker")
        task.answer("formal")
    assert rig.settle(task).data == [[["formal", *["run 2"] * 3]]]
    assert (questions(task), rig.marks(task, "planned")) == (["tone"], 1)


KILLS = itertools.product(["process", "worker"], ROWS)


@pytest.mark.parametrize(
    ("victim", "way"), long_except(KILLS, ("process", "sleep"), ("process", "retry"), ("worker", "wait_for"))
)
def test_a_wait_goes_on_from_the_journal_after_a_kill(rig, victim, way):
    task = order(rig, f"keeps {way}", seconds=2, doomed=True)
    begun = waiting(rig, task, way)
    kill(rig, task, victim)
    assert rig.settle(task).data == [[[RESULTS[way], *["run 2"] * 3]]]
    assert time.time() >= begun.until
    tries = rig.marks(task, "checked") + rig.marks(task, "fetched")
    assert (rig.marks(task, "planned"), tries) == (1, 0 if way == "sleep" else 2)
    ended = rig.rows(task)[ROWS[way]]
    assert ended == begun if way == "sleep" else ended.saved_at >= begun.until


def cleans_up_in_place(rig, where, way):
    task = order(rig, f"{where} {way}", seconds=LONGER_THAN_A_TEST)
    waiting(rig, task, way)
    assert task.cancel() == "canceled"
    assert rig.settle(task).status == "canceled"
    assert (rig.marks(task, "rented"), rig.marks(task, "released machine 1")) == (1, 1)
    runs = rig.marks(task, "run")
    assert rig.marks(task, f"run {runs} has: a receipt") == 1
    return runs == 1


PLACES = ["sync", "on_a_loop", "in_a_thread", "beside_a_thread", "to_thread"]
CANCELS = ("sync", "question"), ("on_a_loop", "wait_for"), ("in_a_thread", "sleep"), ("to_thread", "retry")


@pytest.mark.parametrize(("where", "way"), long_except(itertools.product(PLACES, RESULTS), *CANCELS))
def test_a_cancel_reaches_a_waiting_handler_whose_clean_up_calls_a_saved_tool(rig, where, way):
    """A process that a busy machine starves is rightly killed, and cleans up in a second run."""
    assert any(cleans_up_in_place(rig, where, way) for _ in range(3))


def test_a_long_sleep_holds_no_worker(rig):
    task = order(rig, "sync sleep", seconds=601)
    assert rig.parked(task).status == "working"
    assert (rig.record(task).get("run_id"), rig.stack.kill("worker")) == (None, 0)
    task.cancel()
    assert rig.settle(task).status == "canceled"
    assert (rig.marks(task, "run"), rig.marks(task, "released machine 1")) == (2, 1)


TIMERS = itertools.product(["executor", "asyncio_wait_for"], ["buys", "returns"])


@pytest.mark.parametrize(
    ("timer", "then"), long_except(TIMERS, ("executor", "buys"), ("asyncio_wait_for", "returns"))
)
def test_an_order_completes_with_its_answer_though_a_timer_gave_up_on_the_question(rig, timer, then):
    task = order(rig, f"{timer} {then}")
    asked = waiting(rig, task, "question")
    rig.open(task, "timer")
    assert rig.parked(task).body == asked.body
    task.answer("formal")
    assert (rig.settle(task).text, len(questions(task))) == ("formal", 1)
    assert rig.marks(task, "bought for no answer") == 0
    assert rig.marks(task, "bought for formal") == (then == "buys")
