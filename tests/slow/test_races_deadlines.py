"""The deadline passes in every state. Nobody polls, so each task has to expire by itself."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from finch_devkit.simulator import Refused
from tests.races.rig import PATIENCE, happens, refusal, running
from tests.stack.stand_in import eventually


@contextlib.contextmanager
def queued(rig, task):
    with rig.hold(task, "worker") as starting:
        task.send()
        happens(starting)
        yield lambda: rig.record(task)["status"] == "queued"


@contextlib.contextmanager
def running_the_agent(rig, task):
    task.send()
    yield lambda: rig.marks(task, "write")


@contextlib.contextmanager
def uploading(rig, task):
    upload = rig.fault(task, "upload", hold=True)
    task.send()
    yield upload.struck.is_set


@contextlib.contextmanager
def paused(rig, task):
    task.send()
    yield lambda: (now := rig.record(task))["fence"] and not now.get("run_id")


@contextlib.contextmanager
def waiting_in_place(rig, task):
    task.send()
    yield lambda: rig.record(task).get("asked") or "step:render" in rig.rows(task)


@contextlib.contextmanager
def parking(rig, task):
    with rig.hold(task, "callback", "park") as arrived:
        task.send()
        yield arrived.is_set


@contextlib.contextmanager
def answered(rig, task):
    task.send()
    eventually(lambda: rig.record(task).get("work_token") or rig.record(task).get("ended_at"), PATIENCE)
    with rig.hold(task, "worker") as waking:
        with contextlib.suppress(Refused):
            task.answer("formal")
        yield waking.is_set


@contextlib.contextmanager
def finished(rig, task):
    with rig.hold(task, "callback", "deliver"):
        rig.open(task, "return")
        task.send()
        yield lambda: rig.record(task)["status"] == "completed"


# Each gives a test of whether the task has got there, and keeps it there while it is entered.
STATES = {
    "queued": ("slow_step", queued),
    "in a step": ("slow_step", running_the_agent),
    "in an upload": ("upload", uploading),
    "asleep": ("sleep", paused),
    "between checks, in place": ("wait_for", waiting_in_place),
    "waiting for an answer, in place": ("one_question", waiting_in_place),
    "between checks": ("wait_for", paused),
    "busy": ("busy", paused),
    "about to wait for an answer": ("one_question", parking),
    "waiting for an answer": ("one_question", paused),
    "answered": ("one_question", answered),
    "completed": ("slow_ending", finished),
}
PAUSED = (paused, parking, answered)


def outlast(rig, story, state):
    """A task whose deadline passed in that state. A machine too slow to get it there gets a later one."""
    for seconds in (12, 30, 90):
        task, passed = rig.order(story, seconds=seconds), time.time() + seconds
        with state(rig, task) as arrived:
            eventually(lambda: arrived() or time.time() > passed, PATIENCE)  # noqa: B023
            in_time = time.time() < passed - 1
            time.sleep(max(0, passed - time.time()))
        if in_time:
            return task
    raise AssertionError("The task never got there.")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks")) as rig:
        yield rig


@pytest.fixture(scope="module")
def pausing(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks"), WaitSeconds=0) as rig:
        yield rig


@pytest.fixture(scope="module")
def overdue(rig, pausing):
    """Gives a state's rig and task. They all wait out their deadlines together."""
    rigs = {name: pausing if state in PAUSED else rig for name, (_, state) in STATES.items()}
    with ThreadPoolExecutor(len(STATES)) as pool:
        tasks = {name: pool.submit(outlast, rigs[name], *how) for name, how in STATES.items()}
        yield lambda name: (rigs[name], tasks[name].result())


@pytest.mark.parametrize("state", [name for name in STATES if name not in ("queued", "completed")])
def test_a_task_expires_without_a_poll_and_its_agent_is_told_once(overdue, state):
    rig, task = overdue(state)
    assert rig.settle(task).status == "expired"
    assert refusal(task.answer, "late") == refusal(task.cancel) == (409, "task_terminal")
    assert (rig.marks(task, "cleaned up"), rig.marks(task, "polish")) == (1, state == "in an upload")


def test_a_task_that_expires_in_the_queue_never_runs(overdue):
    rig, task = overdue("queued")
    assert rig.settle(task).status == "expired"
    assert rig.marks(task, "run") == 0


def test_a_result_from_before_the_deadline_stands_though_it_is_called_back_after(overdue):
    rig, task = overdue("completed")
    assert rig.settle(task).text == "ending of run 1"


def test_a_poll_expires_a_task_whose_worker_cannot_start(rig):
    task = rig.order("slow_step", seconds=1)
    with rig.hold(task, "worker"):
        task.send()
        assert task.wait(timeout=PATIENCE).status == "expired"
    assert rig.settle(task).status == "expired"
