"""A replay whose model request has changed."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import patch

import pytest

from finch_agent import saved
from finch_agent.durable import divergence
from tests.models.calling import CLIENT, ask, body, echo

CHANGED = "a replay left saved work behind"


def test_the_fixture_shows_where_two_requests_differ(finch, agent):
    finch.model.says("Only one reply")
    minutes = itertools.count(10)
    preamble = "You are a travel agent, and you are always polite to the buyer. " * 3

    @agent.task(autosave=True)
    def job(task):
        system = {"role": "system", "content": f"{preamble}It is 09:{next(minutes)}."}
        return ask([system, {"role": "user", "content": task.text}])

    with pytest.raises(AssertionError, match=r"(?s)messages\[0\]\.content.*09:10.*09:11.*inside a step"):
        finch.task("go")


def pausing(task, prompts):
    replies = []
    for number, prompt in enumerate(prompts):
        replies.append(ask(prompt))
        task.sleep(f"nap {number}", 60)
    return replies


def test_deployed_it_is_paid_again_three_times_and_then_fails(finch, agent, world, logged, impatient):
    finch.model.answers(echo)
    agent.task(autosave=True)(lambda task: pausing(task, [f"At {world.clock.now()}", *"abcdefg"]))
    ending = world.ending(world.start())
    assert (ending["status"], ending["error"]["code"]) == ("failed", "replay_diverged")
    assert sum("At " in echo(request) for request in finch.model.requests) == 1 + 3
    assert [line["where"] for line in logged(CHANGED)] == ["request.body.messages[0].content"] * 3


def test_one_change_counts_once_however_many_replays_follow(finch, agent, world, logged):
    finch.model.answers(echo)
    prompts = iter(["old"])
    agent.task(autosave=True)(lambda task: pausing(task, [next(prompts, "new"), *"abcdefg"]))
    ending = world.ending(world.start())
    assert ending["status"] == "completed" and "About new" in str(ending) and "About old" not in str(ending)
    assert (len(finch.model.requests), len(logged(CHANGED))) == (9, 1)


def test_a_branch_that_is_slow_to_reach_its_saved_call_is_no_divergence(finch, agent, world, logged):
    finch.model.answers(echo)

    @agent.task(autosave=True)
    def job(task):
        ahead = threading.Event()
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(lambda: ahead.wait(10) and ask("slow"))
            for number in range(6):
                ask(str(number))
                if len(finch.model.requests) > paid[-1]:  # this call was new
                    ahead.set()
                    slow.result()
                    paid.append(len(finch.model.requests))
                task.sleep(f"nap {number}", 60)
            ahead.set()
        return slow.result()

    paid = [0]
    assert world.ending(world.start())["status"] == "completed"
    assert (len(finch.model.requests), logged(CHANGED)) == (7, [])


def test_embeddings_that_the_process_has_cached_are_no_divergence(finch, agent):
    finch.model.returns({"data": []}).says("Found")
    index = cache(lambda: CLIENT.post("/embeddings", json={"model": "m", "input": "The manual"}).json())

    @agent.task(autosave=True)
    def job(task):
        index()
        return ask("Search")

    assert (finch.task("go").text, len(finch.model.requests)) == ("Found", 2)


def test_a_replay_that_turns_to_another_makers_api_does_not_book_again(
    finch, agent, world, logged, monkeypatch
):
    monkeypatch.setattr(divergence, "STILL_SECONDS", 0.05)
    finch.model.says("Ritz").says("Savoy")
    booked = []

    @saved(once=True)
    def book(hotel: str) -> None:
        booked.append(hotel)

    @agent.task(autosave=True)
    def job(task):
        if booked:
            book(CLIENT.post("/messages", json=body("Where?", max_tokens=9)).json()["content"][0]["text"])
        else:
            book(ask("Where?"))
        task.sleep("nap", 60)
        return "Booked"

    ending = world.ending(world.start())
    assert (booked, ending["error"]["code"]) == (["Ritz"], "replay_diverged")
    assert len(logged(CHANGED)) == 1


def test_chats_that_a_cache_has_served_are_no_divergence(finch, agent):
    finch.model.answers(echo)
    translate, posted = cache(ask), []

    @agent.task(autosave=True)
    def job(task):
        lines = [translate(str(number)) for number in range(6)]
        task.ask("ok", "Post them?")
        task.step("post", posted.append, ask(lines[-1]), once=True)
        return "Posted"

    assert finch.task("go").answer("yes").text == "Posted"
    assert (len(finch.model.requests), posted) == (7, ["About About 5"])


def test_a_replay_that_has_changed_a_request_buys_nothing_however_often_it_pauses(finch, agent, world):
    finch.model.says("economy, $120").says("business, $2,400")
    days, bought = iter(["Monday"]), []

    @agent.task(autosave=True)
    def job(task):
        offer = ask(f"Today is {next(days, 'Tuesday')}. Find a flight.")
        task.ask("ok", "Book it?", timeout=1)
        task.sleep("nap", 1)
        task.step("book", bought.append, offer, once=True)

    with patch.object(divergence, "STILL_SECONDS", 0.05):
        assert (world.ending(world.start())["error"]["code"], bought) == ("replay_diverged", [])
