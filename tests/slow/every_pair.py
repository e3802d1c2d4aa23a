"""Every pair of faults in one short task. It is too long for CI, so only `make pairs` collects this file."""

import pytest

from tests.world import pairs, sweep

PLAY = sweep.Play(pairs.one_step, eager=True)
EVERY = [(first, second) for first in pairs.following(PLAY) for second in pairs.following(PLAY, first)]


@pytest.mark.parametrize(("first", "second"), EVERY, ids=lambda blow: f"{blow.fault.name} at {blow.index}")
def test_a_short_task_survives_a_pair_of_faults(first, second):
    pairs.strike(PLAY, first, second)
