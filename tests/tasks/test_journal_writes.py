"""Which saves are transactions on the task's item, and what a replaced worker can still write."""

import json
from contextlib import suppress

import pytest

from finch_agent import Busy, saved
from finch_agent.service.tasks import supervision
from tests.world import Died, Fault


def saves(world):
    """Each row that a worker has written: its name, its state, and whether that took a transaction."""
    found = []
    for call in world.calls:
        writes = call.parameters.get("TransactItems", [{"Update": call.parameters}])
        last = writes[-1].get("Update", {})
        for value in (last.get("Item") or last.get("ExpressionAttributeValues", {})).values():
            if call.function == "worker" and b'"kind"' in value.get("B", b""):
                facts = json.loads(value["B"])
                found.append((facts["name"], facts["state"], call.operation == "TransactWriteItems"))
    return found


def second_worker(world, task_id):
    with suppress(Died):
        world.invoke("worker", {"task_id": task_id, "generation": 1})


def reply(world, task_id):
    return world.ending(task_id)["message"]["content"][0]["text"]


def test_only_a_runs_first_progress_its_effects_and_its_reply_are_transactions(world, agent):
    @saved
    def search():
        return "found"

    @agent.task
    def handle(task):
        task.step("first", str)
        task.step("second", str)
        search()
        task.step("buy", str, once=True)
        task.sleep("nap", 5)
        task.step("third", str)
        task.step("fourth", str)
        task.attach("report.md", "text")

    assert world.ending(world.start())["status"] == "completed"
    assert saves(world) == [
        ("first", "done", True),
        ("second", "done", False),
        ("search", "done", False),
        ("buy", "started", True),
        ("buy", "done", True),
        ("nap", "done", False),
        ("third", "done", True),
        ("fourth", "done", False),
        ("reply", "done", True),
        ("report.md", "done", False),
    ]


def test_reopening_a_saved_error_is_a_transaction(world, agent):
    errors = [ConnectionError()]

    @saved
    def search():
        if errors:
            raise errors.pop()
        return "found"

    @agent.task
    def handle(task):
        task.step("first", str)
        try:
            return search()
        except ConnectionError as error:
            raise Busy from error

    assert reply(world, world.start()) == "found"
    assert saves(world)[1:3] == [("search", "failed", False), ("search", "waiting", True)]


@pytest.mark.parametrize("earlier", [[], ["first"]], ids=["a transaction", "a plain write"])
def test_the_loser_of_a_race_to_save_gets_the_winners_result(world, agent, earlier):
    results, got = iter(["slow", "quick"]), []

    @agent.task
    def handle(task):
        for name in earlier:
            task.step(name, str)
        got.append(task.step("work", next, results))
        return got[-1]

    task_id = world.start()
    world.before(lambda call: call.mentions("step:work"), lambda: second_worker(world, task_id))
    assert reply(world, task_id) == "quick"
    assert got == ["quick"] * len(got)
    assert len(got) == 2 or not earlier


def test_a_replaced_workers_row_stands_if_it_comes_first(world, agent):
    results = iter(["old", "new"])
    agent.task(lambda task: (task.step("first", str), task.step("work", next, results))[1])
    task_id, late = world.start(), []

    def overtake(call, perform):
        """The old worker's write lands between the new one's work and its save."""
        world.before(lambda call: call.mentions("step:work"), lambda: late.append(perform()))
        second_worker(world, task_id)
        return late[0]

    world.on(lambda call: call.mentions("step:work"), overtake)
    assert reply(world, task_id) == "old"
    assert list(results) == []


def test_a_replaced_worker_starts_no_effect(world, agent):
    bought = []
    agent.task(lambda task: [task.step("first", str), task.step("buy", bought.append, 1, once=True)])
    task_id = world.start()

    def overtake():
        world.fail(lambda call: call.operation == "Query", Fault.DEATH)
        second_worker(world, task_id)

    world.before(lambda call: call.mentions("step:buy"), overtake)
    world.run(1)
    assert bought == []
    assert world.ending(task_id)["status"] == "completed"
    assert bought == [1]


def test_files_are_uploaded_once_the_handler_has_returned_and_its_reply_is_settled(world, agent):
    @agent.task
    def handle(task):
        task.attach("report.md", "draft")
        task.sleep("nap", 5)
        task.attach("report.md", "final")
        return f"{len(world.finch.puts)} uploads so far"

    settled = []
    world.before(lambda call: call.operation == "PUT", lambda: settled.append(saves(world)[-1]))
    assert reply(world, world.start()) == "0 uploads so far"
    assert settled == [("reply", "done", True)]
    assert list(world.finch.puts.values()) == [[b"final"]]


def test_a_death_in_an_upload_does_not_start_the_handler_again(world, agent):
    takes = iter("12")
    agent.task(lambda task: task.attach("film.txt", take := f"take {next(takes)}") or take)
    world.fail(lambda call: call.operation == "PUT", Fault.DEATH)
    assert reply(world, world.start()) == "take 1"
    assert list(world.finch.puts.values()) == [[b"take 1", b"take 1"]]
    assert list(takes) == ["2"]


def test_a_new_row_is_a_put_and_only_one_that_is_there_is_updated(world, agent):
    tries = iter([OSError(), None])

    def flaky():
        if error := next(tries):
            raise error

    agent.task(lambda task: [task.step(name, flaky if name == "c" else str, retries=1) for name in "abc"])
    assert world.ending(world.start())["status"] == "completed"
    plain = [call.operation for call in world.calls if call.mentions("journal#") and call.mentions("facts")]
    assert plain[:3] == ["TransactWriteItems", "PutItem", "PutItem"]
    assert "PutItem" not in plain[3:]


@pytest.mark.parametrize(("room", "reads"), [(10**6, 3), (30_000, 4)])
def test_a_warm_worker_reads_a_large_result_once_if_it_has_room(world, agent, monkeypatch, room, reads):
    monkeypatch.setattr(supervision, "KEPT_BYTES", room)

    @agent.task
    def handle(task):
        letters = []
        for letter in "abc":
            letters.append(task.step(letter, lambda each=letter: each * 20_000)[0])
            task.sleep(f"after {letter}", 5)
        return "".join(letters)

    for _ in range(2):  # the second task has the same payloads, and none of the first one's copies
        world.calls.clear()
        assert reply(world, world.start()) == "abc"
        assert sum(call.operation == "GetObject" for call in world.calls) == reads
