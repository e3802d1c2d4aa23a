"""What one order had to import is ready for the next. Nothing else flows back."""

import pytest

from tests.process.function import function

APP = """
import importlib, sys

def use(module, setting=None):
    was_ready = module in sys.modules
    if setting:
        os.environ["SETTING"] = setting
    (library := importlib.import_module(module)).seen.append("mine")
    return [was_ready, library.seen]
"""
LIBRARIES = {
    "plain": "seen = []",
    "configured": "import os; seen = [os.environ.get('SETTING')]",
    "threaded": "import threading; seen = []; threading.Timer(600, bool).start()",
    "picky": "import os; seen = []; assert not os.path.samefile('.', os.environ['TMPDIR'])",
}


@pytest.fixture
def agent(tmp_path):
    for name in ("packages", "agent"):
        (tmp_path / name).mkdir()
    for name, source in LIBRARIES.items():
        (tmp_path / f"packages/{name}.py").write_text(source)
    (tmp_path / "agent/own.py").write_text("seen = []")
    with function(tmp_path, APP, PYTHONPATH=str(tmp_path / "packages")) as running:
        yield running


def test_a_library_is_imported_for_later_orders_with_none_of_the_first_orders_data(agent):
    assert [agent.call("use", module="plain") for _ in "ABC"] == [[n > 0, ["mine"]] for n in range(3)]
    assert agent.imports == 1


def test_the_agents_own_module_is_left_to_each_order(agent):
    assert [agent.call("use", module="own") for _ in "AB"] == [[False, ["mine"]]] * 2


def test_a_library_that_the_handler_sets_up_first_is_left_to_each_order(agent):
    used = [agent.call("use", module="configured", setting=each) for each in "AB"]
    assert used == [[False, ["A", "mine"]], [False, ["B", "mine"]]]


@pytest.mark.parametrize("module", ["threaded", "picky"])
def test_a_library_that_spoils_the_imported_process_is_tried_once(agent, module):
    assert [agent.call("use", module=module) for _ in "ABCD"] == [[False, ["mine"]]] * 4
    assert agent.imports == 2
    (warning,) = agent.warnings
    assert module in warning
