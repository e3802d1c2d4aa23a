"""Where Lambdas are scarce, tasks keep to their share of them, and no permit is lost for good."""

import json
from itertools import pairwise

import pytest

from tests.long import long_except
from tests.world import Fault, World, sweep
from tests.world.machine import StateError, aws_error
from tests.world.process import Process

THROTTLED = "Lambda.TooManyRequestsException"


@pytest.fixture
def world(agent):
    with World(agent, quota=10, wait_seconds=60) as world:
        yield world


@pytest.fixture
def quick(agent):
    agent.task(lambda task: "done")


class Trouble:
    """Fails the state machine's calls of one state, and notes when each came, and for which task."""

    def __init__(self, world, state, error=THROTTLED):
        self.on, self.times, self.tasks = True, [], set()
        invoke = world.machine.invoke

        def call(function, event):
            if self.on and state == {None: "Work", "deliver": "Call back"}.get(event.get("action"), "Park"):
                self.times.append(world.clock.now())
                self.tasks.add(event["task_id"])
                raise StateError(error)
            return invoke(function, event)

        world.machine.invoke = call

    def pauses(self):
        """Between the calls since this was last asked."""
        times, self.times = self.times, []
        return [round(later - earlier) for earlier, later in pairwise(times)]


def permits(world):
    return Process(world, "callback").backend.permits.read()


def start(world, count):
    return [world.start() for _ in range(count)]


def complete(world, tasks):
    world.run()
    return {world.record(task_id).status for task_id in tasks} == {"completed"}


@pytest.mark.parametrize(
    ("quota", "chosen", "workers"),
    [(10, 0, 4), (10, 2, 2), (10, 9, 4), (20, 0, 8), (1000, 0, 10), (1000, 6, 6)],
)
def test_only_so_many_tasks_call_a_worker_and_the_rest_follow(world, quick, quota, chosen, workers):
    world.quota, world.settings = quota, world.settings._replace(worker_concurrency=chosen)
    stuck, tasks = Trouble(world, "Work"), start(world, 10)
    world.run(10)
    assert len(stuck.tasks) == workers
    stuck.on = False
    assert complete(world, tasks)
    assert permits(world).workers == permits(world).callbacks == set()


def test_only_two_tasks_call_the_callback_function(world, quick):
    world.ending(world.start())
    stuck = Trouble(world, "Call back")
    start(world, 5)
    world.run(20)
    assert len(stuck.tasks) == 2


def test_a_task_that_has_waited_long_tries_as_often_as_a_new_one(world, quick):
    stuck, tries, take = Trouble(world, "Work"), [], world.machine.update_item
    start(world, 4)
    world.run(10)
    early = world.start()
    world.run(600)
    late = world.start()

    def note(**write):
        if write["ExpressionAttributeNames"]["#holders"] == "workers":
            tries.append(write["ExpressionAttributeValues"][":task"]["S"])
        return take(**write)

    world.machine.update_item = note
    world.run(120)
    assert not {early, late} & stuck.tasks
    assert tries.count(early) > 0.6 * tries.count(late) > 0


def test_the_longest_wait_gets_the_next_worker_unless_it_has_used_half_its_time(world, agent):
    order = []
    agent.task(lambda task: order.append(task.invocation_id) or "done")
    world.settings = world.settings._replace(worker_concurrency=1)
    stuck = Trouble(world, "Work")
    busy, queued = world.start(), []
    world.run(10)
    late = world.start(seconds=400)
    for _ in range(5):
        world.run(10)
        queued.append(world.start())
    world.run(200)
    stuck.on = False
    world.run()
    assert order == [world.record(each).invocation_id for each in (busy, *queued, late)]
    assert permits(world).workers == permits(world).delayed == set()


def test_a_task_whose_tries_run_out_waits_on_in_a_new_execution(world, quick):
    world.settings = world.settings._replace(worker_concurrency=1)
    busy, invoke = world.start(seconds=20_000), world.machine.invoke

    def hold(function, event):
        if (function, event["task_id"]) == ("worker", busy):
            raise StateError(THROTTLED)
        return invoke(function, event)

    world.machine.invoke = hold
    world.run(10)
    waiting = world.start(seconds=20_000)
    world.run(4500)
    assert (world.record(waiting).status, world.record(waiting).generation) == ("queued", 2)
    world.machine.invoke = invoke
    assert complete(world, [busy, waiting])


def test_no_third_callback_is_sent_however_long_the_two_permits_are_busy(world, quick):
    world.ending(world.start())
    busy, invoke = start(world, 2), world.machine.invoke

    def hold(function, event):
        if event.get("action") == "deliver" and event["task_id"] in busy:
            Process(world, "callback").backend.tasks.park_callbacks(world.record(event["task_id"]), "heard")
            raise StateError(THROTTLED)
        return invoke(function, event)

    world.machine.invoke = hold
    world.run(20)
    third = world.start()
    world.run(900)
    assert world.record(third).status == "completed" and len(world.record(third).unsent) == 2
    world.machine.invoke = invoke
    world.run()
    assert not world.record(third).unsent


def test_a_raised_quota_is_used_with_no_deploy(world, quick):
    stuck = Trouble(world, "Work")
    start(world, 6)
    world.run(10)
    assert len(stuck.tasks) == 4
    world.quota = 1000
    world.run(90)
    assert len(stuck.tasks) == 6


def test_an_account_whose_quota_cannot_be_read_is_taken_for_a_new_one(world, quick):
    world.quota = 1000
    world.fail(lambda call: call.service == "lambda", Fault.ERROR)
    world.ending(world.start())
    assert (permits(world).max_workers, permits(world).max_callbacks) == (4, 2)


def test_a_large_account_makes_no_call_for_permits(agent, asking):
    with World(agent, wait_seconds=10) as world:
        task_id = world.start()
        world.run(20)
        world.answer(task_id, "formal")
        world.ending(task_id)
        assert [call for call in world.calls if call.mentions("permits") or call.service == "lambda"] == []
        assert "permits" not in [item["pk"] for item in world.items()]


def test_a_task_whose_worker_dies_goes_on_with_the_permit_that_it_has(world, quick):
    world.settings = world.settings._replace(worker_concurrency=1)
    assert world.fail(lambda call: call.function == "worker" and call.writes("fence"), Fault.DEATH) == []
    tasks = start(world, 2)
    world.run(10)
    assert world.crashes
    assert {world.record(task_id).status for task_id in tasks} == {"completed"}


@pytest.mark.parametrize("state", ["Work", "Call back"])
def test_the_permits_of_stopped_executions_come_free(world, quick, state):
    world.ending(world.start())
    stuck = Trouble(world, state)
    start(world, 4)
    world.run(10)
    world.machine.stop_all()
    stuck.on, task_id = False, world.start()
    world.run(400)
    assert not world.machine.live
    assert world.record(task_id).status == "completed"
    assert permits(world).workers == permits(world).callbacks == set()


def test_a_worker_that_outlives_its_execution_keeps_its_permit(world, agent):
    held = []

    @agent.task
    def report(task):
        world.machine.stop_all()
        world.clock.sleep(600)
        world.start()
        world.run(5, only="callback")
        held.append(permits(world))
        world.machine.stop_all()
        return "done"

    task_id, started = world.start(), world.clock.now()
    world.run()
    assert held[0].reviewed_at >= started + 600
    assert held[0].workers == {task_id}


def test_a_function_that_ends_late_does_not_give_back_the_next_rounds_permit(world, asking):
    world.settings = world.settings._replace(wait_seconds=0)
    task_id, backend = world.start(), Process(world, "callback").backend
    stamps = []

    def note(function, event, invoke=world.machine.invoke):
        if function == "worker":
            if stamps:
                assert backend.permits.give_back("workers", task_id, stamps[0]).workers == {task_id}
            stamps.append(event["permit"]["stamp"])
        return invoke(function, event)

    world.machine.invoke = note
    world.run(5)
    world.answer(task_id, "formal")
    assert world.ending(task_id)["status"] == "completed"
    assert len(stamps) == 2


def test_tasks_go_on_when_no_permit_can_be_written_as_after_a_rollback(world, quick, logs):
    def deny(**_):
        raise aws_error("AccessDeniedException")

    world.machine.update_item = deny
    assert complete(world, start(world, 2))
    assert "DynamoDB.AccessDeniedException" in json.dumps(logs)


@pytest.mark.parametrize(("workers", "least", "most"), [(1, 1, 5), (2, 60, 61)])
def test_a_question_holds_its_worker_only_while_another_is_free(world, asking, workers, least, most):
    world.settings = world.settings._replace(worker_concurrency=workers)
    task_id, started = world.start(), world.clock.now()
    world.run(until=lambda: world.record(task_id).work_token)
    assert least <= world.clock.now() - started <= most
    assert permits(world).workers == set()
    assert world.answer(task_id, "formal").status == 202
    assert world.ending(task_id)["message"]["content"][0]["text"] == "formal"
    assert world.finch.statuses().count("input_required") == 1


@pytest.mark.parametrize("delayed", [True, False])
def test_only_a_task_that_waits_for_a_worker_is_counted_for_the_alarm(world, asking, capsys, delayed):
    Trouble(world, "Work").on = delayed
    world.start()
    world.run(200)
    assert ('"Delayed"' in capsys.readouterr().out) == delayed


@pytest.mark.parametrize(("state", "seconds"), [("Park", 5), ("Call back", 10)])
def test_a_throttled_start_is_no_crash(world, quick, state, seconds):
    stuck, task_id = Trouble(world, state), world.start()
    world.run(60)
    assert set(stuck.pauses()) == {seconds}
    stuck.on = False
    assert world.ending(task_id)["status"] == "completed"
    assert [each.function for each in world.calls if each.writes("fence")] == ["worker"]


@pytest.mark.parametrize("state", ["Work", "Park", "Call back"])
def test_the_rest_after_a_crash_grows_and_starts_over_after_a_success(world, agent, state):
    agent.task(lambda task: [task.sleep(str(number), 9) for number in range(99)])
    world.settings = world.settings._replace(wait_seconds=0)
    broken = Trouble(world, state, "Lambda.Unknown")
    world.start()
    for _ in range(2):
        broken.on = True
        world.run(until=lambda: len(broken.times) == 4)
        assert broken.pauses() == [1, 2, 3]
        broken.on = False
        world.run(15)


@pytest.mark.parametrize("fault", long_except(Fault, Fault.LOST))
def test_a_fault_at_any_call_for_permits_changes_no_ending(fault):
    play = sweep.Play(sweep.task, quota=10)
    calls = sweep.clean_calls(play)
    points = [each for each in sweep.fault_points(play, fault) if calls[each].mentions("'permits'")]
    assert points
    for index in points:
        sweep.strike(play, fault, index)


def test_permits_cost_a_task_that_ends_at_once_three_transitions(agent, quick):
    spent = []
    for quota in (None, 10):
        with World(agent, quota=quota) as world:
            world.ending(world.start())
            (branches,) = world.machine.executions.values()
            spent.append(sum(branch.transitions for branch in branches))
    assert spent[1] - spent[0] == 3
