"""The `finch` fixture itself."""

import secrets
import subprocess
import sys

import pytest

from finch_agent import Ask, Busy, Fail
from finch_devkit.problem import Problem
from finch_devkit.testing import Finch
from finch_devkit.testing.loading import find_app, imported


def test_a_task_with_a_question_and_a_file(finch, agent):
    @agent.task
    def report(task):
        notes = task.step("read", lambda: task.files[0].read().decode())
        tone = task.ask("tone", "Formal or casual?").text
        task.progress("Writing", percent=50)
        task.attach("report.md", f"{tone}: {notes}")
        return "Attached."

    asked = finch.task("Write it up", ("notes.txt", "第三季度"))
    assert (asked.status, asked.questions) == ("input_required", {"tone": "Formal or casual?"})
    done = asked.answer("formal")
    assert (done.status, done.text, done.progress) == ("completed", "Attached.", [("Writing", 50)])
    assert done.files == {"report.md": "formal: 第三季度".encode()}


def test_work_outside_a_step_is_repeated_after_every_step(finch, agent):
    calls = []

    @agent.task
    def job(task):
        calls.append("outside")
        task.step("a", calls.append, "a")
        task.step("b", calls.append, "b")
        return "done"

    finch.task("go")
    assert calls == ["outside", "a", "outside", "b", "outside"]


def test_a_change_that_a_step_makes_to_a_variable_is_lost(finch, agent):
    @agent.task
    def job(task):
        found = ["start"]
        task.step("collect", found.append, "lost")
        task.step("change the input", task.data[0].clear)
        return [*found, *task.data]

    assert finch.task({"kept": 1}).data == ["start", {"kept": 1}]


@pytest.mark.parametrize("ends", [True, False])
def test_a_step_name_that_differs_between_runs_is_reported(finch, agent, ends):
    names = iter(["first", "second", "second"] if ends else iter(secrets.token_hex, None))
    agent.task(lambda task: task.step(next(names), lambda: "done"))
    with pytest.raises(AssertionError, match="a replay did not come back"):
        finch.task("go")


def test_a_crash_is_raised_in_the_test_but_fail_is_a_result(finch, agent):
    @agent.task
    def job(task):
        raise Fail("no", "Not today.") if task.text == "fail" else KeyError("oops")

    failed = finch.task("fail")
    assert (failed.status, failed.error.code, failed.error.message) == ("failed", "no", "Not today.")
    with pytest.raises(KeyError, match="oops"):
        finch.task("crash")


def test_until_holds_a_task_that_then_goes_on(finch, agent):
    ran = []
    agent.task(lambda task: [task.step(name, ran.append, name) for name in "abc"])
    held = finch.task("go", until="b")
    assert (held.status, ran) == ("working", ["a", "b"])
    assert (held.wait().status, ran) == ("completed", ["a", "b", "c"])
    with pytest.raises(Problem, match="no step, sleep or wait_for named 'z'"):
        finch.task("go", until="z")


def test_a_conversation_keeps_its_history_and_a_question_keeps_its_invocation(finch, agent):
    turns = []

    @agent.conversation
    def chat(turn):
        turns.append(turn)
        return Ask("period", "Which quarter?") if len(turns) == 1 else f"reply {len(turns)}"

    assert finch.conversation("Report").answer("Q3").answer("Thanks").text == "reply 3"
    said = ["Report", "Which quarter?", "Q3", "reply 2", "Thanks"]
    assert [message["content"] for message in turns[2].messages] == said
    assert [message["role"] for message in turns[1].messages] == ["user", "assistant", "user"]
    assert turns[0].invocation_id == turns[1].invocation_id != turns[2].invocation_id
    assert len({turn.conversation_id for turn in turns}) == 1


def test_a_busy_turn_is_busy(finch, agent):
    @agent.conversation
    def chat(turn):
        raise Busy

    assert finch.conversation("hi").status == "busy"


def test_health_names_each_check_that_raises(finch, agent):
    agent.health("fine")(lambda: None)
    assert finch.health() == {}

    @agent.health("model")
    async def model():
        raise ConnectionError("down")

    assert {name: str(error) for name, error in finch.health().items()} == {"model": "down"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda finch: finch.task(), "1 to 100 parts"),
        (lambda finch: finch.task(b"bytes"), "not bytes"),
        (lambda finch: finch.task("x", ofer="1"), "Unknown option: 'ofer'. Use offer"),
        (lambda finch: finch.task("x", outputs={"types": []}), "allowed_media_types"),
        (lambda finch: finch.task("x").answer("y"), "cannot be answered.*completed"),
        (lambda finch: finch.task("x").cancel(), "cannot be canceled"),
        (lambda finch: finch.conversation("x").cancel(), "Only a task"),
    ],
)
def test_a_mistake_in_a_test_is_named(finch, agent, mistake, message):
    agent.task(lambda task: "done")
    agent.conversation(lambda turn: "done")
    with pytest.raises(Problem, match=message):
        mistake(finch)


def test_each_test_gets_a_fresh_app_with_its_own_modules(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name / "tests").mkdir(parents=True)
        (tmp_path / name / "words.py").write_text(f"SAID = [{name!r}]")
        (tmp_path / name / "app.py").write_text(
            "from finch_agent import Agent\nfrom words import SAID\nagent = Agent()\n"
            "agent.conversation(lambda turn: SAID.append(turn.text) or SAID)"
        )
    for name in ("one", "one", "two"):
        with imported(find_app(tmp_path / name / "tests" / "test_it.py", tmp_path)) as app:
            assert Finch(lambda: app).conversation("hi").data == [name, "hi"]
    with pytest.raises(Problem, match=r"no app\.py"):
        find_app(tmp_path / "test_it.py", tmp_path)


def test_the_plugin_imports_nothing_until_it_is_used():
    code = "import sys, finch_devkit.pytest_plugin; print(*sorted(m for m in sys.modules if 'finch' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("finch")] == [
        "finch_devkit",
        "finch_devkit.pytest_plugin",
    ]
