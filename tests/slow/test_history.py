"""Step Functions fails an execution at 25,000 history events. Long and busy tasks stay far below that."""

import pytest

from finch_agent import Agent
from tests.long import long_except
from tests.world import World

DAY = 24 * 3600


def longest_history(world):
    return max(sum(branch.history for branch in each) for each in world.machine.executions.values())


@pytest.mark.parametrize("receiver", long_except([204, 503], 503))
def test_a_question_that_stays_open_for_a_day(receiver):
    with World(Agent()) as world:
        world.agent.task(lambda task: task.ask("tone", "Which tone?").text)
        world.finch.callback_status = lambda event: receiver
        task_id = world.start(seconds=DAY)
        world.run(DAY - 1)
        world.finch.callback_status = lambda event: 204
        assert world.answer(task_id, "formal").status == 202
        assert world.ending(task_id)["status"] == "completed"
        assert longest_history(world) < 10_000


@pytest.mark.long  # tests/tasks/test_executions.py moves a task on too
def test_a_check_every_second_moves_on_to_new_executions():
    with World(Agent()) as world:
        ready_at = world.clock.now() + 1600
        world.agent.task(
            lambda task: (
                task.wait_for("ready", lambda: world.clock.now() > ready_at or None, every=1) and "done"
            )
        )
        assert world.ending(world.start())["status"] == "completed"
        assert longest_history(world) < 10_000
