"""Workers that die, and workers that live on after they have been replaced."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.races.rig import PATIENCE, happens, running


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks")) as rig:
        yield rig


def kill_at(rig, task, gate, visit=1):
    rig.reach(task, gate, visit)
    assert rig.stack.kill("worker") == 1


def test_a_killed_worker_is_replaced_and_only_the_interrupted_step_runs_again(rig):
    task = rig.finch.task("slow_step")
    rig.open(task, "write", visit=2)
    kill_at(rig, task, "write")
    assert rig.settle(task).data == [["plan of run 1", "write of run 2", "polish of run 2"]]
    assert [rig.marks(task, step) for step in ("plan", "write", "polish")] == [1, 2, 1]


def test_a_once_step_whose_worker_is_killed_fails_the_task_and_does_not_run_again(rig):
    task = rig.finch.task("slow_paid_step")
    rig.open(task, "order", visit=2)
    kill_at(rig, task, "order")
    assert rig.settle(task).error["code"] == "step_in_doubt"
    assert rig.marks(task, "order") == 1


def test_three_deaths_with_no_new_step_fail_the_task(rig):
    task = rig.finch.task("slow_ending")
    rig.open(task, "return", visit=4)
    for visit in (1, 2, 3):
        kill_at(rig, task, "return", visit)
    assert rig.settle(task).error["code"] == "agent_crashed"


@pytest.mark.parametrize("landed", [False, True])
def test_a_worker_killed_in_an_upload_is_followed_by_the_same_bytes(rig, landed):
    task = rig.order("upload")
    with rig.fault(task, "upload", hold=True, drop=True, after=landed, times=1) as upload:
        task.send()
        happens(upload.struck)
        assert rig.stack.kill("worker") == 1
    ending = rig.settle(task)
    assert (ending.text, [file.read() for file in ending.files]) == ("polish of run 1", [b"bytes of run 1"])


@contextlib.contextmanager
def overtaken(rig, task, stuck):
    """Starts a run that the state machine has lost sight of and, once that is `stuck()`, the next one."""
    pool = ThreadPoolExecutor(1)
    with rig.hold(task, "worker") as starting:
        task.send()
        happens(starting)
        first = pool.submit(rig.stack.invoke, "worker", {"task_id": task.id, "generation": 1})
        stuck()
    yield first
    pool.shutdown()


@pytest.mark.parametrize(
    ("story", "gate", "result"),
    [
        ("slow_purchase", "think", {"text": "order of run 2"}),
        ("slow_progress", "report", {"text": "write of run 2"}),
        ("slow_question", "ask", {"text": "no question"}),
        ("slow_ending", "return", {"text": "ending of run 2"}),
    ],
    ids=["once step", "progress", "question", "ending"],
)
def test_an_overtaken_worker_writes_nothing_while_the_next_one_runs(rig, story, gate, result):
    task = rig.order(story)
    with overtaken(rig, task, lambda: rig.reach(task, gate)) as first:
        rig.reach(task, gate, visit=2)
        before = task.poll().body, rig.journal(task)
        rig.open(task, gate, visit=1)
        assert "errorType" not in first.result(PATIENCE)
    assert (task.poll().body, rig.journal(task)) == before
    rig.open(task, gate, visit=2)
    assert result.items() <= rig.settle(task).content[0].items()


def test_a_step_that_both_workers_finish_has_the_result_that_was_saved_first(rig):
    """The overtaken worker saves its own, unless it has learnt by then that it is overtaken."""
    task = rig.order("slow_step")
    with overtaken(rig, task, lambda: rig.reach(task, "write")) as first:
        rig.reach(task, "write", visit=2)
        before = task.poll().body
        rig.open(task, "write", visit=1)
        assert "errorType" not in first.result(PATIENCE)
    assert task.poll().body == before
    winner = 1 if "step:write" in (saved := rig.rows(task)) else 2
    rig.open(task, "write", visit=2)
    ending = rig.settle(task)
    polisher = 1 if "step:polish" in saved else 2
    assert ending.data == [["plan of run 1", f"write of run {winner}", f"polish of run {polisher}"]]
    assert saved.items() <= rig.rows(task).items()


def test_an_overtaken_workers_late_upload_cannot_change_a_delivered_file(rig):
    task = rig.order("upload")
    upload = rig.fault(task, "upload", hold=True, times=1)
    with overtaken(rig, task, lambda: happens(upload.struck)) as first:
        ending = rig.settle(task)
        upload.lift()
        assert first.result(PATIENCE)["next"] == "done"
    assert [file.read() for file in task.poll().files] == [b"bytes of run 1"]
    assert (ending.text, rig.marks(task, "polish")) == ("polish of run 1", 1)
