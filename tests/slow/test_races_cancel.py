"""A cancel against everything that a task may be doing."""

import time

import pytest

from finch_agent.durable.progress import FRESH_SECONDS
from tests.races.rig import happens, refusal, running


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks"), "agenton_v0") as rig:
        yield rig


@pytest.fixture(scope="module")
def pausing(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks"), "agenton_v0", WaitSeconds=0) as rig:
        yield rig


def test_a_task_canceled_before_its_worker_starts_never_runs(rig):
    task = rig.order("slow_step")
    with rig.hold(task, "worker") as starting:
        task.send()
        happens(starting)
        assert task.cancel() == "canceled"
    assert rig.settle(task).status == "canceled"
    assert rig.marks(task, "run") == 0


def test_a_cancel_just_before_completion_wins(rig):
    task = rig.finch.task("slow_ending")
    rig.reach(task, "return")
    assert task.cancel() == "canceled"
    rig.open(task, "return")
    rig.open(task, "return", visit=2)  # a run that ends unaware is followed by one for the clean-up
    assert rig.settle(task).status == "canceled"
    assert "completed" not in [event.status for event in task.callbacks]


def test_a_cancel_just_after_completion_is_refused_though_finch_has_not_heard_of_it(rig):
    task = rig.order("slow_ending")
    with rig.hold(task, "callback", "deliver"):
        rig.open(task, "return")
        task.send()
        task.wait("completed")
        assert refusal(task.cancel) == (409, "task_terminal")
    assert rig.settle(task).text == "ending of run 1"


def test_after_a_cancel_in_one_step_the_next_does_not_start(rig):
    task = rig.finch.task("slow_step")
    rig.reach(task, "write")
    task.cancel()
    task.wait_for_callback("canceled")
    time.sleep(FRESH_SECONDS)  # a run trusts its last look at the task for this long
    rig.open(task, "write")
    assert rig.settle(task).status == "canceled"
    assert (rig.marks(task, "polish"), rig.marks(task, "cleaned up")) == (0, 1)


def test_a_once_step_does_not_start_however_soon_after_a_cancel(rig):
    task = rig.finch.task("slow_purchase")
    rig.reach(task, "think")
    task.cancel()
    for visit in (1, 2):  # the second is a clean-up's, if that needs a run of its own
        rig.open(task, "think", visit)
    assert rig.settle(task).status == "canceled"
    assert (rig.marks(task, "order"), rig.marks(task, "cleaned up")) == (0, 1)


@pytest.mark.parametrize("status", [0, 403], ids=["the upload lands", "the slot is closed"])
def test_a_cancel_during_an_upload_delivers_no_file(rig, status):
    task = rig.order("upload")
    with rig.fault(task, "upload", hold=True, status=status) as upload:
        task.send()
        happens(upload.struck)
        assert task.cancel() == "canceled"
    ending = rig.settle(task)
    assert (ending.status, ending.body.get("artifacts", [])) == ("canceled", [])
    assert (upload.hits, rig.marks(task, "polish"), rig.marks(task, "cleaned up")) == (1, 1, 1)


def test_a_cancel_that_comes_before_the_token_is_stored_still_reaches_the_agent(pausing):
    task = pausing.order("one_question")
    with pausing.hold(task, "callback", "park") as parking:
        task.send()
        happens(parking)
        task.cancel()
    assert pausing.settle(task).status == "canceled"
    assert pausing.marks(task, "cleaned up") == 1


def test_a_late_answer_does_not_reopen_a_canceled_task(pausing):
    task = pausing.finch.task("one_question")
    pausing.parked(task)
    task.cancel()
    assert refusal(task.answer, "formal") == (409, "task_terminal")
    assert task.cancel() == "canceled"
    assert pausing.settle(task).status == "canceled"
    assert (pausing.marks(task, "plan"), pausing.marks(task, "cleaned up")) == (1, 1)


def test_a_cancel_ends_a_long_sleep(rig):
    task = rig.finch.task("sleep")
    rig.parked(task)
    task.cancel()
    assert rig.settle(task).status == "canceled"
    assert rig.marks(task, "cleaned up") == 1
