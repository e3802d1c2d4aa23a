"""Each example, copied as a user would copy it, with the packages that its own requirements.txt pins."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from finch_devkit.testing.model.script import Model
from tests.long import long_except
from tests.models import server
from tests.slow.examples.models import serving
from tests.tools import ROOT

BIN = Path(sys.executable).parent
# The mode that each offers, and what it must have called by the end of `check`.
EXAMPLES = {
    "bedrock-chat": ("conversation", {"converse"}),
    "four-modes": ("generation", set()),
    "openai-chat": ("conversation", {"models", "complete"}),
    "pydantic-direct": ("direct", set()),
    "render-job": ("generation", {"account", "order", "look", "file"}),
}
FRAMEWORKS = ["langgraph-menu", "mcp-shop", "openai-agents-trip", "pydantic-ai-report", "strands-bedrock"]
NAMES = [*EXAMPLES, *FRAMEWORKS]
# CI runs each example in at least one of the three ways. through_sdks.py has a class for each of the first.
WITH_SDK_TESTS = ["bedrock-chat", "openai-chat", "pydantic-direct", "render-job"]
BY_OWN_TESTS = ["langgraph-menu", "mcp-shop", "openai-agents-trip", "pydantic-ai-report", "strands-bedrock"]
BY_CHECK = ["bedrock-chat", "four-modes"]
OUTLINE = '{"title": "Finches", "headings": ["Diet", "Song"]}'


def run(*command, **variables):
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    return done.stdout


@cache
def packages(name, base):
    """Installed once, for all of an example's tests."""
    folder = base / "example-packages" / name
    options = "--quiet", "--compile-bytecode", "--python", sys.executable, "--target", folder
    pins = "-r", ROOT / "examples" / name / "requirements.txt", "-c", ROOT / "layers/runtime/requirements.txt"
    run(BIN / "uv", "pip", "install", *options, *pins)
    return folder


@pytest.fixture
def example(name, tmp_path, tmp_path_factory):
    """The copy is <name>/agent, and its packages are in <name>/packages."""
    shutil.copytree(ROOT / "examples" / name, tmp_path / name / "agent")
    (tmp_path / name / "packages").symlink_to(packages(name, tmp_path_factory.getbasetemp()))
    return tmp_path / name


def test_every_example_is_listed_and_is_a_whole_agent():
    names = {*NAMES, "three-offers"}  # which has no SDK, and is run by tests/listing
    names.add("claude-document")  # test_claude.py runs it, since its program must inherit no variable
    assert {each.parent.name for each in ROOT.glob("examples/*/app.py")} == names
    for name in names:
        for file in ("requirements.in", "requirements.txt", "resources.yaml", "tests/test_app.py"):
            assert (ROOT / "examples" / name / file).is_file()


def test_ci_runs_every_example():
    assert {*WITH_SDK_TESTS, *BY_OWN_TESTS, *BY_CHECK} == set(NAMES)


@pytest.mark.parametrize("name", long_except(NAMES, *BY_OWN_TESTS))
def test_its_own_tests_pass(example):
    run(BIN / "pytest", "--rootdir", example, example / "agent", PYTHONPATH=str(example / "packages"))


@pytest.mark.parametrize("name", long_except(NAMES, *WITH_SDK_TESTS))
def test_it_works_through_its_real_sdk(example):
    chosen = f"Test{example.name.title().replace('-', '')} or missing_key"
    run(
        BIN / "pytest",
        "tests/slow/examples/through_sdks.py",
        "-k",
        chosen,
        PYTHONPATH=str(example / "packages"),
        EXAMPLE=str(example / "agent"),
    )


@pytest.mark.parametrize("name", long_except(NAMES, *BY_CHECK))
def test_it_passes_check(example):
    mode, routes = EXAMPLES.get(example.name, ("task", set()))
    script = Model().answers(lambda request: OUTLINE if "json_schema" in str(request) else "Done.")
    with server.serving(script) if example.name in FRAMEWORKS else serving() as models:
        (example / "agent/.env").write_text("".join(f"{k}={v}\n" for k, v in models.variables.items()))
        command = BIN / "finch-agent", "check", "--agent", example / "agent", "--json"
        report = json.loads(run(*command, PYTHONPATH=str(example / "packages")))
    statuses = {check["id"]: check["status"] for check in report["checks"]}
    assert report["ok"] and "warning" not in statuses.values(), report
    assert any(name.startswith(mode) and status == "passed" for name, status in statuses.items()), statuses
    assert (
        script.requests if example.name in FRAMEWORKS else routes <= {route for route, _ in models.requests}
    )
