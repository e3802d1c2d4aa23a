"""A task moves to a fresh worker only when its own would run out, and the replay gains time."""

import pytest

from finch_agent import saved
from tests.world import World


@pytest.fixture
def world(agent):
    with World(agent, wait_seconds=600) as world:
        yield world


def hand_overs(world, handler, seconds):
    """The order's seconds at each start of the handler."""
    began, starts = world.clock.now(), []
    world.agent.task(lambda task: (starts.append(world.clock.now() - began), handler(task), "done")[-1])
    ending = world.ending(world.start(seconds=seconds))
    assert (ending["status"], ending["message"]["content"][0]["text"]) == ("completed", "done")
    return starts


def steps(world, task, many, seconds):
    for number in range(many):
        task.step(f"think-{number}", world.clock.sleep, seconds)


def test_a_worker_that_outlives_the_order_never_hands_over(world):
    assert hand_overs(world, lambda task: steps(world, task, 8, 100), 850) == [0]


def test_a_worker_hands_over_before_a_step_with_under_thirteen_minutes_left(world):
    assert hand_overs(world, lambda task: steps(world, task, 5, 100), 3600) == [0, 200, 400]


def test_a_worker_hands_over_before_another_call_with_under_five_minutes_left(world):
    @saved
    def think(number):
        world.clock.sleep(100)

    assert hand_overs(world, lambda _: [think(number) for number in range(9)], 3600) == [0, 700]


def test_a_read_that_no_replay_comes_back_to_does_not_stop_the_hand_overs(world):
    @saved
    def news(as_of):
        return "calm"

    def handle(task):
        news(world.clock.now())
        steps(world, task, 7, 100)

    assert hand_overs(world, handle, 3600) == [0, 200, 400, 600]


def test_work_that_no_replay_comes_back_to_is_handed_over_only_once(world):
    @saved
    def read(as_of):
        world.clock.sleep(100)

    assert hand_overs(world, lambda _: [read(world.clock.now()) for _ in range(8)], 3600) == [0, 700]


def test_coming_back_to_older_work_earns_no_further_hand_over(world):
    @saved
    def read(as_of):
        world.clock.sleep(100)

    def handle(task):
        steps(world, task, 1, 0)
        for _ in range(8):
            read(world.clock.now())

    assert hand_overs(world, handle, 3600) == [0, 700, 1400]


def test_an_order_of_thirty_minutes_does_its_ten_unsaved_minutes_once(world):
    def handle(task):
        world.clock.sleep(600)
        steps(world, task, 4, 50)

    assert hand_overs(world, handle, 1800) == [0]


def test_it_hands_over_at_last_if_the_next_worker_can_finish(world):
    def handle(task):
        world.clock.sleep(600)
        steps(world, task, 8, 50)

    assert hand_overs(world, handle, 1800) == [0, 850]
