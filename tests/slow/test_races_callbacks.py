"""A callback receiver that is down or hangs."""

import socket

import pytest

from finch_devkit.simulator import Finch
from tests.races.rig import PATIENCE, happens, running
from tests.stack.stand_in import eventually


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks")) as rig:
        yield rig


def finish_by_polling(task):
    task.wait("input_required")
    task.answer("formal")
    assert task.wait("completed").text == "formal"


def milestones(task):
    """Progress may be replaced before it is sent. Nothing else may."""
    return [event.status for event in task.callbacks if event.status != "working"]


def test_a_task_ends_though_nothing_listens_for_its_callbacks(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Finch(
            rig.stack.ready, listen=None, advertise=f"http://127.0.0.1:{deaf.getsockname()[1]}"
        ) as finch:
            task = finch.task("one_question")
            eventually(lambda: rig.record(task)["refusals"], PATIENCE)
            finish_by_polling(task)
        assert rig.record(task)["sent"] == 1
        rig.stack.client("stepfunctions").stop_execution(executionArn=rig.execution(task))


@pytest.mark.parametrize(
    "trouble",
    [{"status": 503}, {"drop": True}, {"drop": True, "after": True}, {"hold": True}],
    ids=["refuses", "hangs up", "loses its reply", "hangs"],
)
def test_a_receiver_in_trouble_delays_no_work_and_gets_every_event_once_it_is_back(rig, trouble):
    task = rig.order("one_question")
    with rig.fault(task, "callback", **trouble) as fault:
        task.send()
        happens(fault.struck)
        finish_by_polling(task)
        assert milestones(task) == []
    rig.settle(task)
    assert milestones(task) == ["input_required", "completed"]


def test_a_callback_that_hangs_for_good_is_sent_again_and_does_not_hold_up_a_cancel(rig):
    task = rig.order("one_question")
    with rig.fault(task, "callback", hold=True, drop=True, times=1) as fault:
        task.send()
        happens(fault.struck)
        task.wait("input_required")
        assert task.cancel() == "canceled"
        rig.reach(task, "cleaned up")
        rig.settle(task)
    assert milestones(task) == ["input_required", "canceled"]


def test_an_event_that_is_refused_for_good_does_not_block_the_ending(rig):
    task = rig.order("one_question")
    with rig.hold(task, "callback", "deliver"):
        task.send()
        finish_by_polling(task)
        fault = rig.fault(task, "callback", status=422, times=2)
    rig.settle(task)
    assert (fault.hits, milestones(task)) == (2, ["completed"])


def test_a_sender_killed_before_it_hears_the_reply_is_followed_by_the_same_event(rig):
    task = rig.order("one_question")
    with rig.hold(task, "callback", "deliver"):
        task.send()
        finish_by_polling(task)
        taken = rig.fault(task, "callback", hold=True, after=True, times=1)
        again = rig.fault(task, "callback")
    with taken:
        happens(taken.struck)
        assert rig.stack.kill("callback") == 1
    rig.settle(task)
    assert again.hits == len(task.callbacks)
    assert milestones(task) == ["input_required", "completed"]
