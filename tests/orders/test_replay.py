import json
import shutil
import subprocess
from pathlib import Path
from types import ModuleType

import pytest

from finch_agent import Agent
from finch_devkit.problem import Problem
from tests.console.running import COMMAND
from tests.orders.conftest import APP, invoke

MENDED = APP.replace('"four": 4', '"three": 3, "four": 4')


@pytest.fixture(autouse=True)
def paid(shop, monkeypatch):
    """The calls that reach the real model, which a replay could make. The report's count leaves them out."""
    calls = []
    monkeypatch.setenv("MODEL_URL", shop.server.url)
    monkeypatch.setattr(shop.server.model, "_otherwise", lambda request: calls.append(request) or "Fresh")
    return calls


@pytest.fixture
def replay(exported, tmp_path):
    def run(name, *options, app=APP):
        (tmp_path / "app.py").write_text(app, "utf-8")
        return invoke("replay", exported(name), "--agent", tmp_path, *options)

    return run


@pytest.fixture
def app(finch):
    finch.app = ModuleType("app")
    exec(APP, vars(finch.app))
    return finch.app


def work(result):
    return [
        " ".join(line.split()) for line in result.stdout.splitlines() if line.startswith(("  saved", "  ran"))
    ]


def test_a_failed_order_fails_the_same_way_with_no_model_call_and_passes_once_mended(replay, paid):
    failed = replay("loop")
    assert work(failed) == [
        *(
            "saved model m",
            "saved question unit",
            "saved model m",
            "saved step count-one",
            "saved step count-two",
        ),
        *("saved model m", "ran step count-three failed: KeyError: 'three'"),
    ]
    assert "in count" in failed.stdout and "It failed as the order did: agent_error." in failed.stdout
    assert "finch_devkit" not in failed.stdout and "finch_agent" not in failed.stdout
    mended = replay("loop", app=MENDED)
    assert "It ended as completed.\n  | 6 birds" in mended.stdout
    assert (failed.exit_code, mended.exit_code, paid) == (1, 0, [])


def test_the_fixture_raises_the_orders_crash_and_runs_only_the_step_that_failed(finch, app, exported, paid):
    with pytest.raises(KeyError, match="three"):
        finch.replay(exported("loop"))
    app.WORDS["three"] = 3
    assert finch.replay(str(exported("loop"))).text == "6 birds"
    assert (app.RAN, paid) == (["three", "three"], [])


def test_another_failure_is_not_taken_for_the_orders(replay):
    result = replay("loop", app=APP.replace("RAN.append(word)", "1 / 0"))
    assert "not as the order did" in result.stdout and "| KeyError: 'three'" in result.stdout


def test_an_agent_that_exits_has_failed_whatever_its_status(replay):
    in_a_step = replay("loop", app=APP.replace("RAN.append(word)", "raise SystemExit(0)"))
    assert (in_a_step.exit_code, "SystemExit: 0" in in_a_step.stdout) == (1, True)
    on_import = replay("loop", app="raise SystemExit(0)")
    assert (on_import.exit_code, "could not be loaded" in on_import.stderr) == (1, True)


def test_an_error_is_the_orders_though_its_folders_and_addresses_differ(exported, tmp_path):
    path = shutil.copytree(exported("loop"), tmp_path / "copy") / "order.json"
    cause = "OSError: <object object at 0x7f01> has no /tmp/finch-abc/notes.txt"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"cause": cause}))
    for name, verdict in (("notes.txt", "failed as the order did"), ("other.txt", "not as the order did")):
        raising = f"raise OSError(f'{{object()}} has no {{os.getcwd()}}/{name}')"
        (tmp_path / "app.py").write_text(APP.replace("RAN.append(word)", raising), "utf-8")
        assert verdict in invoke("replay", path, "--agent", tmp_path).stdout


def test_a_model_call_that_was_not_saved_stops_the_replay_unless_it_is_live(replay, paid):
    caught = "try:\n        ask(f'Explain {word}')\n    except BaseException:\n        return {'number': 0}"
    swallowing = MENDED.replace("RAN.append(word)", caught)
    stopped = replay("loop", app=swallowing)
    assert "request.body.messages[0].content" in stopped.stdout and "--live" in stopped.stdout
    assert (stopped.exit_code, paid) == (1, [])
    live = replay("loop", "--live", app=MENDED.replace("Gloss", "Explain"))
    assert (live.exit_code, len(paid), work(live)[-2]) == (0, 1, "ran model m")


def test_an_order_with_no_model_call_stored_says_how_to_store_them(finch, app, exported, tmp_path):
    path = shutil.copytree(exported("hello"), tmp_path / "copy") / "order.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"saved": []}))
    with pytest.raises(Problem, match="With autosave=False, only"):
        finch.replay(path)


def test_in_a_test_the_scripted_model_answers_only_what_was_not_saved(finch, app, exported, paid):
    app.count = lambda word: {"number": int(app.ask("How many?"))}
    with pytest.raises(Problem, match="did not save"):
        finch.replay(exported("loop"))
    finch.model.says("7")
    assert finch.replay(exported("loop")).text == "10 birds"
    assert (len(finch.model.requests), paid) == (1, [])


def test_a_once_step_is_not_run_again_unasked(finch, app, exported):
    with pytest.raises(Problem, match="once=True"):
        finch.replay(exported("charge"))
    assert app.RAN == []
    with pytest.raises(KeyError, match="card"):
        finch.replay(exported("charge"), live=True)


def test_a_tool_whose_saved_error_ended_the_order_runs_again(finch, app, exported):
    app.WORDS["three"] = 3
    assert (finch.replay(exported("tool")).text, app.RAN) == ("4", ["look up three"])


def test_saved_work_is_done_again_by_name(finch, app, exported, paid):
    app.WORDS |= {"one": 100, "three": 3}
    assert (finch.replay(exported("loop"), again=["count-one"]).text, paid) == ("105 birds", [])
    with pytest.raises(Problem, match=r"nothing named 'count-1'.*'count-one'"):
        finch.replay(exported("loop"), again="count-1")


def test_a_refusal_and_a_cancel_end_the_same_way(finch, app, exported, replay, paid):
    assert finch.replay(exported("refuse")).error.code == "off_topic"
    assert "It failed as the order did: off_topic." in replay("refuse").stdout
    assert (finch.replay(exported("wait")).status, paid) == ("canceled", [])


def test_the_buyers_files_and_the_agents_come_with_the_order(finch, app, exported, tmp_path):
    app.WORDS["three"] = 3
    result = finch.replay(exported("file"))
    assert result.text == "3" and result.files["plan.txt"].startswith(b"About Plan file")
    copy = shutil.copytree(exported("file"), tmp_path / "copy")
    next(path for path in (copy / "files").iterdir() if path.read_bytes() == b"thr").unlink()
    with pytest.raises(Problem, match="buyer's file"):
        finch.replay(copy)


def test_an_export_has_no_secret_or_signed_url_and_still_replays(finch, app, exported, paid):
    for name in ("leak", "stream", "file"):
        text = "".join(path.read_text("utf-8") for path in exported(name).rglob("*") if path.is_file())
        assert not any(
            word in text for word in ("sk-shop", "a-token", "sig=", "/downloads/", "/uploads/", "/callbacks/")
        )
    result = finch.replay(exported("leak"))
    assert (
        result.files["link.txt"]
        == b"https://files.example/a?[hidden] and https://example.com/a?page=2 [secret]"
    )
    assert (result.status, paid) == ("completed", [])


def test_todays_agent_gives_its_own_reply_and_files_and_a_saved_step_brings_what_it_attached(replay, paid):
    app = APP.replace('task.step("again", link)', '"1234"').replace("return plan", "return 'Mended'")
    result = replay("leak", app=app.replace("Noted {link()}", "12"))
    assert "  | Mended\n  link.txt, 4 bytes\n  note.txt, 80 bytes" in result.stdout
    assert work(result)[-3:] == ["saved step note", "ran file link.txt", "ran file note.txt"]
    again = replay("leak", "--again", "note.txt", app=app.replace("Noted {link()}", "12"))
    assert ("note.txt, 2 bytes" in again.stdout, paid) == (True, [])


def test_an_export_that_lacks_a_steps_file_says_so(finch, app, exported, tmp_path):
    copy = shutil.copytree(exported("leak"), tmp_path / "copy")
    next(path for path in (copy / "files").iterdir() if path.read_bytes().startswith(b"Noted")).unlink()
    with pytest.raises(Problem, match=r"lacks the agent's file 'note\.txt'"):
        finch.replay(copy)


def test_a_new_once_step_may_run_live_though_saved_work_is_left_behind(finch, exported):
    finch.agent = Agent()

    @finch.agent.task
    def changed(task):
        return task.step("book", str, "booked", once=True)

    with pytest.raises(Problem, match="once=True step 'book'"):
        finch.replay(exported("refuse"))
    assert finch.replay(exported("refuse"), live=True).text == "booked"


def test_an_error_is_the_orders_though_an_earlier_release_kept_its_class_elsewhere(exported, tmp_path):
    path = shutil.copytree(exported("refuse"), tmp_path / "copy") / "order.json"
    order = json.loads(path.read_bytes())
    assert "finch_agent.errors.Fail" in order["cause"]
    path.write_text(json.dumps(order).replace("finch_agent.errors.", "finch_agent.sdk.errors."))
    (tmp_path / "app.py").write_text(APP, "utf-8")
    assert "It failed as the order did: off_topic." in invoke("replay", path, "--agent", tmp_path).stdout


def test_a_stream_is_replayed_unless_it_had_a_secret_in_it(replay, monkeypatch, paid):
    monkeypatch.setenv("SHOP_KEY", "another")
    result = replay("stream")
    assert work(result) == ["saved model m", "saved step token", "saved model m"]
    assert "A streamed reply of the model 'm' is left out" in result.stdout
    assert "The replay stopped" in result.stdout and paid == []


def test_a_wait_that_never_ends_is_given_up_and_a_new_question_can_be_answered(finch, exported):
    finch.agent, checks = Agent(), []

    @finch.agent.task
    async def changed(task):
        task.sleep("nap", 600)
        task.wait_for("job", checks.append, task.ask("new", "Which?").text, every=1)

    asking = finch.replay(exported("refuse"))
    assert asking.questions == {"new": "Which?"}
    assert (asking.answer("that").status, checks) == ("expired", ["that"] * 21)


def test_an_export_of_format_1_still_replays(finch, app):
    with pytest.raises(KeyError, match="three"):
        finch.replay(Path(__file__).with_name("format-1"))
    assert app.RAN == ["three"]


def test_git_ignores_an_export_and_the_command_says_whose_data_it_is(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    for options in ([], ["--to", "agent/tests/order"]):
        assert "a buyer's data" in shop.run("tasks", "export", shop.ids["hello"], *options).stdout
    assert (tmp_path / ".finch/orders" / shop.ids["hello"] / "order.json").is_file()
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True, check=True).stdout == b""
    for id, to, why in [
        ("hello", "agent/tests/order", "is there already"),
        ("hello", "agent/order", "would be deployed"),
        ("turn hi", "turn", "Only a task"),
    ]:
        assert why in shop.run("tasks", "export", shop.ids[id], "--to", to).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == [".finch", ".git", "agent"]


def test_an_export_goes_into_the_empty_folder_that_the_shell_is_in(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "File name too long" in shop.run("tasks", "export", shop.ids["hello"], "--to", "x" * 300).stderr
    tmp_path.chmod(0o755)
    shop.run("tasks", "export", shop.ids["hello"], "--to", ".")
    assert sorted(path.name for path in Path().iterdir()) == [".gitignore", "files", "order.json", "saved"]
    assert tmp_path.stat().st_mode & 0o777 == 0o700


def test_an_export_that_was_edited_by_hand_opens_or_says_what_is_wrong(finch, app, exported, tmp_path):
    path = shutil.copytree(exported("refuse"), tmp_path / "copy") / "order.json"
    order = json.loads(path.read_bytes())
    path.write_text(json.dumps(order, indent=1), "utf-8-sig", newline="\r\n")
    assert finch.replay(path).error.code == "off_topic"
    outside = [order["saved"][0] | {"file": "../other.json"}]
    for text, why in [
        ("{", "is not JSON"),
        (json.dumps(order | {"format": 3}), "newer release"),
        (json.dumps(order | {"terms": {}}), "not a whole export"),
        (json.dumps(order | {"saved": outside}), "outside its folder"),
        (json.dumps(order).replace('"task_id"', '"id"'), "not a whole export.*task_id"),
        (json.dumps(order).replace('"state"', '"was"'), "not a whole export.*state"),
        (json.dumps(order).replace("saved/001", "saved/gone"), "saved/gone-model-m.json: No such file"),
        (json.dumps(order).replace('"kind": "model"', '"kind": "question"'), "001-model-m.json is no answer"),
    ]:
        path.write_text(text)
        with pytest.raises(Problem, match=why):
            finch.replay(path.parent)
    assert "has no order.json" in invoke("replay", tmp_path).stderr


@pytest.mark.parametrize(
    ("name", "options", "app"), [("tool", ["--pdb"], APP), ("loop", [], None)], ids=["pdb", "breakpoint"]
)
def test_a_debugger_reaches_the_step_that_failed(exported, tmp_path, name, options, app):
    (tmp_path / "app.py").write_text(app or APP.replace("RAN.append(word)", "breakpoint()"), "utf-8")
    command = [COMMAND[0], "replay", exported(name), "--agent", tmp_path, *options]
    result = subprocess.run(command, input="p word.upper()\nc\n", capture_output=True, text=True, timeout=120)
    assert "'THREE'" in result.stdout, result
