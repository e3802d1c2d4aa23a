"""Rules 5 and 10: fenced runs, and uploads of pinned bytes only."""

import itertools

import pytest

from finch_agent import Agent, Busy, Fail
from tests.world import Died, Fault


def uploading(call):
    return call.operation == "PUT"


def saving(name):
    return lambda call: call.operation == "TransactWriteItems" and call.mentions(name)


def second_worker(world, task_id):
    return world.invoke("worker", {"task_id": task_id, "generation": 1})


def die(world):
    next(process for process in world.processes if process.busy and process.function == "worker").dead = True
    raise Died


def test_an_overtaken_workers_late_step_and_ending_are_not_saved(world, agent):
    runs = itertools.count(1)

    def work():
        if (run := next(runs)) == 1:
            second_worker(world, task_id)
        return f"run {run}"

    agent.task(lambda task: (task.step("work", work), task.sleep("nap", 5))[0])
    task_id = world.start()
    assert world.ending(task_id)["message"]["content"][0]["text"] == "run 2"


@pytest.mark.parametrize(
    ("late_write", "text"),
    [(saving("step:work"), "new step, new run"), (lambda call: call.writes("ended_at"), "old step, new run")],
)
def test_a_write_is_fenced_even_while_the_newer_run_is_still_going(world, agent, late_write, text):
    agent.task(lambda task: task.step("work", lambda: "old step") + ", old run")
    task_id = world.start()

    def overtake():
        world.fail(lambda call: call.operation == "Query", Fault.DEATH)
        try:
            second_worker(world, task_id)
        except Died:
            world.agent = Agent()
            world.agent.task(lambda task: task.step("work", lambda: "new step") + ", new run")

    world.before(late_write, overtake)
    assert world.ending(task_id)["message"]["content"][0]["text"] == text


def test_a_killed_worker_is_replaced_at_once_and_saved_steps_stay_saved(world, agent):
    runs = []
    agent.task(lambda task: [task.step(name, runs.append, name) for name in "abcde"])
    task_id, started = world.start(), world.clock.now()
    world.fail(saving("step:"), Fault.DEATH, times=5)
    assert world.ending(task_id)["status"] == "completed"
    assert runs == list("abcde")
    assert world.clock.now() - started < 20


def test_three_deaths_with_no_new_step_fail_the_task(world, agent):
    runs = []
    agent.task(lambda task: (runs.append(1), die(world)))
    assert world.ending(task_id := world.start())["error"]["code"] == "agent_crashed"
    assert len(runs) == 3 and "13 minutes" in world.record(task_id).cause


def test_a_once_step_in_doubt_fails_the_task_and_does_not_run_again(world, agent):
    orders = []
    agent.task(lambda task: task.step("order", lambda: (orders.append(1), die(world)), once=True))
    assert world.ending(world.start())["error"]["code"] == "step_in_doubt"
    assert orders == [1]


@pytest.mark.parametrize(
    ("code", "level", "handler"),
    [
        ("step_in_doubt", "ERROR", lambda world, task: task.step("order", lambda: die(world), once=True)),
        ("output_rejected", "ERROR", lambda world, task: None),
        ("off_topic", "WARNING", lambda world, task: refuse()),
    ],
)
def test_a_failure_is_logged_for_the_alarm_if_the_seller_must_look_into_it(
    world, agent, caplog, code, level, handler
):
    agent.task(lambda task: handler(world, task))
    world.ending(world.start())
    assert [each.levelname for each in caplog.records if getattr(each, "code", "") == code] == [level]


def refuse():
    raise Fail("off_topic")


def test_a_long_run_hands_over_to_a_fresh_worker_before_a_new_step(world, agent):
    agent.task(lambda task: [task.step(f"think-{n}", world.clock.sleep, 600) for n in range(4)])
    task_id = world.start(seconds=3600)
    assert world.ending(task_id)["status"] == "completed"
    assert world.record(task_id).fence == 4


def test_busy_is_retried_with_growing_pauses(world, agent):
    times = []

    def work():
        times.append(world.clock.now())
        if len(times) < 6:
            raise Busy
        return "done"

    agent.task(lambda task: task.step("work", work))
    assert world.ending(world.start())["status"] == "completed"
    assert [later - earlier for earlier, later in itertools.pairwise(times)] == [1, 2, 4, 8, 16]


def test_an_aws_outage_neither_fails_a_task_nor_counts_as_a_crash(world, agent):
    agent.task(lambda task: task.step("work", lambda: "x" * 20_000) and "done")
    task_id, over_at = world.start(), world.clock.now() + 300
    world.fail(lambda call: call.service == "s3" and world.clock.now() < over_at, Fault.ERROR, times=1000)
    assert world.ending(task_id)["status"] == "completed"


def test_a_replay_of_a_thousand_steps_reads_them_in_pages(world, agent):
    agent.task(lambda task: (task.step("0", lambda: "x" * 2000), task.sleep("nap", 60)))
    task_id = world.start()
    world.run(1)
    client = world.aws["dynamodb"]
    (step,) = [item for item in client.scan(TableName="table")["Items"] if "step:0" in str(item.get("name"))]
    for n in range(1, 1000):
        names = {"sk": {"S": f"journal#{n}"}, "name": {"B": f'"step:{n}"'.encode()}}
        client.put_item(TableName="table", Item=step | names)
    world.agent = Agent()
    world.agent.task(lambda task: str(sum(len(task.step(str(n), lambda: "")) for n in range(1000))))
    world.calls.clear()
    world.processes.clear()
    assert world.ending(task_id)["message"]["content"][0]["text"] == "2000000"
    reads = [call.operation for call in world.calls if call.function == "worker"]
    assert 2 <= reads.count("Query") <= 3
    assert len(reads) < 15


def test_a_late_put_from_an_overtaken_worker_has_the_reported_bytes(world, agent):
    runs = itertools.count(1)
    agent.task(lambda task: task.attach("report.md", f"run {next(runs)}"))
    task_id = world.start()
    world.before(uploading, lambda: second_worker(world, task_id))
    (artifact,) = world.ending(task_id)["artifacts"]
    assert world.finch.puts[artifact["asset_id"]] == [b"run 1", b"run 1"]


def test_a_file_is_uploaded_once_across_replays(world, agent):
    agent.task(lambda task: (task.attach("report.md", "text"), task.sleep("nap", 5))[1])
    assert world.ending(world.start())["status"] == "completed"
    assert list(world.finch.puts.values()) == [[b"text"]]


def test_a_cancel_during_an_upload_stays_canceled(world, agent):
    agent.task(lambda task: task.attach("report.md", "text"))
    task_id = world.start()
    world.before(uploading, lambda: world.cancel(task_id))
    assert world.ending(task_id).keys() == {"protocol_version", "merchant_task_id", "status", "sequence"}
    assert world.finch.statuses()[-1] == "canceled"


def test_an_upload_waits_out_a_server_error_and_fails_on_a_refusal(world, agent):
    agent.task(lambda task: task.attach("report.md", "text"))
    back_at = world.clock.now() + 120
    world.finch.upload_status = lambda: 503 if world.clock.now() < back_at else None
    assert world.ending(world.start())["status"] == "completed"
    world.finch.upload_status = lambda: 403
    assert world.ending(world.start())["error"]["code"] == "upload_failed"


def test_an_input_file_with_other_bytes_fails_the_task(world, agent):
    agent.task(lambda task: task.files[0].read().decode())
    part = world.finch.file(b"promised")
    world.finch.files[part["asset_id"]] = b"replaced"
    assert world.ending(world.start(content=[part]))["error"]["code"] == "input_corrupt"
