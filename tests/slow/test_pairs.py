"""Seeded pairs of faults: 35 for CI, and 680 more. `make pairs` runs every_pair.py, beside this file."""

import pytest

from tests.long import long_except
from tests.world import World, pairs, sweep
from tests.world.sweep import IN_PLACE, Play

# The most go to the story whose pairs take the least CPU.
SAMPLES = [
    (Play(sweep.turn, "finch_v2", True), 40),
    (Play(sweep.turn, "agenton_v0", False), 40),
    (Play(pairs.one_step, "finch_v2", True), 120),
    (Play(pairs.one_step, "agenton_v0", False), 120),
    (Play(pairs.one_question, "finch_v2", True), 60),
    (Play(pairs.one_question, "agenton_v0", False), 50),
    (Play(sweep.task, "finch_v2", True), 30),
    (Play(sweep.spending, "finch_v2", False), 40),
    (Play(pairs.one_question, "finch_v2", True, IN_PLACE), 60),
    (Play(pairs.one_question, "agenton_v0", False, IN_PLACE), 50),
    (Play(sweep.task, "finch_v2", True, IN_PLACE), 30),
    (Play(sweep.spending, "finch_v2", False, IN_PLACE), 40),
]
FEW = [
    (Play(pairs.one_step, "finch_v2", True), 20),
    (Play(pairs.one_question, "agenton_v0", False), 10),
    (Play(pairs.one_question, "finch_v2", False, IN_PLACE), 5),
]


@pytest.mark.parametrize(("play", "count"), long_except([*FEW, *SAMPLES], *FEW), ids=str)
def test_a_paid_call_survives_a_pair_of_faults(play, count, seed):
    for pair in pairs.sample(play, seed, count):
        pairs.strike(play, *pair)


def test_a_story_fails_when_its_execution_is_lost():
    with World() as world, pytest.raises(AssertionError, match="no execution"):
        world.after(lambda call: call.operation == "StartExecution", world.machine.stop_all)
        pairs.one_step(world)
