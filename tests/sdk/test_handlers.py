"""Which handler runs, what it is given and what it may return."""

import asyncio
import subprocess
import sys
import time

import pytest

import finch_agent
from finch_agent import Ask, Busy, Fail
from finch_agent.errors import Misuse

MIB = 2**20


@pytest.fixture(params=["conversation", "task"])
def serve(request, finch, agent):
    """Registers a handler and calls it, once as a turn and once as a task."""

    def serve(handler, *parts, **terms):
        getattr(agent, request.param)(handler)
        return getattr(finch, request.param)(*(parts or ["go"]), **terms)

    return serve


def test_the_public_names():
    assert dir(finch_agent) == [
        "Agent",
        "Ask",
        "Busy",
        "Canceled",
        "Fail",
        "Task",
        "Turn",
        "ask_buyer",
        "current_task",
        "saved",
    ]
    assert all(getattr(finch_agent, name).__name__ == name for name in dir(finch_agent))


def test_a_plain_agent_imports_nothing_slow():
    code = (
        "import sys, finch_agent.sdk.execute; from finch_agent import *; schema = {'type': 'object'};"
        "Agent().direct(input_schema=schema, output_schema=schema)(lambda data: data); print(*sys.modules)"
    )
    home = {"PYTHONPATH": finch_agent.__path__[0] + "/.."}
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], text=True, env=home).split()
    assert not {"asyncio", "jsonschema", "pydantic", "mimetypes", "ctypes"} & set(loaded)


def test_a_handler_is_given_the_buyers_input(serve, tmp_path):
    (tmp_path / "cv.pdf").write_bytes(b"%PDF")

    def look(call):
        file = call.files[0]
        saved = file.save(call.tmp / "deep" / "copy.pdf")
        assert (call.text, call.data) == ("one\ntwo", [{"role": "analyst"}, [1]])
        assert (file.media_type, file.size, file.read()) == ("application/pdf", 4, b"%PDF")
        assert [(each.name, each.read_bytes()) for each in saved.parent.iterdir()] == [("copy.pdf", b"%PDF")]
        assert (call.parameters, call.quantity, call.offer_id) == ({"k": 1}, 3, "o")
        assert call.deadline.timestamp() == pytest.approx(time.time() + 500, abs=100)
        assert call.invocation_id and not call.contract_test
        return "seen"

    parts = "one", {"role": "analyst"}, tmp_path / "cv.pdf", "two", [1]
    assert serve(look, *parts, parameters={"k": 1}, quantity=3, offer="o", seconds=500).text == "seen"


def test_tmp_is_empty_in_each_run_and_wiped_after_it(finch, agent):
    folders = []

    @agent.task
    def job(task):
        assert not list(task.tmp.iterdir())
        (task.tmp / "scratch").touch()
        folders.append(task.tmp)
        task.sleep("nap", 1)
        raise Fail("done")

    finch.task("go")
    assert [folder.exists() for folder in folders] == [False, False]


@pytest.mark.parametrize("value", [{"名": [1, None]}, [], {}])
def test_a_dict_or_a_list_is_a_json_part(serve, value):
    assert serve(lambda call: value).data == value


@pytest.mark.parametrize("value", [None, "", " \n"])
def test_no_message_and_no_file_is_a_failure(serve, value):
    assert serve(lambda call: value).error.code == "output_rejected"


@pytest.mark.parametrize(
    ("value", "mend"),
    [(b"raw", "Attach files"), (7, "a str, a dict or a list"), ([{1}], "JSON"), ([float("nan")], "JSON")],
)
def test_another_result_says_how_to_mend_it(serve, value, mend):
    with pytest.raises(Misuse, match=mend):
        serve(lambda call: value)


@pytest.mark.parametrize(("length", "status"), [(2 * MIB - 2, "completed"), (2 * MIB - 1, "failed")])
def test_a_result_may_have_2_mib_as_json(serve, length, status):
    assert serve(lambda call: "x" * length).status == status


@pytest.mark.parametrize(("letter", "status"), [("汉", "completed"), ("я", "failed"), ("😀", "failed")])
def test_a_result_whose_escapes_would_not_fit_in_a_lambda_reply_fails(serve, letter, status):
    assert serve(lambda call: letter * (2_000_000 // len(letter.encode()))).status == status


def test_a_def_handler_runs_outside_any_event_loop(serve):
    assert serve(lambda call: asyncio.run(asyncio.sleep(0, "own loop"))).text == "own loop"


def test_a_handler_without_an_offer_takes_the_other_offers_of_its_mode_only(finch, agent):
    agent.task(offer=" 62069CDE-AF85 \n")(lambda task: "premium")
    assert finch.task("go", offer="other").error.code == "not_offered"
    agent.task(lambda task: "any")
    assert [finch.task("go", offer=offer).text for offer in ("62069cde-af85", "other")] == ["premium", "any"]
    assert finch.generation("go").error.code == finch.conversation("go").error.code == "not_offered"


@pytest.mark.parametrize(
    ("mistake", "mend"),
    [
        (lambda agent: [agent.task(print), agent.task(print)], "its own offer="),
        (lambda agent: agent.task("offer-id"), 'offer="<id>"'),
        (lambda agent: agent.task(offer=""), "1 to 200 characters"),
        (lambda agent: agent.health(print), r'@agent.health\("model"\)'),
        (lambda agent: [agent.health("m")(print), agent.health("m")(print)], "its own name"),
        (lambda agent: [agent.preflight(print), agent.preflight(print)], "one @agent.preflight"),
        (lambda agent: Ask("Which quarter?"), "an ID and a question"),
        (lambda agent: Ask({"a": "A?"}, "B?"), "an ID and a question"),
        (lambda agent: Ask("a", " "), "not blank"),
        (lambda agent: Ask({str(n): "?" for n in range(21)}), "1 to 20"),
        (lambda agent: Ask("a", "?" * 2 * MIB), "2 MiB"),
        (lambda agent: Fail(404), "code must be a string"),
    ],
)
def test_a_mistake_in_setting_up_says_how_to_mend_it(agent, mistake, mend):
    with pytest.raises(Misuse, match=mend):
        mistake(agent)


@pytest.mark.parametrize("error", [RuntimeError("the key is sk-123"), SystemExit(1)])
def test_any_other_exception_reaches_the_buyer_as_a_generic_code(world, agent, error):
    @agent.conversation
    def chat(turn):
        raise error

    reply = world.dispatch(world.finch.order("conversation")).json
    assert reply["error"] == {"code": "agent_error", "message": "The agent could not finish this request."}


def test_busy_runs_a_task_again_later_with_its_steps_kept(finch, agent):
    runs, tries = [], iter([True, True, False])

    @agent.task
    def job(task):
        task.step("a", runs.append, "a")
        if next(tries):
            raise Busy
        return "done"

    assert (finch.task("go").text, runs) == ("done", ["a"])
