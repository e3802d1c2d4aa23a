"""The Claude Agent SDK with its own program, against a scripted model on loopback.

That program acts on many variables and on what is in HOME. So each test's process inherits neither.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from finch_devkit.testing.model.script import Model
from tests.models.server import serving
from tests.tools import ROOT, installed

BIN, TESTS = Path(sys.executable).parent, Path(__file__).with_name("claude")
EXAMPLE = ROOT / "examples/claude-document"
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


@pytest.fixture
def run(tmp_path):
    (home := tmp_path / "home").mkdir()
    with serving() as unscripted:
        variables = dict.fromkeys(QUIET, "1") | {
            "ANTHROPIC_BASE_URL": unscripted.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(home),
            "TMPDIR": str(home),
            "LANG": "C.UTF-8",
            "PATH": "/usr/bin:/bin",
            "PYTHONPATH": str(installed("frameworks/claude_agent_sdk").parent),
        }

        def run(*command):
            done = subprocess.run(
                command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=900
            )
            assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
            return done.stdout

        yield run
    assert (unscripted.model.requests, unscripted.others) == ([], [])


@pytest.mark.parametrize("file", ["on_the_stack.py", "in_the_fixture.py"])
def test_an_agent_with_no_flag(run, file):
    run(BIN / "pytest", "-q", "--tb=short", "-m", "not long", TESTS / file)


@pytest.mark.long
def test_its_repeats(run):
    run(
        BIN / "pytest",
        "-q",
        "--tb=short",
        "-m",
        "long",
        TESTS / "on_the_stack.py",
        TESTS / "in_the_fixture.py",
    )


def test_the_examples_own_tests_pass(run, tmp_path):
    run(BIN / "pytest", "-q", "--rootdir", tmp_path, shutil.copytree(EXAMPLE, tmp_path / "agent"))


@pytest.mark.long
def test_the_example_passes_check(run, tmp_path):
    def reply(body):
        is_written = any(each["role"] == "assistant" for each in body["messages"])
        return "Done." if is_written else [("Write", {"file_path": "document.md", "content": "# Finches"})]

    agent = shutil.copytree(EXAMPLE, tmp_path / "agent")
    with serving(Model().answers(reply)) as server:
        (agent / ".env").write_text("".join(f"{name}={value}\n" for name, value in server.variables.items()))
        report = json.loads(run(BIN / "finch-agent", "check", "--agent", agent, "--json"))
    assert report["ok"] and "warning" not in {each["status"] for each in report["checks"]}, report
    assert server.model.requests
