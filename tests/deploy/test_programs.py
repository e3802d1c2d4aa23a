"""The recipes of docs/packages.md, each of which completes a task from its built folders alone."""

import io
import json
import re
import shutil
import subprocess
import sys
import wave
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest

from finch_devkit.project.build import artifacts, programs
from finch_devkit.project.build.archive import Archive
from finch_devkit.project.build.interpreter import UV
from finch_devkit.simulator import Attachment, Finch
from finch_devkit.stack import LocalStack
from finch_devkit.stack.bootstrap import Outcome
from tests.deploy.projects import make_project, run, sam_build, with_this_venv
from tests.template.agents import app, write
from tests.tools import ROOT, tool

BIN = Path(sys.executable).parent
PATIENCE = 240
NOTE = b"# Finches\nThey sing."
ITS_TEST = f"""
def test_the_note_has_its_title(finch):
    assert finch.task("They sing.").answer("Finches").files == {{"note.md": {NOTE!r}}}
"""
# What Lambda's runtime does with an event. The result goes to a file, since the function logs to stdout.
INVOKE = """
import json, pathlib, sys, types
from finch_agent_worker import handler
context = types.SimpleNamespace(
    function_name="worker", function_version="$LATEST", memory_limit_in_mb="1024", aws_request_id="1",
    invoked_function_arn="arn:aws:lambda:us-east-1:123456789012:function:worker",
    get_remaining_time_in_millis=lambda: 900_000,
)
pathlib.Path(sys.argv[1]).write_text(json.dumps(handler(json.load(sys.stdin), context)))
"""


def recipe(heading):
    """Its blocks of code, by their language."""
    section = (ROOT / "docs/packages.md").read_text("utf-8").partition(f"\n## {heading}\n")[2]
    return dict(re.findall(r"(?s)```(\w+)\n(.*?)```", section.partition("\n## ")[0]))


def pin(project, wanted):
    """As `make lock-agent` does, but at the versions that .venv has, where the fixture finds them."""
    write(project, {"agent/requirements.in": wanted})
    options = ("--quiet", "--no-header", "--python", sys.executable, "-c", ROOT / "requirements/dev.txt")
    run(*UV, "pip", "compile", *options, "agent/requirements.in", "-o", "agent/requirements.txt", cwd=project)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("programs") / "my agent")
    code = recipe("A Node MCP server")
    files = {"app.py": code["python"], "package.json": code["json"], "tests/test_app.py": ITS_TEST}
    write(project / "agent", files)
    with_this_venv(project)
    pin(project, "mcp\n")
    as_usual = {"npm_config_omit_lockfile_registry_resolved": "false"}  # whatever this machine's npm is told
    for step in ("lock", "setup"):
        run(sys.executable, "-m", "finch_devkit.project.build", step, cwd=project, **as_usual)
    return project


@pytest.fixture(scope="module")
def built(project, tmp_path_factory):
    """By plain `sam build`, and moved out of the project."""
    return sam_build(project).rename(tmp_path_factory.mktemp("lambda") / "built here")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Finch's doors and the state machine. Its own agent serves no task."""
    folder = write(
        tmp_path_factory.mktemp("doors"), {"app.py": app("", "pass") + "agent.task(lambda task: 1 / 0)"}
    )
    with LocalStack(folder, root=ROOT, parameters={"WaitSeconds": "0"}) as stack:
        yield stack


@pytest.fixture
def deployed(project, built, stack, tmp_path, monkeypatch):
    """Gives a Finch whose tasks are run by the built worker, with this agent layer, and no project."""
    (path := tmp_path / "bin").mkdir()
    for program in filter(None, map(shutil.which, programs.SYSTEM.split())):
        (path / Path(program).name).symlink_to(program)
    (path / "python3.13").symlink_to(tool("python3.13").resolve())

    def invoke(layer, event):
        folders = (built / "WorkerFunction", built / "RuntimeLayer/python", layer / "python")
        variables = {"PATH": str(path), "TMPDIR": str(tmp_path), "PYTHONPATH": ":".join(map(str, folders))}
        command = ["python3.13", "-S", "-B", "-c", INVOKE, tmp_path / "result"]
        environment = stack.variables("worker") | variables
        subprocess.run(command, input=event, text=True, env=environment, cwd=folders[0], check=True)
        return Outcome((tmp_path / "result").read_text())

    @contextmanager
    def deployed(layer):
        assert [each for each in layer.rglob("*") if each.is_symlink()] == []  # a zip would lose them
        monkeypatch.setattr(stack._functions._pools["worker"], "invoke", lambda event: invoke(layer, event))
        away = project.rename(project.with_name("out of reach"))
        try:
            with Finch(stack.ready) as finch:
                yield finch
        finally:
            away.rename(project)

    return deployed


def keep_a_note(finch):
    """The question pauses the task, so a second worker replays it with a second server."""
    task = finch.task("They sing.")
    task.wait_for_callback("input_required", timeout=PATIENCE)
    task.answer("Finches")
    ending = task.wait_for_callback(timeout=PATIENCE)
    assert (ending.status, [file.read() for file in ending.files]) == ("completed", [NOTE])


def test_the_node_recipe_passes_the_fixture_with_no_warning_and_no_node_on_the_path(project, tmp_path):
    command = [BIN / "pytest", "-W", "error::UserWarning", "agent"]
    variables = {"PATH": str(tmp_path), "HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    subprocess.run(command, cwd=project, env=variables, check=True)


def test_its_lock_names_no_registry(project):
    packages = json.loads((project / "agent/package-lock.json").read_bytes())["packages"]
    assert {("integrity" in each, "resolved" in each) for place, each in packages.items() if place} == {
        (True, False)
    }


def test_the_node_recipe_completes_a_task_from_its_built_folders(built, deployed):
    with deployed(built / "AgentLayer") as finch:
        keep_a_note(finch)


def test_the_ffmpeg_recipe_completes_a_task_from_its_built_folders(deployed, tmp_path):
    root = write(tmp_path / "project", {"agent/app.py": recipe("ffmpeg")["python"]})
    write(root, {artifacts.RUNTIME_PINS: (ROOT / artifacts.RUNTIME_PINS).read_bytes()})
    shutil.copytree(ROOT / "functions", root / "functions")
    pin(root, "imageio-ffmpeg\n")
    artifacts.agent_layer(root, tmp_path / "layer", tool("python3.13").resolve())
    shutil.rmtree(root)
    with wave.open(sound := io.BytesIO(), "wb") as silence:
        silence.setparams((1, 2, 8000, 0, "NONE", ""))
        silence.writeframes(bytes(8000))
    with deployed(tmp_path / "layer") as finch:
        task = finch.task("Convert this.", Attachment(sound.getvalue(), "audio/wav"))
        ending = task.wait_for_callback(timeout=PATIENCE)
        assert (ending.status, [file.read()[:3] for file in ending.files]) == ("completed", [b"ID3"])


@pytest.mark.long
def test_the_node_recipe_completes_a_task_from_an_archive(project, stack, deployed, tmp_path):
    with (project / "agent/weights.bin").open("wb") as weights:
        weights.truncate(100 * artifacts.MB)
    try:
        said = run(*with_this_venv(project), "build", cwd=project)
    finally:
        (project / "agent/weights.bin").unlink()
    assert "The built agent imports" in said and "Left out" not in said
    (archive,) = (project / ".aws-sam/packages").iterdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", stack.ready.aws_endpoint)
        Archive(archive).upload(boto3.Session(), stack.output("BucketName"))
    with deployed((project / ".aws-sam/build/AgentLayer").rename(tmp_path / "layer")) as finch:
        keep_a_note(finch)


@pytest.mark.long
def test_the_node_recipe_runs_under_try_with_no_warning(project, tmp_path):
    command = [BIN / "finch-agent", "try", "--mode", "task", "--save-to", tmp_path, "They sing."]
    variables = {"PATH": str(tmp_path), "HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    options = {"cwd": project, "env": variables, "stderr": subprocess.STDOUT, "text": True}
    assert "Warning" not in (said := subprocess.check_output(command, input="Finches\n", **options))
    assert "NotOnLambda" not in said
    assert [each.read_bytes() for each in tmp_path.rglob("note.md")] == [NOTE]
