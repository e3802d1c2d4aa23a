"""Model calls that a replay does not repeat word for word, across workers."""

from functools import cache

import pytest

from finch_agent import saved
from finch_devkit.testing.model.script import Model
from finch_devkit.testing.model.stand_in import standing_in
from tests.models.calling import ask
from tests.world import Died


@pytest.fixture
def model():
    with standing_in(model := Model()):
        yield model


def test_a_step_that_always_dies_is_given_up_though_each_run_saves_something_new(world, agent, model):
    @saved
    def search(query):
        return "found"

    def research():
        search(ask("Plan"))
        world.clock.sleep(20)
        next(each for each in world.processes if each.function == "worker" and each.busy).dead = True
        raise Died

    model.answers(lambda _: f"query, wording {len(model.requests)}")
    agent.task(autosave=True)(lambda task: task.step("research", research))
    assert world.ending(world.start())["error"]["code"] == "agent_crashed"
    assert len(model.requests) == 3


def test_a_step_that_gets_further_in_each_run_is_not_given_up(world, agent):
    pages = []

    @saved
    def read(page):
        pages.append(page)

    def research():
        for page in range(6):
            had = len(pages)
            read(page)
            if len(pages) > had:
                next(each for each in world.processes if each.function == "worker" and each.busy).dead = True
                raise Died
        return "read"

    agent.task(lambda task: task.step("research", research))
    assert world.ending(world.start())["status"] == "completed"
    assert pages == list(range(6))


def test_calls_that_a_cache_serves_in_a_replay_are_no_divergence(world, agent, model):
    translate = cache(ask)  # it outlives each run, as one in Redis would
    model.answers(lambda _: world.clock.sleep(30) or "ok")
    agent.task(autosave=True)(lambda _: " ".join(translate(f"line {n}") for n in range(30)))
    task_id = world.start(seconds=3600)
    assert world.ending(task_id)["status"] == "completed", world.record(task_id).cause
    assert len(model.requests) == 30
    assert world.record(task_id).fence == 2
