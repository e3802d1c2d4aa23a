"""Real frameworks and SDKs on the local stack, against a scripted model on loopback."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from finch_devkit.testing.model.script import Model
from tests.long import long_except
from tests.models.server import serving
from tests.stack.stand_in import eventually
from tests.tools import ROOT, installed

AGENT = Path(__file__).with_name("frameworks") / "agent"
FRAMEWORKS = sorted(each.stem.removeprefix("by_") for each in AGENT.glob("by_*.py"))
ANSWER, SECONDS = "The one in Norway", 120


def packages():
    return str(installed("frameworks/genai_prices").parent)


def stage_of(request):
    """By the latest result in it. Anthropic's runner keeps the earlier ones at the server."""
    results = "", "Sunny in ", ANSWER, "Booked "
    return max(stage for stage, words in enumerate(results) if words in request)


class TravelModel:
    """Answers by how far the conversation has come. `faults` says what befalls the tries at each stage."""

    def __init__(self, faults):
        self.faults, self.tries = faults, Counter()

    def __call__(self, request):
        heard, model = json.dumps(request.body), Model()
        stage = stage_of(heard)
        self.tries[stage] += 1
        if faults := self.faults.get(stage):
            faults.pop(0)(model)
        if stage == 0:
            model.calls("weather", city="Oslo").also("weather", city="Rome")
            if '"fare"' in heard:  # an async tool, where the framework has those beside the others
                model.also("fare", city="Oslo")
        elif stage == 1:
            model.calls("ask_buyer", question="Oslo or Rome?")
        elif stage == 2:
            model.calls("book", city="Oslo")
        model.requests = [{}] * self.tries.total()  # so that every reply has new IDs, as a real one does
        return model.says("Your trip is booked.")(request)


class Shop:
    def __init__(self, stack, finch, server, log):
        self.stack, self.finch, self.server, self._log = stack, finch, server, log

    def order(self, framework, model, *data, **parameters):
        """The task, and the question that it has stopped at."""
        self._log.write_text("")
        self.server.model, self._seen = model, 0
        task = self.finch.task("Plan a weekend away", *data, offer_id=framework, parameters=parameters)
        return task, self.question(task)

    def question(self, task):
        state = task.wait("input_required", "completed", "failed", after=self._seen, timeout=SECONDS)
        assert state.status == "input_required", self.trouble()
        self._seen = state.sequence
        return "".join(state.questions.values())

    def wait_for_clean_up(self, task):
        for _ in task._ticks(SECONDS, 0.1):
            if any(line["outcome"] == "ended" for line in self.lines(task, "the run ended")):
                return

    def let_time_pass(self, task):
        """Until an impatient framework has given up on its tool, and the run has ended for that."""
        self._log.with_name("later").touch()
        eventually(lambda: self.lines(task, "the run ended"), SECONDS)

    def tools(self):
        return Counter(self._log.read_text().splitlines())

    def lines(self, task, message):
        lines = (record.json for record in self.stack.logs if record.json)
        return [line for line in lines if line.get("task_id") == task.id and line["message"] == message]

    def trouble(self):
        lines = [record for record in self.stack.logs if (record.json or {}).get("level") != "INFO"]
        return "\n".join(record.text for record in lines[-12:])


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    log = tmp_path_factory.mktemp("frameworks") / "tools.log"
    with serving() as server:
        variables = server.variables | {"PYTHONPATH": packages(), "TOOL_LOG": str(log)}
        with LocalStack(AGENT, environment=variables, root=ROOT) as stack, Finch(stack.ready) as finch:
            yield Shop(stack, finch, server, log)


def pays_twice_only_for_interrupted_calls(shop, framework):
    faults = {
        0: [lambda model: model.fails(429)],
        1: [lambda model: model.fails(500)],
        2: [Model.breaks_off, lambda _: killed.append(shop.stack.kill("worker"))],
    }
    killed, (task, question) = [], shop.order(framework, TravelModel(faults))
    task.answer(ANSWER)
    ending = task.wait("completed", "failed", timeout=SECONDS)
    assert (question, ending.text) == ("Oslo or Rome?", "Your trip is booked."), shop.trouble()
    assert (killed, shop.server.model.tries) == ([1], {0: 2, 1: 2, 2: 3, 3: 1})
    fare = {} if framework == "anthropic" else {"fare Oslo": 1}
    assert shop.tools() == {"weather Oslo": 1, "weather Rome": 1, "book Oslo": 1, **fare}
    called = shop.lines(task, "a model was called")
    # The try that broke off and the one that was killed both count, by an estimate of their tokens.
    assert [line["tries"] for line in called] == [2, 2, 3, 1]
    first, second, with_the_broken_try, last = (line["input_tokens"] for line in called)
    assert first == second == last == 100 < with_the_broken_try
    assert all(line["usd"] > 0 for line in called)


def starts_nothing_after_a_cancel(shop, framework):
    task, _ = shop.order(framework, TravelModel({2: [lambda _: task.cancel()]}))
    task.answer(ANSWER)
    shop.wait_for_clean_up(task)
    assert shop.server.model.tries == {0: 1, 1: 1, 2: 1}
    assert (shop.tools()["book Oslo"], shop.tools()["clean-up"]) == (0, 1)
    assert not shop.lines(task, "the agent's clean-up failed")


# through_sdks.py runs every framework too, in the fixture. These two call through httpx and botocore.
@pytest.mark.parametrize("framework", long_except(FRAMEWORKS, "openai_agents", "strands"))
def test_an_order_outlasts_faults_and_stops_at_a_cancel(shop, framework):
    """One test for both, so that the second finds the framework already imported."""
    pays_twice_only_for_interrupted_calls(shop, framework)
    starts_nothing_after_a_cancel(shop, framework)


@pytest.mark.parametrize("framework", long_except(["openai_agents", "pydantic_ai"], "openai_agents"))
def test_an_order_completes_though_its_framework_times_a_question_out(shop, framework):
    model = Model().calls("ask_buyer", question="Oslo or Rome?").says("Oslo it is.")
    task, question = shop.order(framework, model, impatient=True)
    shop.let_time_pass(task)
    task.answer(ANSWER)
    ending = task.wait("completed", "failed", timeout=SECONDS)
    assert (question, ending.text) == ("Oslo or Rome?", "Oslo it is."), shop.trouble()
    assert [ANSWER in json.dumps(request) for request in model.requests] == [False, True]
    assert shop.lines(task, "the run ended")[0]["outcome"] == "asked"


def test_each_api_through_its_own_sdk_and_saved_tools_in_frameworks():
    """One process for all, since importing the frameworks takes most of the time."""
    files = [
        AGENT.with_name(name)
        for name in ("through_sdks.py", "each_count.py", "each_price.py", "each_sdk.py", "saved_tools.py")
    ]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *files]
    variables = os.environ | {"PYTHONPATH": packages()}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
