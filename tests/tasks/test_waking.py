"""Rules 3, 4 and 9: store and then wake, catch everything, and keep what a pause needs."""

import pytest

from finch_agent import Canceled
from finch_agent.service.tasks import supervision
from finch_agent.service.tasks.supervision import TaskPorts
from tests.world import Fault
from tests.world.machine import DEFINITION, StateError

STATES = {
    name: state
    for branch in DEFINITION["States"]["Task"]["Branches"]
    for name, state in branch["States"].items()
}


def storing(token):
    return lambda call: call.function == "callback" and call.writes(token)


def waking(function):
    return lambda call: (call.function, call.operation) == (function, "SendTaskFailure")


def test_an_answer_before_the_token_is_stored_is_not_delayed(world, asking):
    task_id, started = world.start(), world.clock.now()
    struck = world.before(storing("work_token"), lambda: world.answer(task_id, "formal"))
    assert world.ending(task_id)["status"] == "completed"
    assert struck
    assert world.clock.now() == started


def test_an_event_before_the_callback_token_is_stored_is_not_delayed(world, asking):
    task_id, started = world.start(), world.clock.now()
    world.before(storing("callback_token"), lambda: world.cancel(task_id))
    assert world.ending(task_id)["status"] == "canceled"
    assert world.clock.now() == started


def test_a_waker_does_not_clear_a_newer_token(world, agent):
    agent.task(lambda task: task.ask("one", "One?").text + task.ask("two", "Two?").text)
    task_id = world.start()
    world.run(1)
    world.after(waking("messages"), lambda: world.run(0))
    world.answer(task_id, "a")
    world.answer(task_id, "b")
    world.run(0)
    assert world.finch.statuses()[-1] == "completed"


def test_a_cancel_wakes_both_branches_and_the_agent_cleans_up_where_it_slept(world, agent):
    seen = []

    @agent.task
    def report(task):
        try:
            task.sleep("long", 600)
        except Canceled:
            seen.append(world.clock.now())
            raise

    task_id = world.start()
    world.run(30)
    world.cancel(task_id)
    canceled_at = world.clock.now()
    assert world.ending(task_id)["status"] == "canceled"
    assert seen == [canceled_at] == [world.clock.now()]


def test_a_lost_wake_only_delays(world, asking):
    task_id = world.start()
    world.run(1)
    assert world.fail(waking("messages"), Fault.ERROR, times=2) == []
    assert world.answer(task_id, "formal").status == 202
    world.run(61)
    assert world.finch.statuses()[-1] == "completed"


@pytest.mark.parametrize("name", [name for name, state in STATES.items() if state["Type"] == "Task"])
def test_every_task_state_has_a_timeout_and_catches_everything(name):
    state = STATES[name]
    assert state["Catch"][-1]["ErrorEquals"] == ["States.ALL"]
    assert "TimeoutSeconds" in state or "TimeoutSecondsPath" in state
    assert not (state["Resource"].endswith("waitForTaskToken") and "Retry" in state)


def test_throttled_work_waits_and_is_not_lost(world, agent):
    agent.task(lambda task: "done")
    invoke, free_at = world.machine.invoke, world.clock.now() + 900

    def throttled(function, event):
        if world.clock.now() < free_at:
            raise StateError("Lambda.TooManyRequestsException")
        return invoke(function, event)

    world.machine.invoke = throttled
    assert world.ending(world.start())["status"] == "completed"


def test_a_sleep_keeps_its_wake_time_across_early_runs(world, agent):
    woke = []
    agent.task(lambda task: (task.sleep("long", 2000), woke.append(world.clock.now()), "done")[2])
    task_id, started = world.start(seconds=3000), world.clock.now()
    world.fail(lambda call: call.mentions("sleep:long"), Fault.DEATH)
    assert world.ending(task_id)["status"] == "completed"
    assert world.record(task_id).fence == 3
    assert [int(time) for time in woke] == [started + 2000]


def test_an_open_question_is_asked_once_however_long_it_stays_open(world, asking):
    task_id = world.start()
    world.run(600)
    assert world.finch.statuses() == ["working", "input_required"]
    assert world.poll(task_id).json["sequence"] == 3


def test_an_answer_is_stored_with_its_question(world, asking):
    task_id = world.start()
    world.run(1)
    world.answer(task_id, "formal")
    (answer,) = [item for item in world.items() if item["sk"].startswith("journal#")]
    assert b"Which tone?" in answer["question"]
    assert b"formal" in answer["value"]


def test_a_question_times_out_once_and_a_later_answer_is_refused(world, agent):
    @agent.task
    def report(task):
        answer = task.ask("tone", "Which tone?", timeout=100)
        task.sleep("nap", 30)
        return {"timed_out": answer.timed_out}

    task_id = world.start()
    world.run(99)
    assert world.poll(task_id).json["status"] == "input_required"
    world.run(2)
    assert world.answer(task_id, "formal").json == {"code": "task_not_awaiting_input"}
    assert world.ending(task_id)["message"]["content"][0]["json"] == {"timed_out": True}


def test_a_lost_wake_only_delays_while_finch_refuses_callbacks(world, asking):
    task_id = world.start(seconds=3000)
    world.fail(lambda call: call.service == "finch", Fault.ERROR, times=1000)
    world.run(200)
    world.fail(waking("messages"), Fault.ERROR, times=2)
    world.answer(task_id, "formal")
    world.run(60)
    assert world.record(task_id).status == "completed"


def test_a_lost_wake_only_delays_the_clean_up_after_a_cancel(world, asking):
    task_id = world.start(seconds=3000)
    world.run(1)
    lost = world.fail(waking("cancel"), Fault.ERROR)
    world.cancel(task_id)
    world.run(60)
    assert lost
    assert world.record(task_id).cleaned


@pytest.mark.parametrize("how", ["works", "sleeps"])
def test_a_task_that_does_not_end_at_once_soon_says_that_it_is_working(world, agent, how, monkeypatch):
    heard, serve = [], TaskPorts.serve
    # The real parent also watches on a timer, which virtual time lacks.
    monkeypatch.setattr(TaskPorts, "serve", lambda ports, *call: (ports.watch(), serve(ports, *call))[1])
    monkeypatch.setattr(supervision, "GLANCE_SECONDS", None)  # each look is waited for

    @agent.task
    def report(task):
        if how == "sleeps":
            task.sleep("nap", 5)
        else:
            for number in range(4):
                task.step(str(number), world.clock.sleep, 0.5)
        heard.extend(world.finch.statuses())
        return "done"

    world.ending(world.start())
    assert heard == ["working"]
