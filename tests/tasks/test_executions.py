"""Rules 6 and 7: an accepted task has an execution, and ends by its deadline."""

import pytest
from botocore.exceptions import EndpointConnectionError, ReadTimeoutError

from finch_agent import Busy, Canceled
from finch_agent.service.tasks import executions
from tests.world import Fault, World
from tests.world.machine import StateError
from tests.world.process import Process


def starting(call):
    return call.operation == "StartExecution"


def throttle(world, *functions):
    """Returns what ends it."""
    invoke = world.machine.invoke

    def held_back(function, event):
        if function in functions:
            raise StateError("Lambda.TooManyRequestsException")
        return invoke(function, event)

    world.machine.invoke = held_back
    return lambda: setattr(world.machine, "invoke", invoke)


def poll_for(world, task_id, seconds):
    for _ in range(seconds // 100):
        world.run(100)
        world.poll(task_id)


def raising(error):
    def act(call, perform):
        raise error(endpoint_url="aws")

    return act


def test_no_202_without_an_execution_and_the_retry_starts_it(world, agent):
    agent.task(lambda task: "done")
    order = world.finch.order()
    world.fail(starting, Fault.ERROR)
    assert world.dispatch(order) == (503, {"code": "unavailable"}, True)
    assert world.ending(world.dispatch(order).json["merchant_task_id"])["status"] == "completed"


def test_a_task_that_got_two_503s_runs_nothing(world):
    order = world.finch.order()
    world.on(starting, raising(EndpointConnectionError), times=2)
    assert [world.dispatch(order).status for _ in range(2)] == [503, 503]
    assert not world.machine.executions


def test_a_task_is_accepted_though_every_reply_to_its_start_is_lost(world, agent):
    agent.task(lambda task: "done")
    order = world.finch.order()
    world.fail(starting, Fault.LOST, times=2)
    first, second = world.dispatch(order), world.dispatch(order)
    assert (first.status, second) == (202, first)
    assert world.ending(first.json["merchant_task_id"])["status"] == "completed"


@pytest.mark.parametrize("lost", [1, 5])
def test_an_unanswered_start_that_never_arrived_is_made_again_with_no_poll(world, agent, lost):
    agent.task(lambda task: "done")
    world.on(starting, raising(ReadTimeoutError), times=lost)
    task_id = world.start()
    world.run(10)
    assert (world.record(task_id).status, len(world.machine.executions)) == ("completed", 1)


def test_when_no_start_is_answered_in_time_the_task_is_accepted_and_a_poll_makes_it(world, agent):
    agent.task(lambda task: "done")
    back_at = world.clock.now() + 60
    world.on(lambda call: starting(call) and world.clock.now() < back_at, raising(ReadTimeoutError), times=99)
    task_id = world.start()
    world.clock.sleep(60)
    world.poll(task_id)
    assert world.ending(task_id)["status"] == "completed"


def test_the_retry_for_a_task_that_runs_is_accepted_while_step_functions_fails(world, asking):
    order = world.finch.order()
    world.fail(starting, Fault.DEATH)
    assert world.dispatch(order).status == 502
    world.run(1)
    world.fail(starting, Fault.ERROR)
    assert world.dispatch(order).status == 202


def test_a_duplicate_of_an_ended_task_runs_nothing(world, agent):
    runs = []
    agent.task(lambda task: (runs.append(1), "done")[1])
    order = world.finch.order()
    first = world.dispatch(order)
    world.run()
    assert world.dispatch(order | {"dispatch_id": "another"}) == first
    assert world.dispatch(order | {"invocation_id": "another"}) == first
    world.run()
    assert runs == [1]


def test_a_poll_starts_a_missing_execution(world, agent):
    agent.task(lambda task: "done")
    task_id = world.start()
    world.machine.executions.clear()
    world.run(10)
    world.poll(task_id)
    assert world.ending(task_id)["status"] == "completed"


def test_a_poll_replaces_an_execution_that_was_stopped(world, asking):
    task_id = world.start()
    world.run(1)
    world.machine.stop_all()
    world.answer(task_id, "formal")
    world.run(200)
    world.poll(task_id)
    assert world.ending(task_id)["status"] == "completed"


def test_an_older_generation_ends_itself(world, agent):
    agent.task(lambda task: (task.sleep("nap", 5), task.ask("tone", "Which tone?").text)[1])
    task_id = world.start()
    world.run(1)
    executions.start_next(Process(world, "poll").backend, world.record(task_id))
    world.run(130)
    assert {branch.execution for branch in world.machine.live} == {f"{task_id}-2"}
    world.answer(task_id, "formal")
    assert world.ending(task_id)["status"] == "completed"
    assert world.finch.statuses().count("input_required") == 1


def test_polls_start_no_execution_for_a_task_that_is_merely_slow(world, agent):
    def think():
        for _ in range(8):
            world.clock.sleep(100)
            world.poll(task_id)

    agent.task(lambda task: (task.step("think", think), task.ask("tone", "Which tone?")))
    task_id = world.start()
    world.run(1500)
    world.poll(task_id)
    assert len(world.machine.executions) == 1


@pytest.mark.parametrize("held_back", [["worker"], ["worker", "callback"]], ids=" and ".join)
def test_polls_add_no_execution_or_transition_while_lambda_holds_a_task_back(agent, held_back):
    agent.task(lambda task: "done")
    costs = []
    for wait in (poll_for, lambda world, _, seconds: world.run(seconds)):
        with World(agent) as world:
            release, task_id = throttle(world, *held_back), world.start(seconds=7200)
            wait(world, task_id, 1800)
            branches = [branch for each in world.machine.executions.values() for branch in each]
            costs.append((len(world.machine.executions), sum(branch.transitions for branch in branches)))
            release()
            assert world.ending(task_id)["status"] == "completed"
    assert costs[0] == costs[1]


def test_polls_of_a_task_that_waits_for_a_worker_spend_none_of_the_quota_for_starts(world):
    throttle(world, "worker")
    poll_for(world, world.start(), 600)
    assert [call.function for call in world.calls if starting(call)] == ["invoke"]


def test_polls_add_no_execution_while_finch_refuses_the_ending(world, agent):
    agent.task(lambda task: "done")
    world.finch.callback_status = lambda event: 500
    poll_for(world, world.start(), 600)
    assert len(world.machine.executions) == 1


def test_each_execution_that_is_lost_while_its_task_is_held_back_is_replaced(world, agent):
    agent.task(lambda task: "done")
    release, task_id = throttle(world, "worker"), world.start()
    for generation in (2, 3, 4):
        world.run(1)
        world.machine.stop_all()
        poll_for(world, task_id, 300)
        assert world.record(task_id).generation == len(world.machine.executions) == generation
    release()
    assert world.ending(task_id)["status"] == "completed"


def test_a_poll_makes_up_for_a_hand_over_whose_new_execution_was_lost(world, agent):
    """The old execution still runs, and is heard from, but its work branch has ended."""
    agent.task(lambda task: (task.sleep("nap", 300), "done")[1])
    task_id = world.start()
    world.run(1)
    key = {"pk": {"S": f"task#{task_id}"}, "sk": {"S": "task"}}
    laps = {"laps": {"Value": {"N": str(executions.MAX_LAPS + 1)}}}
    world.aws["dynamodb"].update_item(TableName="table", Key=key, AttributeUpdates=laps)
    world.after(starting, lambda: [branch.stop() for branch in world.machine.executions[f"{task_id}-2"]])
    poll_for(world, task_id, 500)
    assert world.ending(task_id)["status"] == "completed"
    assert world.record(task_id).generation == 3


def busy(task):
    raise Busy


WAITS = {
    "question": lambda task: task.ask("tone", "Which tone?"),
    "sleep": lambda task: task.sleep("long", 10**6),
    "wait_for": lambda task: task.wait_for("never", lambda: None, every=7),
    "busy": lambda task: task.step("work", busy, task),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_waiting_task_expires_on_time_without_a_poll_and_the_agent_is_told(world, agent, wait):
    told = []

    @agent.task
    def report(task):
        try:
            WAITS[wait](task)
        except Canceled:
            told.append(world.clock.now())
            raise

    task_id, deadline = world.start(seconds=100), world.clock.now() + 100
    assert world.ending(task_id)["status"] == "expired"
    assert told == [deadline] == [world.clock.now()]


def test_a_task_that_never_gets_a_worker_expires(world, agent):
    throttle(world, "worker")
    world.start(seconds=100)
    world.run(160)
    assert world.finch.statuses() == ["expired"]


def test_a_result_after_the_deadline_is_not_a_completion(world, agent):
    agent.task(lambda task: (world.clock.sleep(101), "late")[1])
    world.eager = False
    assert world.ending(world.start(seconds=100))["status"] == "expired"


@pytest.mark.parametrize(("request_", "status"), [("poll", 200), ("answer", 409), ("cancel", 409)])
def test_every_request_checks_the_deadline(world, asking, request_, status):
    task_id = world.start(seconds=100)
    world.run(1)
    world.clock.sleep(100)
    assert getattr(world, request_)(task_id, *["formal"] * (request_ == "answer")).status == status
    assert world.record(task_id).status == "expired"


def test_a_deadline_past_the_limit_is_capped_at_a_day(world):
    assert world.record(world.start(seconds=10**6)).deadline == world.clock.now() + 24 * 3600


def test_a_task_is_gone_after_its_retention_though_dynamodb_still_has_it(world, agent):
    agent.task(lambda task: task.step("work", lambda: "done"))
    world.ending(task_id := world.start(seconds=100))
    assert len({item["expires_at"] for item in world.items() if item["sk"] != "nonce"}) == 1
    world.clock.sleep(86400 + 101)
    assert world.poll(task_id)[:2] == (404, {"code": "task_not_found"})
