"""Steps, and what a replay does with them."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import partial

import pytest
from pydantic import BaseModel, Field

from finch_agent import Busy
from finch_agent.errors import Misuse


class Plan(BaseModel):
    due: date
    title: str = Field(validation_alias="heading", serialization_alias="Title")


PLAN = Plan(due=date(2030, 1, 2), heading="Q3")


def ending_of(world):
    return world.ending(world.start())


@pytest.mark.parametrize(
    ("result", "returns", "seen"),
    [
        ({1: (2, "雀\ud800")}, None, {"1": [2, "雀\ud800"]}),
        (None, None, None),
        (bytearray(b"\0\xff"), None, b"\0\xff"),
        (PLAN, Plan, PLAN),
        ({"due": "2030-01-02", "heading": "Q3"}, Plan, PLAN),
    ],
)
def test_the_first_run_and_a_replay_see_the_same_round_tripped_value(world, agent, result, returns, seen):
    values = []

    @agent.task
    def job(task):
        values.append(task.step("a", lambda: result, returns=returns))
        task.sleep("nap", 1)
        return "done"

    ending_of(world)
    assert values == [seen, seen]
    assert {type(value) for value in values} == {type(seen)}


def test_steps_are_keyed_by_name_and_not_by_position(finch, agent):
    order, ran = ["a", "b"], []

    @agent.task
    def job(task):
        order.reverse()
        return {name: task.step(name, lambda each: ran.append(each) or each, name) for name in order}

    assert (finch.task("go").data, sorted(ran)) == ({"a": "a", "b": "b"}, ["a", "b"])


def test_a_step_that_raises_has_no_result_and_can_be_tried_again(finch, agent):
    divisors = iter([0, 0, 2])

    @agent.task
    def job(task):
        while True:
            with suppress(ZeroDivisionError):
                return [task.step("divide", lambda: 8 // next(divisors))]

    assert finch.task("go").data == [4]


@pytest.mark.parametrize("pause", [0, 1])
def test_a_once_step_that_raised_is_in_doubt_in_that_run_and_the_next(finch, agent, pause):
    orders = []

    def order():
        orders.append("sent")
        raise TimeoutError

    @agent.task
    def job(task):
        for n in range(2):
            with suppress(TimeoutError):
                task.step("order", order, once=True)
            task.sleep(f"back-off-{n}", pause)

    assert (finch.task("go").error.code, orders) == ("step_in_doubt", ["sent"])


def test_busy_in_a_once_step_means_that_nothing_happened(finch, agent):
    tries = []

    def order():
        tries.append("try")
        if len(tries) < 3:
            raise Busy
        return "ordered"

    agent.task(lambda task: task.step("order", order, once=True))
    assert (finch.task("go").text, len(tries)) == ("ordered", 3)


def test_a_finished_step_is_skipped_with_the_steps_inside_it(finch, agent):
    ran = []

    @agent.task
    def job(task):
        task.step("outer", lambda: task.step("inner", ran.append, "inner"))
        task.progress("Past it", percent=90)
        return "done"

    assert (finch.task("go").progress, ran) == ([("Past it", 90)], ["inner"])


def test_steps_may_run_in_a_thread_pool(finch, agent):
    ran = []

    @agent.task
    def job(task):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda n: task.step(f"s{n}", lambda: ran.append(n) or n), range(6)))

    assert finch.task("go").data == sorted(ran) == list(range(6))


def test_a_worker_with_under_13_minutes_left_hands_over_before_a_new_step(world, agent):
    runs = []

    @agent.task
    def job(task):
        runs.append([])
        for name, seconds in {"a": 100, "b": 100, "c": 700, "d": 1}.items():
            task.step(name, lambda n, s: runs[-1].append(n) or world.clock.sleep(s), name, seconds)
        return "done"

    assert ending_of(world)["status"] == "completed"
    assert runs == [["a", "b"], ["c"], ["d"]]


@pytest.mark.parametrize(
    ("job", "mend"),
    [
        (lambda task: [task.step("a", int), task.step("a", int)], "'a' is used twice.*its own"),
        (lambda task: [task.sleep("a", 1), task.sleep("a", 1)], "used twice"),
        (lambda task: task.step("a", "result"), r"\(name, fn, x\), not \(name, fn\(x\)\)"),
        (lambda task: task.step(1, int), "name must be a string"),
        (lambda task: task.step("a", task.sleep, "nap", 1), "Call it from the handler"),
        (lambda task: task.step("a", task.ask, "q", "Why?"), "task.ask was called inside the step 'a'"),
        (lambda task: task.step("a", task.wait_for, "b", int), "task.wait_for was called inside"),
        (lambda task: task.step("a", set), "cannot be saved.*return JSON values or bytes"),
        (lambda task: task.step("a", lambda: PLAN), "pass returns=Plan"),
        (lambda task: task.step("a", dict, returns=Plan), "return a Plan"),
        (lambda task: task.step("a", dict, returns=threading.Event), "a type that pydantic can adapt"),
        (lambda task: task.step("a", int, retries=-1), "whole number"),
        (lambda task: task.step("a", int, retries=1, once=True), "at most once"),
        (lambda task: task.step("a", bytes, 64 * 2**20 + 1), "limit is 64 MiB. Attach it"),
        (lambda task: task.sleep("a", "10"), "number of seconds"),
        (lambda task: task.progress("Half", "50%"), "number from 0 to 100"),
    ],
)
def test_misuse_says_how_to_mend_it(finch, agent, job, mend):
    agent.task(job)
    with pytest.raises(Misuse, match=mend):
        finch.task("go")


def test_a_step_may_return_64_mib(finch, agent):
    agent.task(lambda task: [len(task.step("a", bytes, 64 * 2**20))])
    assert finch.task("go").data == [64 * 2**20]


def test_a_task_may_have_10000_steps_and_one_more_fails_it_though_caught(finch, agent, caplog):
    def each(task):
        for n in range(int(task.text) - 1):
            with suppress(BaseException):
                task.step(f"s{n}", int)
        return "All of them"

    caplog.set_level("WARNING", "finch_agent")
    agent.task(lambda task: task.step("all", each, task))
    assert finch.task("10000").status == "completed"
    with pytest.raises(Misuse, match="10,000 steps"):
        finch.task("10001")


def test_a_saved_result_that_a_deploy_made_unloadable_says_how_to_mend_it(finch, agent):
    class Stricter(Plan):
        owner: str

    deployed = [Plan]
    agent.task(lambda task: [task.step("plan", lambda: PLAN, returns=deployed[-1]).title])
    held = finch.task("go", until="plan")
    deployed.append(Stricter)
    with pytest.raises(Misuse, match=r"does not load as Stricter.*defaults, or rename the step"):
        held.wait()


def test_busy_in_one_thread_lets_a_paid_step_in_another_finish(world, agent):
    began, orders = threading.Event(), []

    def order():
        orders.append("sent")
        began.set()
        time.sleep(0.5)
        return "ordered"

    def throttled():
        if began.wait(30) and world.record(task_id).fence == 1:
            raise Busy
        return "through"

    @agent.task
    def job(task):
        paid = pool.submit(task.step, "order", order, once=True)
        return [task.step("other", throttled), paid.result()]

    world.eager = False
    with ThreadPoolExecutor(1) as pool:
        ending = world.ending(task_id := world.start())
    assert (ending.get("error"), orders) == (None, ["sent"])


def in_new_thread(work):
    (thread := threading.Thread(target=work)).start()
    thread.join()


@pytest.mark.parametrize("how", ["an old pool", "a new pool", "a thread"])
def test_steps_that_a_step_starts_in_threads_are_inside_it(finch, agent, how):
    outer, start, old = [], threading.Thread.start, ThreadPoolExecutor(1)
    old.submit(bool).result()

    def chapter(task):
        outer.append("ran")
        with ThreadPoolExecutor(1) as new:
            pool = {"an old pool": old, "a new pool": new}.get(how)
            for n in range(2):
                page = partial(task.step, f"page-{n}", int)
                pool.submit(page).result() if pool else in_new_thread(page)
        return "written"

    agent.task(lambda task: task.step("chapter", chapter, task, once=True))
    assert (finch.task("go").text, outer) == ("written", ["ran"])
    assert threading.Thread.start is start
    old.shutdown()


def test_a_handlers_own_thread_is_not_inside_a_step_that_runs_beside_it(finch, agent):
    @agent.task
    def job(task):
        began, asked = threading.Event(), threading.Event()

        def ask():
            began.wait(0.2)
            try:
                return task.ask("tone", "Which tone?").text
            finally:
                asked.set()

        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(ask)
            task.step("beside", lambda: began.set() or asked.wait(30))
            return answer.result()

    assert finch.task("go").answer("formal").text == "formal"


def test_other_keywords_go_to_the_function(finch, agent):
    @agent.task
    def job(task):
        return [
            task.step("a", dict, name="Ann", fn="f", self="s"),
            task.step(name="b", fn=dict, n=1),
            task.wait_for("c", dict, check="x"),
            task.wait_for("d", check=dict, every=2, n=2),
        ]

    assert finch.task("go").data == [
        {"name": "Ann", "fn": "f", "self": "s"},
        {"n": 1},
        {"check": "x"},
        {"n": 2},
    ]


def test_started_at_is_when_the_order_came_in_every_run(world, agent):
    seen, ordered_at = [], world.clock.now()

    @agent.task
    def job(task):
        seen.append(task.started_at)
        task.sleep("nap", 30)
        return "done"

    task_id = world.start()
    world.clock.sleep(5)
    world.ending(task_id)
    assert seen == [datetime.fromtimestamp(ordered_at, UTC)] * 2


def test_rows_and_log_lines_say_what_each_step_did(world, agent, caplog):
    def fetch():
        world.clock.sleep(2)
        raise OSError("no https://files.example/a?X-Amz-Signature=abc123")

    @agent.task
    def job(task):
        task.step("plan", world.clock.sleep, 3)
        task.sleep("nap", 10)
        task.ask("tone", "Which tone?", timeout=1)
        task.step("fetch", fetch)

    began = world.clock.now()
    assert ending_of(world)["error"]["code"] == "agent_error"
    rows = {json.loads(each["name"]): json.loads(each["facts"]) for each in world.items() if "facts" in each}
    error = rows["step:fetch"]["error"]
    assert error == "OSError: no https://files.example/..."
    shown = ("state", "run", "tries", "seconds", "started_at")
    assert {name: tuple(map(facts.get, shown)) for name, facts in rows.items()} == {
        "step:plan": ("done", 1, 1, 3, began),
        "sleep:nap": ("done", 1, None, 0, began + 3),
        "question:tone": ("done", 2, None, None, None),
        "step:fetch": ("raised", 3, 1, 2, began + 14),
    }
    lines = [
        (each.msg, each.fields["step"]) for each in caplog.records if "step" in getattr(each, "fields", ())
    ]
    assert lines == [
        (f"a step {did}", f"step:{name}") for name in ("plan", "fetch") for did in ("started", "ended")
    ]
