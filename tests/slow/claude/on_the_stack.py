"""Run by test_claude.py, in an environment that it builds."""

import json
import os
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from finch_devkit.cli import main
from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from finch_devkit.testing.loading import imported
from tests.models import server as models
from tests.saving import shop as shops
from tests.slow.claude.plot import DONE, QUESTION, Plot, purchase
from tests.stack.stand_in import eventually
from tests.tools import ROOT

AGENT = Path(__file__).with_name("agent")
ONCE_EACH = dict.fromkeys(range(5), 1)
BOUGHT = ["POST /reserve", "POST /pay"]
SECONDS = 120


@contextmanager
def running(folder, **parameters):
    with models.serving() as server, shops.serving() as shop:
        variables = server.variables | {"SHOP_URL": shop.url, "RUNS": str(folder / "runs")}
        variables["PYTHONPATH"] = os.environ["PYTHONPATH"]
        local = LocalStack(AGENT, parameters=parameters, environment=variables, root=ROOT)
        with local as stack, Finch(stack.ready) as finch:
            yield Rig(stack, finch, server, shop, variables)


class Rig:
    def __init__(self, stack, finch, server, shop, variables):
        self.stack, self.finch, self.server, self.shop, self.variables = stack, finch, server, shop, variables

    def order(self, plot, text="Buy a kettle"):
        self.server.model = plot
        self.shop.heard.clear()
        return self.finch.task(text)

    def asked(self, task):
        state = task.wait("input_required", "completed", "failed", timeout=SECONDS)
        assert list(state.questions.values()) == [QUESTION], self.trouble(task)

    def ending(self, task):
        return task.wait("completed", "failed", timeout=SECONDS)

    def lines(self, task, message=None):
        lines = (record.json for record in self.stack.logs if record.json)
        return [
            each for each in lines if each.get("task_id") == task.id and message in (None, each["message"])
        ]

    def trouble(self, task):
        return "\n".join(str(line) for line in self.lines(task) if line["level"] != "INFO")

    def buys_once(self, task, tries=ONCE_EACH):
        assert self.shop.calls == BOUGHT[:1]
        task.answer("Blue")
        assert self.ending(task).text == DONE, self.trouble(task)
        assert (self.server.model.tries, self.shop.calls) == (tries, BOUGHT), self.trouble(task)
        assert "Blue" in self.server.model.requests[-1]
        eventually(lambda: any(each.status == "completed" for each in task.callbacks))
        assert len({each.sequence for each in task.callbacks if each.questions}) == 1

    def command(self, *words):
        self.stack.ready.write(file := self.stack.folder / "ready.json")
        result = CliRunner().invoke(
            main, [*map(str, words), "--ready-file", str(file)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running(tmp_path_factory.mktemp("claude")) as rig:
        yield rig


def test_undisturbed_and_in_the_report_and_an_export(rig, finch, tmp_path, monkeypatch):
    """The first here, so that the report has no other order."""
    rig.asked(task := rig.order(Plot(purchase())))
    rig.buys_once(task)
    assert len(rig.lines(task, "a model was called")) == 5
    usage = json.loads(rig.command("report", "--json"))["total"]["usage"]
    assert (usage["model_calls"], usage["usd"]) == (5, pytest.approx(0.60))
    rig.command("tasks", "export", task.id, "--to", tmp_path / "export")
    for name, value in rig.variables.items():
        monkeypatch.setenv(name, value)
    with imported(AGENT / "app.py") as app:
        finch.agent = app.agent
        assert finch.replay(tmp_path / "export").text == DONE
    assert (rig.server.model.tries, rig.shop.calls) == (ONCE_EACH, BOUGHT)


def test_killed_in_a_model_call(rig):
    rig.asked(task := rig.order(Plot(purchase(), {3: lambda: rig.stack.kill("worker")})))
    rig.buys_once(task, ONCE_EACH | {3: 2})


def test_killed_while_it_waits(rig):
    rig.asked(task := rig.order(Plot(purchase())))
    assert rig.stack.kill("worker") == 1
    rig.buys_once(task)


def test_its_budget_stops_it(rig):
    task = rig.order(plot := Plot([("Bash", {"command": "true"})] * 30))
    assert rig.ending(task).error["code"] == "over_budget", rig.trouble(task)
    assert plot.tries.total() == 17  # at $0.12, the first past $2


def test_a_cancel_in_a_model_call_stops_it_and_the_handler_cleans_up(rig):
    released = threading.Event()
    task = rig.order(plot := Plot(purchase(), {1: lambda: (task.cancel(), released.wait(SECONDS))}))
    eventually(lambda: "POST /release" in rig.shop.calls and rig.lines(task, "the run ended"), SECONDS)
    released.set()
    assert (plot.tries, rig.shop.calls[:2]) == ({0: 1, 1: 1}, ["POST /reserve", "POST /release"])


def test_a_cancel_while_it_waits_stops_it_and_the_handler_cleans_up(rig):
    rig.asked(task := rig.order(plot := Plot(purchase())))
    task.cancel()
    eventually(lambda: "POST /release" in rig.shop.calls and rig.lines(task, "the run ended"), SECONDS)
    assert (plot.tries.total(), rig.shop.calls[:2]) == (3, ["POST /reserve", "POST /release"])


def test_with_an_outside_server_an_undisturbed_order_completes(rig):
    rig.asked(task := rig.order(Plot(purchase("outside")), "Buy outside"))
    rig.buys_once(task)


def test_with_an_outside_server_a_replay_is_in_doubt(rig):
    rig.asked(task := rig.order(plot := Plot(purchase("outside")), "Buy outside"))
    rig.stack.kill("worker")
    task.answer("Blue")
    assert rig.ending(task).error["code"] == "step_in_doubt"
    assert (plot.tries.total(), rig.shop.calls) == (3, BOUGHT[:1])
    eventually(lambda: "create_sdk_mcp_server" in rig.trouble(task))


@pytest.mark.long
def test_paused_at_its_question(tmp_path):
    with running(tmp_path, WaitSeconds=0) as rig:
        rig.asked(task := rig.order(Plot(purchase())))
        rig.buys_once(task)

        rig.asked(task := rig.order(plot := Plot(purchase("outside")), "Buy outside"))
        assert rig.shop.calls == BOUGHT[:1]
        task.answer("Blue")
        assert rig.ending(task).error["code"] == "step_in_doubt"
        assert (plot.tries.total(), rig.shop.calls) == (3, BOUGHT[:1])
