"""A buyer's answer against the state machine, and against itself."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from finch_devkit.simulator import Refused
from tests.races.rig import PATIENCE, happens, refusal, running
from tests.stack.stand_in import eventually


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks")) as rig:
        yield rig


@pytest.fixture(scope="module")
def pausing(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks"), WaitSeconds=0) as rig:
        yield rig


def test_an_answer_wakes_a_parked_task(pausing):
    task = pausing.finch.task("one_question")
    pausing.parked(task)
    task.answer("formal")
    assert pausing.settle(task).text == "formal"
    assert (pausing.marks(task, "run"), pausing.marks(task, "plan")) == (2, 1)


def test_an_answer_that_comes_before_the_token_is_stored_is_not_missed(pausing):
    task = pausing.order("one_question")
    with pausing.hold(task, "callback", "park") as parking:
        task.send()
        happens(parking)
        assert not pausing.record(task).get("work_token")
        task.answer("formal")
    assert pausing.settle(task).text == "formal"
    assert pausing.marks(task, "plan") == 1


def test_an_ending_that_comes_before_the_callback_token_is_stored_is_called_back(rig):
    task = rig.order("slow_ending")
    with rig.fault(task, "callback", hold=True) as sending:
        task.send()
        happens(sending.struck)
        rig.open(task, "return")
        task.wait("completed")
        assert not rig.record(task).get("callback_token")
    assert rig.settle(task).status == "completed"


def test_a_repeated_answer_does_not_answer_the_next_question(rig):
    task = rig.finch.task("two_questions")
    first = task.wait("input_required")
    task.answer("formal", key="one")
    second = task.wait("input_required", after=first.sequence)
    task.answer("formal", key="one")
    assert refusal(task.answer, "casual", key="one") == (409, "idempotency_conflict")
    assert task.poll().body == second.body
    task.answer("short")
    assert rig.settle(task).data == [["formal", "short"]]
    task.answer("formal", key="one")


def test_a_second_answer_does_not_replace_one_that_the_agent_has_yet_to_read(pausing):
    task = pausing.finch.task("one_question")
    pausing.parked(task)
    with pausing.hold(task, "worker") as waking:
        task.answer("formal")
        happens(waking)
        assert refusal(task.answer, "casual") == (409, "task_not_awaiting_input")
    assert pausing.settle(task).text == "formal"


def answer_together(rig, task, answers):
    """Lets the requests into the function at one moment. Returns the texts that were accepted."""
    start = threading.Barrier(len(answers))

    def answer(text, key):
        try:
            task.answer(text, key=key)
        except Refused as refused:
            assert refused.status == 409
            return None
        return text

    with rig.stack.intercept("messages", lambda _: start.wait(PATIENCE)), ThreadPoolExecutor(4) as pool:
        return [text for text in pool.map(answer, *zip(*answers, strict=True)) if text]


def test_racing_copies_of_one_answer_are_all_accepted_and_count_once(rig):
    task = rig.finch.task("two_questions")
    first = task.wait("input_required")
    assert answer_together(rig, task, [("formal", "one")] * 4) == ["formal"] * 4
    eventually(lambda: "length" in task.poll().questions)
    assert task.poll().sequence == first.sequence + 2
    task.answer("short")
    assert rig.settle(task).data == [["formal", "short"]]


def test_racing_answers_that_differ_have_one_winner(rig):
    task = rig.finch.task("one_question")
    task.wait("input_required")
    accepted = answer_together(rig, task, [(f"tone {n}", f"key-{n}") for n in range(4)])
    assert accepted == [rig.settle(task).text]
