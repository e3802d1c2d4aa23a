"""Agents as their frameworks' manuals write them pay for each thing once, whenever their worker dies."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from finch_agent.durable.row import Kind
from finch_devkit.testing.model.script import Model
from tests.long import long_except
from tests.slow.matrix import plots, recipes
from tests.slow.matrix.rig import AGENTS, PATIENCE, running
from tests.slow.matrix.rows import ROWS
from tests.stack.stand_in import eventually

UNDISTURBED, IN_A_CALL, WAITING = WAYS = "undisturbed", "killed_in_a_model_call", "killed_while_it_waits"
# One row for each thing that a replay could get wrong. A kill costs a second import of the framework.
IN_CI = [
    ("agno_toolkit", IN_A_CALL),
    ("agno_datetime", WAITING),
    ("saved_report", WAITING),
    ("deepagents_pwd", WAITING),
    ("mcp_pydantic_ai_http", IN_A_CALL),
    ("mcp_openai_agents_stdio", UNDISTURBED),
    ("mcp_basket", WAITING),
]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("matrix")) as rig:
        yield rig


@pytest.mark.parametrize(("name", "way"), long_except(itertools.product(ROWS, WAYS), *IN_CI))
def test_an_unchanged_agent_pays_for_each_thing_once(rig, name, way):
    row, killed = ROWS[name], []

    def befall(now):
        if way == now:
            killed.append(rig.kill())

    plot = plots.Plot(row.script, row.manner, before_the_end=lambda: befall(IN_A_CALL))
    task = rig.order(row.file.read_text(), plot.model, row.offer)
    state = rig.next(task)
    befall(WAITING)
    while state.status == "input_required":
        task.answer(plots.ANSWER)
        state = rig.next(task, state.sequence)

    assert state.status == "completed", rig.trouble(task)
    assert plot.turns == [0, 1, 2, 3, 4] + [4] * (way == IN_A_CALL), rig.trouble(task)
    row.check(plot, rig.shop, rig.questions(task), state.text)
    assert killed == [1] * (way != UNDISTURBED)


@pytest.mark.parametrize("name", long_except(ROWS, "mcp_openai_agents_stdio"))
def test_an_unchanged_agent_is_tried_on_its_order_and_buys_nothing(rig, name, tmp_path):
    row = ROWS[name]
    task = rig.order(row.file.read_text(), plots.Plot(row.script, row.manner).model, row.offer)
    asked = rig.next(task)
    task.answer(plots.ANSWER)
    text, heard = rig.next(task, asked.sequence).text, len(rig.shop.heard)
    rig.server.model = (plot := plots.Plot(row.script, row.manner)).model
    rig.stack.ready.write(ready := tmp_path / "ready.json")
    flags = ["--since", "1h", "--limit", "1", "--ready-file", ready, "--agent", rig.stack.agent_dir, "--json"]
    flags += ["--allow", "sh"] * (name == "deepagents_pwd")
    done = subprocess.run(
        [Path(sys.executable).with_name("finch-agent"), "trial", "--budget", "5", *flags],
        cwd=tmp_path,
        env=os.environ | rig.variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    after = json.loads(done.stdout)["orders"][0]["after"]
    assert (after["status"], after["text"], plot.turns) == ("completed", text, [0, 1, 2, 3, 4]), after
    assert [each.path for each in rig.shop.heard[heard:]] == []


@pytest.mark.long
def test_a_code_agent_gets_an_answer_that_comes_after_its_own_time_limit(rig):
    """smolagents gives up on a piece of code after 30 seconds, and most buyers are slower."""
    row = ROWS["smolagents_code"]
    task = rig.order(row.file.read_text(), (plot := plots.Plot(row.script, row.manner)).model, row.offer)
    asked = rig.next(task)
    eventually(lambda: rig.has_paused(task), PATIENCE)
    task.answer(plots.ANSWER)
    ending = rig.next(task, asked.sequence)
    assert (ending.status, plot.turns) == ("completed", [0, 1, 2, 3, 4]), rig.trouble(task)
    row.check(plot, rig.shop, rig.questions(task), ending.text)


@pytest.mark.parametrize("recipe", long_except(recipes.TOOLS, "langchain"))
def test_a_recipe_takes_one_answer_in_place_and_the_next_after_a_kill(rig, recipe):
    tool = recipes.TOOLS[recipe]
    model = (
        Model().calls(tool, hotel="Ritz").calls(tool, hotel="Ibis").calls(tool, hotel="Savoy").says("Done.")
    )
    task = rig.order(recipes.source(recipe), model)
    state = rig.next(task)
    for answer in ("Maybe", "Yes"):
        task.answer(answer)
        state = rig.next(task, state.sequence)
    assert not rig.has_paused(task)
    assert rig.kill() == 1
    task.answer("Yes")
    assert rig.next(task, state.sequence).text == "Done.", rig.trouble(task)
    assert [json.loads(each.body)["hotel"] for each in rig.shop.heard] == ["Ibis", "Savoy"]
    assert (len(model.requests), len(rig.questions(task))) == (4, 3)


def test_telemetry_is_sent_and_leaves_no_row(rig):
    def senders():
        return {each.path.split("/")[1] for each in rig.collector.heard if each.method == "POST"}

    model = Model().says("One").says("Two").says("Three").says("Four")
    task = rig.order((AGENTS / "traced.py").read_text(), model)
    asked = rig.next(task)
    assert asked.status == "input_required", rig.trouble(task)
    eventually(lambda: senders() == {"openai", "langsmith", "agno", "otlp", "otlp-at-once"}, PATIENCE)
    assert rig.kill() == 1
    task.answer("Five")
    assert rig.next(task, asked.sequence).text == "One Two Three Four Five", rig.trouble(task)
    rows = rig.rows(task)
    assert (rows[Kind.HTTP], rows[Kind.MODEL], len(model.requests)) == (0, 4, 4)
