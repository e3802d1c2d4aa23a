"""Two faults in one of the sweep's stories, so that the second can strike while the first is being mended.

The first fault changes the calls that follow it. So the second is placed among the calls of the run that has
had the first, and not among those of a clean run.
"""

import os
import random
from functools import cache
from typing import NamedTuple

from finch_agent import Agent
from finch_agent.storage.aws import Unavailable
from tests.world import Died, Fault, World, sweep
from tests.world.finch import TERMINAL, text

NEAR = 8  # calls. Half of a sample's second faults come this soon after the first.


class Blow(NamedTuple):
    fault: Fault
    index: int


class Insistent(World):
    """The stories allow for one failed request. Here a request is sent until both faults are past."""

    def request(self, *arguments, **options):
        options["key"] = options.get("key") or os.urandom(8).hex()
        for _ in range(3):
            if (reply := super().request(*arguments, **options)).status not in (502, 503):
                break
        return reply


def one_step(world):
    return _short_task(world, lambda _: "formal")


def one_question(world):
    return _short_task(world, lambda task: task.ask("tone", "Which tone?").text)


def _short_task(world, tone):
    story = sweep.Story(world)
    world.agent = Agent()
    world.agent.task(lambda task: f"{story.step(task, 'draft', 4)} {tone(task)}")
    task_id = world.start()

    def answer():
        assert world.answer(task_id, "formal").status == 202

    sweep.when_asked(world, task_id, answer)
    while (status := world.record(task_id).status) not in TERMINAL:
        assert world.machine.live, "the task is left with no execution"
        if status == "input_required":
            answer()
        world.run(sweep.POLL_SECONDS)
    ending = world.ending(task_id)
    assert ending["status"] == "completed", world.record(task_id).cause
    assert ending["message"]["content"] == text(f"{story.returned['draft']} formal")
    assert len(world.machine.executions) == 1
    return story


def strike(play, *blows):
    """Checks the guarantees. Returns every blow that could have come after the last of these."""
    with play.world(Insistent) as world:
        struck = [world.fail(lambda _, at=at: len(world.calls) == at + 1, fault) for fault, at in blows]
        try:
            told = play.story(world)
            assert all(struck), "the run never reached this call"
            assert not [crash for crash in world.crashes if not isinstance(crash, Died | Unavailable)]
            sweep.check_repeats(world, told)
        except AssertionError as error:
            error.add_note(f"{play}: {blows}, at {struck}, in {world.calls}")
            raise
    first = blows[-1].index + 1 if blows else 0
    return [
        Blow(fault, index)
        for index, call in enumerate(world.calls[first:], first)
        for fault in Fault
        if sweep.can_strike(fault, call)
    ]


@cache
def following(play, *blows):
    return strike(play, *blows)


def sample(play, seed, count):
    """Each first fault is in ten pairs, since it takes a run to learn which calls follow it."""
    dice, pairs = random.Random(f"{play} {seed}"), set()
    while len(pairs) < count:
        first = dice.choice(following(play))
        later = following(play, first)
        near = [blow for blow in later if blow.index <= first.index + NEAR]
        for blows in (near, later):
            wanted = min(5, len(blows), count - len(pairs))
            pairs.update((first, second) for second in dice.sample(blows, wanted))
    return sorted(pairs)
