"""What is made of an order's rows and log lines, for the cases that a local stack does not produce."""

from types import SimpleNamespace

import pytest

from finch_agent.durable.costs import CUT_OFF
from finch_agent.durable.row import Kind, Row, State
from finch_agent.events import Event
from finch_agent.service.tasks.schedule import CRASHED
from finch_devkit.console.logged import WORKER_DIED, Logged, Run
from finch_devkit.console.runs import resumes
from finch_devkit.console.waiting import _at
from finch_devkit.console.work import merged, nested
from finch_devkit.operate.orders.steps import read_steps


def step(name, started_at, seconds=1, state=State.DONE, **more):
    times = {"started_at": started_at, "seconds": seconds, "saved_at": started_at + seconds}
    return Row(f"step:{name}", Kind.STEP, name, state, **times, **more)


def task(**fields):
    usual = {"created_at": 0, "status": "working", "run_id": "r", "fence": 2, "ended_at": None, "cause": None}
    return SimpleNamespace(**usual | fields)


def logged(at, request, event, **fields):
    return at, {"message": event.value, "request_id": request, **fields}


def started(at, request, name, tries=1, within=()):
    fields = {"step": f"step:{name}", "kind": "step", "label": name, "tries": tries, "within": within}
    return logged(at, request, Event.STEP_STARTED, **fields)


def drawn(rows, lines, **fields):
    steps = nested(merged(read_steps(rows, 0), Logged(lines).steps(own := task(**fields))), own)
    return [(len(each.row.within), each.row.name, each.state, each.row.error) for each in steps]


def test_a_run_that_the_log_does_not_tell_of_is_placed_by_its_rows_and_nothing_is_claimed_of_it():
    rows = [step("a", 1, run=1), step("b", 3, run=1), step("c", 9, run=2)]
    items = resumes(task(fence=2), read_steps(rows, 0), {})
    assert [tuple(each.values()) for each in items] == [(2, 2, 2, "", 0)]


def test_each_new_run_says_why_and_runs_that_did_nothing_share_a_line():
    rows = [step("long", 0, 200), step("job", 210, 90), step("last", 400)]
    ended = {number: Run(at, "paused", replayed=1) for number, at in enumerate((201, 211, 240, 270), 1)}
    items = resumes(task(fence=6), read_steps(rows, 0), ended | {5: Run(301, "killed")})
    assert [tuple(each.values()) for each in items] == [
        (2, 2, 1, "handed over to a fresh worker", 1),
        (3, 5, 2, "after the wait", 1),
        (6, 6, 2, "after a run was cut short", 0),
    ]


@pytest.mark.parametrize(("run_id", "state"), [("r", "running"), (None, "unsaved")])
def test_a_call_whose_step_has_no_row_or_line_is_not_drawn_under_another(run_id, state):
    rows = [step("other", 1), step("inner", 2, within=("step:outer", "tool:app.look:d1#1"))]
    assert [each[:3] for each in drawn(rows, [], run_id=run_id)] == [
        (0, "other", "done"),
        (0, "outer", state),
        (1, "look", state),
        (2, "inner", "done"),
    ]


def test_a_step_whose_name_the_log_has_cut_still_holds_its_calls():
    rows = [step("inner", 2, within=("step:get https://a.example/b",))]
    lines = [started(1, "w", "get https://a.example/...")]
    assert [each[:2] for each in drawn(rows, lines)] == [(0, "get https://a.example/..."), (1, "inner")]


def test_a_row_stands_while_the_line_about_its_end_is_late_but_not_once_a_later_try_begins():
    rows, first = [step("a", 1, state=State.WAITING, tries=1, error="E")], started(1, "w", "a")
    assert drawn(rows, [first]) == [(0, "a", "waiting", "E")]
    assert drawn(rows, [started(3, "w", "a", tries=2), first]) == [(0, "a", "running", "")]


def model(state, **more):
    return Row("model:1", Kind.MODEL, "m", state, started_at=1, saved_at=5, **more)


@pytest.mark.parametrize(
    ("run", "run_id", "state"), [(2, "r", "running"), (1, "r", "started"), (2, None, "started")]
)
def test_a_call_that_is_stored_as_it_begins_is_running_for_as_long_as_its_run(run, run_id, state):
    assert drawn([model(State.STARTED, run=run)], [], run_id=run_id)[0][2] == state


@pytest.mark.parametrize(
    ("row", "deadline", "words"),
    [
        (model(State.WAITING, error=CUT_OFF), 5, "in the call to 'm'"),
        (model(State.WAITING, error=CUT_OFF), 60, ""),  # the agent's own timer had stopped it
        (step("a", 1, state=State.WAITING, tries=1, error="E"), 5, "waiting to try 'a' again"),
        (step("a", 1, state=State.WAITING), 5, "waiting for 'a'"),
    ],
)
def test_an_expiry_tells_a_call_that_was_cut_off_from_a_wait(row, deadline, words):
    assert _at(*merged(read_steps([row], 0), []), deadline) == words


def test_a_step_whose_whole_worker_died_is_the_failure():
    lines, failed = [started(1, "w", "a")], [(0, "a", "failed", WORKER_DIED)]
    assert drawn([], lines) == [(0, "a", "running", "")]
    assert drawn([], lines, run_id=None, cause=f"{CRASHED} Why.") == failed
    # A once=True step is not made again, so the next run fails the order without it.
    lines.append(logged(5, "next", Event.RUN_ENDED, run=2, outcome="failed"))
    assert drawn([step("a", 1, state=State.STARTED, tries=1)], lines, run_id=None) == failed


@pytest.mark.parametrize(("ended_at", "state"), [(None, "failed"), (9, "failed"), (4, "interrupted")])
def test_a_step_that_is_stopped_after_a_cancel_has_not_failed(ended_at, state):
    stop = [logged(5, "w", Event.RUN_TIMED_OUT), logged(5, "w", Event.RUN_ENDED, run=1, outcome="timedout")]
    status = "canceled" if ended_at else "working"
    assert drawn([], [started(1, "w", "a"), *stop], status=status, ended_at=ended_at)[0][2] == state


def test_a_line_that_only_looks_like_ours_is_passed_over():
    lines = [logged(1, "w", event, step=[], cause=7, within=3, kind="x") for event in Event]
    assert drawn([step("a", 1)], lines) == [(0, "a", "done", "")]
