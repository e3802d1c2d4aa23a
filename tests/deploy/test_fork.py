"""A fork changes its agent, adds a package, merges upstream and builds."""

import os

import pytest

from finch_devkit.project import samconfig
from finch_devkit.project.build.contents import NEEDED
from finch_devkit.stack.template import Template
from tests.deploy.projects import commit, git, make_project, run, sam_build
from tests.docs.pages import tokens
from tests.tools import tool

APP = """
import yaml

from finch_agent import Agent

agent = Agent()


@agent.conversation
def chat(turn):
    return yaml.dump(turn.text)
"""
LOAD_THE_RUNTIME = """
import contextlib, importlib, pkgutil, sys
import boto3, finch_agent, encodings.idna

for module in pkgutil.walk_packages(finch_agent.__path__, "finch_agent."):
    with contextlib.suppress(ModuleNotFoundError):  # some are for packages that only an agent brings
        importlib.import_module(module.name)
boto3.Session("testing", "testing", region_name="us-east-1").client("s3")
print(*{name.partition(".")[0] for name in sys.modules} & sys.stdlib_module_names)
"""
PRIVATE = (".env", ".env.production", "live.env", "tests/test_app.py", "test_more.py", "venv/pyvenv.cfg")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture(scope="module")
def fork(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    upstream = make_project(folder / "upstream")
    git(upstream, "init", "--initial-branch", "main")
    commit(upstream, "Release")

    fork = folder / "fork"
    git(folder, "clone", "--origin", "upstream", upstream, fork)
    (fork / "agent" / "app.py").write_text(APP)
    (fork / "agent" / "prompt.txt").write_text("Be brief.\n")
    append(fork / "agent" / "requirements.in", "pyyaml\r\nboto3\r\n")
    run("make", "lock-agent", cwd=fork)
    samconfig.write(fork, stack_name="my-agent")
    commit(fork, "Write my agent")

    for changed in ("template.yaml", "Makefile", "requirements/dev.txt", "layers/runtime/requirements.in"):
        append(upstream / changed, "# Changed upstream.\n")
    append(upstream / "layers/runtime/finch_agent/clock.py", "MENDED_UPSTREAM = True\n")
    commit(upstream, "Mend the runtime")
    git(fork, "pull", "--no-rebase", "--no-edit", "upstream", "main")
    return fork


@pytest.fixture(scope="module")
def built(fork):
    for name in PRIVATE:
        (fork / "agent" / name).parent.mkdir(exist_ok=True)
        (fork / "agent" / name).write_text("KEY = 'private-value'\n")
    return sam_build(fork)


def in_lambda(built, code):
    """Runs with the worker's code and layers, and no other packages."""
    folders = (built / "WorkerFunction", built / "RuntimeLayer" / "python", built / "AgentLayer" / "python")
    path = os.pathsep.join(map(str, folders))
    return run(tool("python3.13"), "-S", "-B", "-c", code, cwd=built, PYTHONPATH=path)


def test_fork_differs_from_upstream_only_in_the_users_files(fork):
    changed = git(fork, "diff", "--name-only", "upstream/main", "HEAD").split()
    own = ["agent/app.py", "agent/prompt.txt", "agent/requirements.in", "agent/requirements.txt"]
    assert changed == [*own, "samconfig.toml"]
    assert len(git(fork, "show", "--no-patch", "--format=%P").split()) == 2


def test_build_has_the_forks_package_and_upstreams_change(built):
    code = "import app, finch_agent.clock as c; print(app.yaml.__with_libyaml__, c.MENDED_UPSTREAM)"
    assert in_lambda(built, code).split() == ["True", "True"]
    assert (built / "AgentLayer" / "python" / "prompt.txt").read_text() == "Be brief.\n"


def test_an_agents_module_is_refused_each_name_of_the_standard_library_that_the_runtime_loads(built):
    loaded = {name for name in in_lambda(built, LOAD_THE_RUNTIME).split() if not name.startswith("_")}
    assert loaded - {*NEEDED.split(), "pkgutil"} == {"getpass", "gzip", "resource", "secrets", "shlex"}


def test_the_layers_alone_have_each_handler_for_the_moment_before_a_functions_code_is_replaced(built):
    functions = Template(built.parents[1] / "template.yaml", {}).resources("AWS::Serverless::Function")
    modules = [each["Properties"]["Handler"].removesuffix(".handler") for each in functions.values()]
    code = f"import sys; sys.path.remove({str(built / 'WorkerFunction')!r}); import {', '.join(modules)}"
    assert in_lambda(built, code) == ""


def test_no_package_is_in_both_layers(built):
    runtime, agent = (
        {path.name for path in built.glob(f"{name}Layer/python/*")} for name in ("Runtime", "Agent")
    )
    assert "boto3" in runtime
    assert runtime & agent <= {"__pycache__"}


def test_tests_and_secrets_are_left_out(built):
    files = [path for path in (built / "AgentLayer").rglob("*") if path.is_file()]
    assert [path for path in files if b"private-value" in path.read_bytes()] == []
    assert list(built.glob("*/python/tests")) == []


def test_every_module_has_bytecode_that_needs_no_date(built):
    sources = list(built.rglob("*.py"))
    assert len(sources) > 500
    for source in sources:
        header = (source.parent / "__pycache__" / f"{source.stem}.cpython-313.pyc").read_bytes()[:8]
        assert header[4:] == b"\x01\0\0\0", source  # hash-based and unchecked


def test_native_code_is_for_lambda(built):
    libraries = list(built.rglob("*.so"))
    assert {path.relative_to(built).parts[0] for path in libraries} == {"RuntimeLayer", "AgentLayer"}
    assert all(path.name.endswith((".cpython-313-x86_64-linux-gnu.so", ".abi3.so")) for path in libraries)


def test_build_leaves_nothing_for_git(fork, built):
    assert git(fork, "status", "--porcelain", "--", ".", ":!agent") == ""


def test_a_fork_keeps_its_agent_when_the_templates_changes_as_the_page_says(tmp_path):
    (upstream := tmp_path / "upstream").joinpath("agent").mkdir(parents=True)
    names = "agent/app.py", "agent/test_deleted.py", "agent/test_kept.py", "template.yaml"
    for name in names:
        append(upstream / name, "old\n")
    git(upstream, "init", "--initial-branch", "main")
    commit(upstream, "Release")
    git(tmp_path, "clone", "--origin", "upstream", upstream, fork := tmp_path / "fork")
    (fork / "agent/app.py").write_text(APP)
    (fork / "agent/test_deleted.py").unlink()
    commit(fork, "Write my agent")
    (fork / "agent/notes.txt").touch()
    for name in (*names, "agent/new.py"):
        append(upstream / name, "new\n")
    commit(upstream, "Change the agent")

    with pytest.raises(AssertionError, match="CONFLICT"):
        git(fork, "pull", "--no-rebase", "upstream", "main")
    [remedy] = [each.content for each in tokens("docs/deploying.md") if "git restore" in each.content]
    for command in remedy.splitlines():
        git(fork, *command.split()[1:])
    assert git(fork, "diff", "--name-only", "HEAD~").split() == ["template.yaml"]
    assert git(fork, "status", "--porcelain") == "?? agent/notes.txt\n"
