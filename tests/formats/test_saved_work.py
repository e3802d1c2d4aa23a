"""An earlier release's order ends on today's code as it ended there, and nothing is paid for or done twice.

The expected ending is the release's own. It has each model request and each effect that was still to come,
and each result in it says whether it was made "then" or "now".
"""

import json

import pytest

from tests.formats.orders import CODE, ORDERS, agent_of, ending, folder_of, read_order
from tests.formats.thaw import thawed
from tests.world.machine import StateError

# One order for each thing that an execution can be waiting for.
WAITS = (
    "queued",
    "dead-worker",
    "sleeping",
    "budget",
    "model-rate-limited",
    "canceled-before-clean-up",
    "callbacks-unsent",
)


@pytest.mark.parametrize("name", ORDERS)
def test_an_order_ends_under_the_definition_that_it_started_with(name):
    order = read_order(name)
    with agent_of(folder_of(name)) as (agent, effects), thawed(order, agent) as world:
        world.settings = world.settings._replace(code=CODE)
        assert ending(world, effects, order) == order["ending"]
        assert list(world.machine.executions) == order["executions"]
        assert not world.crashes


@pytest.mark.parametrize("name", [name for name in ORDERS if name.partition("/")[2] in WAITS])
def test_a_task_whose_own_code_is_gone_ends_on_todays_code_and_definition(name):
    order = read_order(name)
    with agent_of(folder_of(name)) as (agent, effects), thawed(order, agent) as world:
        deploy_without_aliases(world)
        generation = len(order["executions"]) + 1
        start = json.dumps({"task_id": order["task_id"], "generation": generation})
        world.machine.stop_all()
        world.machine.StartExecution(world.settings.state_machine, f"{order['task_id']}-{generation}", start)
        assert ending(world, effects, order) == order["ending"]
        assert not world.crashes


@pytest.mark.parametrize(("name", "aliases"), [("690d5f3/answered", [CODE]), ("690d5f3/queued", [])])
def test_a_task_that_has_begun_is_sent_to_its_own_code_first(name, aliases):
    order = read_order(name)
    with agent_of(folder_of(name)) as (agent, effects), thawed(order, agent) as world:
        called = deploy_without_aliases(world)
        assert ending(world, effects, order) == order["ending"]
        assert called == aliases


def test_an_answer_wakes_both_branches_of_a_waiting_execution_at_once():
    """A token that cannot be read would only delay the order, until its state timed out."""
    order = read_order(name := "690d5f3/once-done")
    with agent_of(folder_of(name)) as (agent, _), thawed(order, agent) as world:
        world.settings = world.settings._replace(code=CODE)
        assert world.answer(order["task_id"], "the Ritz").status == 202
        world.run(1)
        assert world.finch.statuses()[-1] == "completed"


def test_a_file_that_had_its_slot_keeps_the_name_that_it_was_given(monkeypatch):
    monkeypatch.setattr("finch_agent.adapters.filenames.transliterated", lambda name: "renamed")
    order = read_order(name := "690d5f3/file-pinned")
    with agent_of(folder_of(name)) as (agent, effects), thawed(order, agent) as world:
        world.settings = world.settings._replace(code=CODE)
        assert ending(world, effects, order) == order["ending"]
        assert [each["filename"] for each in world.ending(order["task_id"])["artifacts"]] == ["plan.md"]


def deploy_without_aliases(world):
    """Returns the aliases that the state machine goes on to call, none of which Lambda has."""
    called, invoke = [], world.machine.invoke

    def newest_only(function, event):
        if alias := function.partition(":")[2]:
            called.append(alias)
            raise StateError("Lambda.ResourceNotFoundException")
        return invoke(function, event)

    world.settings, world.machine.invoke = world.settings._replace(code="code-8-13"), newest_only
    return called
