"""Seeded pairs of faults: 30 for CI, and 500 more. `make pairs` runs every_pair.py, beside this file."""

import pytest

from tests.long import long_except
from tests.world import World, pairs, sweep

# The most go to the story whose pairs take the least CPU.
SAMPLES = [
    (sweep.turn, "finch_v2", True, 40),
    (sweep.turn, "agenton_v0", False, 40),
    (pairs.one_step, "finch_v2", True, 120),
    (pairs.one_step, "agenton_v0", False, 120),
    (pairs.one_question, "finch_v2", True, 60),
    (pairs.one_question, "agenton_v0", False, 50),
    (sweep.task, "finch_v2", True, 30),
    (sweep.spending, "finch_v2", False, 40),
]
FEW = [(pairs.one_step, "finch_v2", True, 20), (pairs.one_question, "agenton_v0", False, 10)]


@pytest.mark.parametrize(("story", "wire", "eager", "count"), long_except([*FEW, *SAMPLES], *FEW))
def test_a_paid_call_survives_a_pair_of_faults(story, wire, eager, count, seed):
    for pair in pairs.sample(story, wire, eager, seed, count):
        pairs.play(story, wire, eager, *pair)


def test_a_story_fails_when_its_execution_is_lost():
    with World() as world, pytest.raises(AssertionError, match="no execution"):
        world.after(lambda call: call.operation == "StartExecution", world.machine.stop_all)
        pairs.one_step(world)
