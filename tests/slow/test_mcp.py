"""The files in mcp_calls/, each time in a process that has one version of the `mcp` package."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from finch_devkit.testing.model.script import Model
from tests.long import long_except
from tests.models.server import serving
from tests.tools import ROOT, installed

FOLDER = Path(__file__).with_name("mcp_calls")
VERSIONS = sorted(each.stem for each in ROOT.glob("requirements/mcp/*.txt"))
QUIET = {"OTEL_SDK_DISABLED": "true", "LANGSMITH_TRACING": "false", "AGNO_TELEMETRY": "false"}


def run(packages, files, *options):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        *options,
        *(FOLDER / each for each in files),
    ]
    variables = os.environ | QUIET | {"PYTHONPATH": str(installed(f"{packages}/mcp").parent)}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


@pytest.mark.parametrize("version", long_except(VERSIONS, VERSIONS[0], VERSIONS[-1]))
def test_each_version_of_the_client(version):
    run(f"mcp-{version}", ["saved_calls.py", "baskets.py", "asking.py"])


@pytest.mark.parametrize("marks", long_except(["not long", "long"], "not long"))
def test_each_frameworks_client(marks):
    run("frameworks", ["in_frameworks.py"], "-m", marks)


@pytest.mark.long
def test_the_example_is_approved_on_the_local_stack_in_place_and_after_a_kill():
    with serving() as server:
        variables = server.variables | QUIET | {"PYTHONPATH": str(installed("frameworks/mcp").parent)}
        variables["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        stack = LocalStack(ROOT / "examples/mcp-shop", environment=variables, root=ROOT)
        with stack, Finch(stack.ready) as finch:
            for kills in (0, 1):
                server.model = Model().calls("add", item="apple").calls("add", item="pear").calls("check_out")
                server.model.says("Bought.")
                asked = (task := finch.task("Fruit")).wait("input_required", "failed", timeout=120)
                assert list(asked.questions.values()) == ["Pay 5 euros for apple and pear? (yes or no)"]
                assert not kills or stack.kill("worker") == 1
                task.answer("Yes")
                assert task.wait("completed", "failed", timeout=120).text == "Bought."
                assert len(server.model.requests) == 4
                assert "Paid for apple and pear." in str(server.model.requests[-1])
