"""`finch-agent check` as a user runs it, on the real functions."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from finch_devkit.project.paths import bundled_root
from finch_devkit.stack import LocalStack
from tests.check.running import Outcome
from tests.long import long_except
from tests.tools import ROOT

FOUR_MODES = """
import os
from finch_agent import Agent, Ask

agent = Agent()
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}

@agent.conversation
def chat(turn):
    if len(turn.messages) == 1 and turn.text == "Hello" and not turn.contract_test:
        return Ask("name", "Who is there?")
    turn.attach("card.txt", os.environ["GREETING"])
    return f"{len(turn.messages)} messages so far."

@agent.task
def write(task):
    task.progress("Asking", percent=10)
    task.attach("tone.md", task.ask("tone", "Which tone?", test_answer="dry").text)
    return "It is attached."

@agent.generation(offer="6cd6a0bd-f677-4723-bf6a-c2c75ea35629")
def draw(task):
    for n in range(task.quantity):
        task.attach(f"{n}.png", b"picture")

@agent.direct(input_schema=COUNT, output_schema=COUNT, example={"n": 1})
def double(data):
    return {"n": data["n"] * 2}
"""
CHAT_ONLY = """
from finch_agent import Agent

agent = Agent()

@agent.conversation
def chat(turn):
    return f"{len(turn.text) // DIVISOR} letters."
"""
WIRES = ["finch_v2", "agenton_v0"]


def agent(folder, source):
    (folder / "app.py").write_text(source)
    return folder


def check(*arguments):
    command = [Path(sys.executable).with_name("finch-agent"), "check", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def not_passed(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return {
        each["id"]: each["status"]
        for each in json.loads(result.stdout)["checks"]
        if each["status"] != "passed"
    }


@pytest.mark.parametrize("wire", long_except(WIRES, "agenton_v0"))
def test_an_agent_with_four_modes_passes_every_check(tmp_path, wire):
    (tmp_path / ".env").write_text("GREETING=hello\n")
    result = check("--agent", agent(tmp_path, FOUR_MODES), "--wire", wire, "--prompt", "Hello", "--json")
    assert not_passed(result) == {}
    offers = {each["id"]: each["offer"] for each in json.loads(result.stdout)["checks"]}
    assert offers["generation.result"] == "6cd6a0bd-f677-4723-bf6a-c2c75ea35629"


@pytest.mark.long  # test_examples.py checks it too
@pytest.mark.parametrize("wire", WIRES)
def test_the_example_with_four_modes_passes(wire):
    example = bundled_root() / "examples" / "four-modes"
    assert not_passed(check("--agent", example, "--wire", wire, "--json")) == {
        "conversation.uploads": "skipped",
        "conversation.answer": "skipped",
    }


@pytest.mark.parametrize("wire", long_except(WIRES, "finch_v2"))
def test_the_first_releases_sample_passes(wire):
    assert not_passed(check("--agent", ROOT / "tests/released/4411560", "--wire", wire, "--json")) == {
        "conversation.uploads": "skipped",
        "conversation.unflagged": "warning",  # it answers any short first message with a question
    }


def test_one_listing_drives_the_check_of_three_offers():
    result = check("--agent", bundled_root() / "examples" / "three-offers", "--json")
    assert set(not_passed(result).values()) == {"skipped"}
    passed = {each["id"]: each for each in json.loads(result.stdout)["checks"] if each["status"] == "passed"}
    offers = [passed[id]["offer"] for id in ("conversation.unflagged", "task.form", "generation.uploads")]
    assert offers == ["Talk it over", "Meeting pack", "Name cards"]
    assert "agenda.md (text/markdown), timetable.csv (text/csv)" in passed["task.uploads"]["message"]


def test_a_crash_fails_with_the_agents_own_traceback(tmp_path):
    result = check("--agent", agent(tmp_path, CHAT_ONLY))
    assert result.returncode == 1
    assert "FAIL conversation.result" in result.stdout
    assert "NameError: name 'DIVISOR' is not defined" in result.stdout
    assert 'app.py", line 8, in chat' in result.stdout and "finch_agent/" not in result.stdout
    assert "The agent has no @agent.task handler." in result.stdout


def test_a_syntax_error_gets_a_short_message(tmp_path):
    result = check("--agent", agent(tmp_path, "def broken(:\n"))
    assert result.returncode == 1
    assert "SyntaxError" in result.stderr and "finch_devkit" not in result.stderr


def test_through_a_ready_file_the_runtime_tells_what_it_does_not_offer(tmp_path):
    with LocalStack(agent(tmp_path, CHAT_ONLY + "DIVISOR = 1\n")) as stack:
        stack.ready.write(tmp_path / "ready.json")
        outcome = Outcome("--ready-file", tmp_path / "ready.json")
        assert [record.text for record in stack.logs if (record.json or {}).get("level") == "ERROR"] == []
    assert (outcome.code, outcome.ids("warning")) == (0, [])
    assert {"task.result", "generation.result", "direct.health"} <= set(outcome.ids("skipped"))
    assert outcome["provider.serves"]["message"] == "It serves: conversation."
