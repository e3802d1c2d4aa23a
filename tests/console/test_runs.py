from types import SimpleNamespace

from finch_agent.durable.row import Kind, Row, State
from finch_devkit.console.runs import Runs
from finch_devkit.operate.orders.steps import read_steps


def step(name, started_at, seconds, run=None):
    times = {"started_at": started_at, "seconds": seconds, "saved_at": started_at + seconds}
    return Row(f"step:{name}", Kind.STEP, name, State.DONE, run=run, **times)


def test_a_run_that_died_unheard_is_placed_by_the_rows_that_it_wrote():
    rows = [step("a", 1, 1, run=1), step("b", 3, 1, run=1), step("c", 9, 1, run=2)]
    resumes = Runs().resumes(SimpleNamespace(created_at=0, fence=2, status="completed"), read_steps(rows, 0))
    assert [tuple(each.values()) for each in resumes] == [(2, 2, 2, "after a run was cut short", 2)]


def test_each_new_run_says_why_and_runs_that_did_nothing_share_a_line():
    rows = [step("long", 0, 200), step("job", 210, 90), step("last", 400, 1)]
    runs = Runs()
    for number, at in enumerate((201, 211, 240, 270), 1):  # the worker of the fifth died
        runs.ended(number, "paused", at)
    resumes = runs.resumes(SimpleNamespace(created_at=0, fence=6, status="completed"), read_steps(rows, 0))
    assert [tuple(each.values()) for each in resumes] == [
        (2, 2, 1, "handed over to a fresh worker", 1),
        (3, 5, 2, "after the wait", 1),
        (6, 6, 2, "after a run was cut short", 1),
    ]
