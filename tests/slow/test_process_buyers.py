"""Nothing of one buyer's order reaches the next, on a stack that has one process for each function."""

import pytest

from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from tests.process.rig import PATIENCE
from tests.tools import ROOT

PLACES = ("variable", "environment", "generator", "queue", "temporary file", "HOME")
ORDERS = {
    "turn": lambda finch, words: finch.conversation().say(words).data[0],
    "task": lambda finch, words: finch.task(words).wait("completed", timeout=PATIENCE).data[0],
    "direct": lambda finch, words: finch.direct.call({"words": words}),
}


@pytest.fixture(scope="module")
def imports(tmp_path_factory):
    return tmp_path_factory.mktemp("buyers") / "imports"


@pytest.fixture(scope="module")
def finch(imports):
    agent, variables = ROOT / "tests/process/buyers", {"IMPORTS": str(imports)}
    with (
        LocalStack(
            agent, parameters={"WaitSeconds": 0}, environment=variables, concurrency=1, root=ROOT
        ) as stack,
        Finch(stack.ready) as it,
    ):
        yield it


def only(words):
    return {place: [words] for place in PLACES} | {"the import's file": ["plain", words]}


@pytest.mark.parametrize("mode", ORDERS)
def test_each_order_finds_only_its_own_words_and_the_agent_is_imported_once(finch, imports, mode):
    assert ORDERS[mode](finch, "Ada") == only("Ada")
    before = imports.read_text()
    assert [ORDERS[mode](finch, name) for name in ("Bo", "Cy")] == [only("Bo"), only("Cy")]
    assert imports.read_text() == before


def test_a_task_that_paused_leaves_nothing_either(finch):
    finch.task("Ada", parameters={"pause": True}).wait("input_required", timeout=PATIENCE)
    assert ORDERS["task"](finch, "Bo") == only("Bo")
