"""The same agents as their authors would test them: paused at the question, and replayed after each call."""

import shutil
from contextlib import ExitStack

import pytest

from finch_devkit.testing.loading import imported
from tests.long import long_except
from tests.slow.matrix import plots
from tests.slow.matrix.rig import AGENTS, remote_shop
from tests.slow.matrix.rows import ROWS


@pytest.mark.parametrize(
    "name", long_except(ROWS, "plain_tools", "smolagents_code", "mcp_basket", "mcp_basket_wrapped")
)
def test_an_unchanged_agent_pays_for_each_thing_once(finch, shop, monkeypatch, tmp_path, name):
    row, folder = ROWS[name], shutil.copytree(AGENTS, tmp_path / "agent")
    plot, questions = plots.Plot(row.script, row.manner, model=finch.model), []
    with ExitStack() as stack:
        monkeypatch.setenv("MCP_URL", stack.enter_context(remote_shop({})) if "mcp" in name else "")
        finch.app = stack.enter_context(imported(shutil.copy(row.file, folder / "app.py")))
        result = finch.task("Buy a kettle", offer=row.offer)
        while result.questions:
            questions += result.questions.values()
            result = result.answer(plots.ANSWER)
    assert plot.turns == [0, 1, 2, 3, 4], (result, getattr(result.error, "__notes__", ""))
    row.check(plot, shop, questions, result.text)
