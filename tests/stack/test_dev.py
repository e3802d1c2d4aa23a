"""`finch-agent dev` as a user runs it, with the real functions."""

import contextlib
import json
import re
import shutil
import socket
import subprocess

import pytest

from tests.console.running import COMMAND, Dev
from tests.stack.stand_in import eventually

APP = """
import os
from finch_agent import Agent

agent = Agent()
OBJECT = {"type": "object"}

@agent.direct(input_schema=OBJECT, output_schema=OBJECT, example={})
def answer(data):
    print(data.get("say", ""))
    return {"version": 1, "key": os.environ.get("MY_KEY", "")}
"""
ENV = "  MY_KEY = first \n\n"


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with contextlib.closing(Dev(tmp_path_factory.mktemp("dev"), APP, ENV, "agenton_v0")) as running:
        yield running


def test_the_ready_file_has_every_field_and_the_output_has_no_secret(dev):
    ready = dev.ready()
    assert [name for name, value in json.loads(dev.ready_file.read_text()).items() if not value] == []
    assert (ready.wire, ready.key_id[:4]) == ("agenton_v0", "eav_")
    assert dev.call().status_code == 200
    eventually(lambda: "not kept" in dev.output())
    assert ready.invocation_url in dev.output()
    assert ready.request_secret not in dev.output()


def test_saving_the_agent_reloads_it(dev):
    dev.save("app.py", APP.replace('"version": 1', '"version": 2'))
    assert dev.call().json()["version"] == 2


def test_a_folder_that_is_replaced_at_once_is_loaded_and_still_watched(dev, tmp_path):
    shutil.copytree(dev.agent, other := tmp_path / "other")
    (other / "app.py").write_text(APP.replace('"version": 1', '"version": 8'))
    shutil.rmtree(dev.agent)
    shutil.copytree(other, dev.agent)
    eventually(lambda: dev.call().json().get("version") == 8)
    (dev.agent / "app.py").write_text(APP.replace('"version": 1', '"version": 9'))
    eventually(lambda: dev.call().json().get("version") == 9)
    dev.save(".env", ENV, until="Reloaded the agent (.env")


def test_an_agent_that_writes_into_its_folder_is_not_reloaded_for_ever(dev):
    writes = "import pathlib; pathlib.Path(__file__).with_name('log.txt').write_text('x')"
    assert "read-only" in dev.save("app.py", APP + writes, until="Not reloading for log.txt")
    dev.save("app.py", APP.replace('"version": 1', '"version": 3'))
    assert dev.call().json()["version"] == 3


def test_env_reaches_the_agent_and_again_when_it_is_saved(dev):
    assert dev.call().json()["key"] == "first"
    assert "Line 1 of" in dev.save(".env", "second")
    assert dev.call().json()["key"] == "first"
    dev.save(".env", "MY_KEY=second")
    assert dev.call().json()["key"] == "second"


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("\nmissing()", ['app.py", line 2', "NameError"]),
        ("def broken(:", ['app.py", line 1', "SyntaxError"]),
        ("import no_such_bird", ["No module named 'no_such_bird'", "requirements.in"]),
        ("bot = 1", ["agent = Agent()"]),
    ],
)
def test_a_broken_save_shows_the_agents_own_traceback_until_it_is_mended(dev, source, shown):
    output = dev.save("app.py", source, until="does not load")
    assert all(each in output for each in shown), output
    assert "importlib" not in output and "finch_devkit" not in output
    dev.save("app.py", APP)
    assert dev.call().status_code == 200


def test_an_example_that_breaks_its_schema_is_named_when_it_is_saved(dev):
    assert "example" in dev.save("app.py", APP.replace("example={}", "example=[1]"), until="health will fail")
    dev.save("app.py", APP)


def test_an_import_that_each_order_must_repeat_is_named_once_with_its_cost(dev):
    before = len(dev.output())
    dev.save("app.py", f"{APP}\nends = os.pipe()")
    assert [dev.call(say=f"order {n}").status_code for n in range(2)] == [200, 200]
    eventually(lambda: "order 1" in dev.output())
    assert len(re.findall(r"leaves a pipe open.* took \d+\.\d s", dev.output()[before:])) == 1
    dev.save("app.py", APP)


def test_what_the_agent_prints_is_shown_and_cannot_drive_the_terminal(dev):
    dev.call(say="[bold]中\x1b[2J\u202e")
    eventually(lambda: r"[bold]中\x1b[2J\u202e" in dev.output())


def refusal(folder, *options):
    done = subprocess.run([*COMMAND, *options], cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and len(done.stderr.splitlines()) <= 2, done.stderr
    return done.stderr


def test_no_agent_gets_a_short_message(tmp_path):
    assert "There is no agent" in refusal(tmp_path)


def test_a_syntax_error_gets_its_line(tmp_path):
    (tmp_path / "app.py").write_text("\ndef broken(:")
    assert "syntax error on line 2" in refusal(tmp_path, "--agent", ".")


def test_a_port_in_use_gets_a_short_message(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"Port {port} is in use" in refusal(tmp_path, "--agent", "app.py", "--port", port)


def test_a_bad_line_in_env_is_named_and_not_quoted(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / ".env").write_text("A=1\r\nsk-private\r\n")
    told = refusal(tmp_path, "--agent", ".", "--port", "0")
    assert "Line 2 of" in told and "sk-private" not in told
