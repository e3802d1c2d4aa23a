"""Stored formats, large values, and the keyring's cache."""

import json

import pytest

from finch_agent.durable.row import Kind, Row, State
from finch_agent.storage.table import Conflict
from finch_agent.storage.tasks import Change
from tests.world import Fault
from tests.world.machine import aws_error
from tests.world.process import Process
from tests.world.world import CALLBACK_SECRET, KEY_ID, SECRET

NEW_KEY = ("finch.agenton.two", "n" * 42 + "A", "m" * 42 + "A")
UNAVAILABLE = (503, {"code": "unavailable"})


def fetches(world):
    return sum(call.operation == "GetSecretValue" for call in world.calls)


def test_large_values_go_through_s3_and_no_item_grows(world, agent):
    big = "汉" * 600_000

    @agent.task
    def report(task):
        saved = task.step("copy", lambda: task.text * 3)
        return saved[: len(big)] if task.ask("more", "?" * 5000).text == big else "garbled"

    order = world.finch.order(content=[{"type": "text", "text": big}])
    task_id = world.dispatch(json.dumps(order, ensure_ascii=False).encode()).json["merchant_task_id"]
    world.run(1)
    answer = {"protocol_version": "2.0", "message": {"content": order["input"]["content"]}}
    path = f"/tasks/{task_id}/messages"
    world.request("messages", "POST", path, json.dumps(answer, ensure_ascii=False).encode(), task_id)
    assert world.ending(task_id)["message"]["content"][0]["text"] == big
    assert max(len(repr(item)) for item in world.items()) < 2000


def begin_run(world, task_id, run_id):
    """The journal of a new run."""
    tasks, task = Process(world, "worker").backend.tasks, world.record(task_id)
    run = Change(None, values={"fence": task.fence + 1, "run_id": run_id})
    return tasks.journal(tasks.apply(task, run, world.clock.now())[0])


def step(name, value=b"", state=State.DONE):
    return Row(f"step:{name}", Kind.STEP, name, state, value=value)


def test_a_journal_refuses_a_fenced_save_from_a_run_that_another_has_overtaken(world):
    world.eager, task_id = False, world.start()
    older, newer = begin_run(world, task_id, "older"), begin_run(world, task_id, "newer")
    newer.save(step("a", "v1/a-key"))
    for late in (step("b"), step("b", state=State.STARTED), step("a", state=State.WAITING)):
        with pytest.raises(Conflict):
            older.save(late, fenced=True)
    assert older.read() == [step("a", "v1/a-key")._replace(saved_at=world.clock.now())]


@pytest.mark.parametrize(
    ("state", "fenced"), [(State.DONE, False), (State.DONE, True), (State.WAITING, False)]
)
def test_a_finished_row_stands_and_is_handed_to_whoever_comes_second(world, state, fenced):
    world.eager, task_id = False, world.start()
    older, newer = begin_run(world, task_id, "older"), begin_run(world, task_id, "newer")
    assert older.save(step("a", b"first")) is None
    first = step("a", b"first")._replace(saved_at=world.clock.now())
    assert newer.save(step("a", b"second", state), fenced) == first
    assert newer.read() == [first]


def test_only_a_save_that_needs_a_live_task_is_refused_after_a_cancel(world):
    world.eager, task_id = False, world.start()
    journal = begin_run(world, task_id, "run")
    journal.save(step("before"), fenced=True, live=True)
    world.cancel(task_id)
    with pytest.raises(Conflict):
        journal.save(step("refused"), fenced=True, live=True)
    journal.save(step("after"), fenced=True)
    assert {row.name for row in journal.read()} == {"before", "after"}


def test_a_request_over_the_limit_is_refused_with_no_write_but_its_nonce(world):
    reply = world.dispatch(world.finch.order(content=[{"type": "text", "text": "x" * 2**21}]))
    assert reply == (400, {"code": "request_rejected"}, True)
    assert [item["sk"] for item in world.items()] == ["nonce"]


def test_every_item_has_a_format_and_an_unknown_one_is_refused(world, asking):
    task_id = world.start()
    world.run(1)
    world.answer(task_id, "formal")
    assert {item["format"] for item in world.items()} == {1}
    world.aws["dynamodb"].update_item(
        TableName="table",
        Key={"pk": {"S": f"task#{task_id}"}, "sk": {"S": "task"}},
        AttributeUpdates={"format": {"Value": {"N": "2"}}},
    )
    assert world.poll(task_id) == (*UNAVAILABLE, True)


@pytest.mark.parametrize("keyring", [{"format": 1}, {"format": 2}, {"format": 1, "revisions": [{}]}, []])
def test_without_a_usable_keyring_the_reply_is_an_unsigned_503(world, keyring):
    world.put_secret("keyring", keyring)
    assert world.poll("any") == (*UNAVAILABLE, False)


def test_a_new_key_works_within_seconds_and_strangers_cannot_force_fetches(world):
    for _ in range(10):
        assert world.poll("any", signer=NEW_KEY).status == 401
    assert fetches(world) == 1
    world.set_keys((KEY_ID, SECRET, CALLBACK_SECRET), NEW_KEY)
    world.clock.sleep(5)
    assert world.poll("any", signer=NEW_KEY) == (404, {"code": "task_not_found"}, True)


def test_a_retired_key_stops_working_within_two_minutes(world):
    assert world.poll("any").status == 404
    world.set_keys(NEW_KEY)
    world.clock.sleep(120)
    assert world.poll("any").status == 401


def test_the_keyring_is_kept_for_an_hour_while_secrets_manager_fails(world):
    world.poll("any")
    world.fail(lambda call: call.service == "secretsmanager", Fault.ERROR, times=100)
    world.clock.sleep(3599)
    assert world.poll("any").status == 404
    world.clock.sleep(1)
    assert world.poll("any")[:2] == UNAVAILABLE


def test_a_write_that_collides_with_a_transaction_is_tried_again(world):
    def collide(call, perform):
        raise aws_error("TransactionConflictException")

    struck = world.on(lambda call: call.operation == "PutItem", collide, times=3)
    assert (world.poll("any").status, len(struck)) == (404, 3)
