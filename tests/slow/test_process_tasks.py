"""A task in a real process: a cancel stops the spending, and our own trouble repeats none of it."""

import time

import pytest

from finch_devkit.simulator import Fault, Outputs
from tests.process.rig import PATIENCE, running


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks")) as rig:
        yield rig


@pytest.fixture
def rig(shared):
    shared.reset()
    yield shared
    assert ending(shared.finch.task("served")).status == "completed", "the next buyer was not served"


def ending(task):
    task.wait_for_callback(timeout=PATIENCE)
    return task.poll()


RUNNING = ["in_step", "between_steps", "in_c", "in_c_between_steps", "swallowing", "in_threads"]
RUNNING += ["gathered", "awaiting", "blocking_its_loop", "in_own_session"]


@pytest.mark.parametrize("story", RUNNING)
def test_a_cancel_stops_work_that_would_never_end_and_clean_up_runs(rig, story):
    task = rig.finch.task(story)
    rig.reach("spent")
    task.cancel()
    rig.reach("cleaned")
    assert not rig.is_spending()
    assert (ending(task).status, rig.marks("rented")) == ("canceled", 1)
    assert rig.marks("began") == (2 if story == "gathered" else 0)


def test_an_expiry_stops_a_running_step(rig):
    task = rig.finch.task("in_step", seconds=6)
    rig.reach("cleaned")
    assert not rig.is_spending()
    assert ending(task).status == "expired"


def test_a_once_step_is_let_finish_and_clean_up_gets_its_result(rig):
    with rig.flag("hold"):
        task = rig.finch.task("once")
        rig.reach("spent")
        task.cancel()
        time.sleep(4)  # longer than any other step is given
        assert rig.marks("cleaned") == 0
    rig.reach("cleaned")
    assert (ending(task).status, rig.marks("undid-job-7"), rig.marks("spent")) == ("canceled", 1, 1)


def test_a_process_that_dies_leads_to_a_new_run(rig):
    assert ending(rig.finch.task("dies_once")).status == "completed"
    assert (rig.marks("rented"), rig.marks("worked")) == (1, 2)
    rig.logged("the run was cut short", "exit code 3")


def test_a_process_that_always_dies_fails_the_task_with_its_cause(rig):
    assert ending(rig.finch.task("always_dies")).error["code"] == "agent_crashed"
    rig.logged("agent_crashed", "Segmentation fault")


def test_a_progress_bar_costs_a_failed_step_neither_its_line_nor_its_traceback(rig):
    assert ending(task := rig.finch.task("half_prints")).status == "failed"
    assert "the press jammed" in rig.logged("the agent failed", "Traceback").json["cause"]
    assert all(line.json for line in rig.stack.logs if task.id in line.text)


def test_a_live_task_outlasts_an_agent_that_cannot_be_imported(rig):
    task = rig.finch.task("asks")
    assert list(task.wait("input_required").questions) == ["tone\ud800"]
    with rig.flag("break-import"):
        rig.stack.restart()
        assert rig.stack.kill("worker") == 1  # or the answer would go to the handler that is waiting
        task.answer("formal")
        rig.logged("cannot be imported", "KeyError")
    assert ending(task).text == "formal"


def test_an_upload_outage_neither_holds_up_nor_repeats_the_step(rig):
    with rig.finch.inject(Fault("upload", status=503)):
        task = rig.finch.task("films", outputs=Outputs(min_items=1))
        rig.reach("rendered")
    done = ending(task)
    assert ([file.read().decode() for file in done.files], rig.marks("spent")) == ([done.text], 1)


@pytest.mark.parametrize("calls", ["dynamodb.", "s3."])
def test_a_step_outlasts_an_aws_outage_at_its_progress_and_its_save(rig, calls):
    with rig.flag("hold"):
        task = rig.finch.task("films", outputs=Outputs(min_items=1))
        rig.reach("spent")
        rig.aws.broken = calls
    time.sleep(3)
    assert rig.marks("rendered") == 0
    rig.aws.broken = None
    assert (ending(task).status, rig.marks("spent")) == ("completed", 1)


def test_finished_work_outlasts_an_s3_outage(rig):
    with rig.flag("hold-ending"):
        task = rig.finch.task("films", outputs=Outputs(min_items=1), parameters={"padding": 20_000})
        rig.reach("rendered")
        rig.aws.broken = "s3."
    time.sleep(3)
    rig.aws.broken = None
    assert (ending(task).status, rig.marks("rendered")) == ("completed", 1)


def test_steps_in_a_steps_own_pool_belong_to_it(rig):
    task = rig.finch.task("chapters")
    assert (ending(task).data, rig.marks("spent")) == ([["0", "1", "2", "3"]], 1)
