"""The fixture, `dev` and the build agree on what an agent may import, and in the same words."""

import builtins
import os
import shutil
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

import pytest

from finch_devkit.console.description import describe
from finch_devkit.problem import Problem
from finch_devkit.project.build import trial
from finch_devkit.project.build.contents import RUNTIME_PACKAGES, read_contents
from finch_devkit.stack import LocalStack
from finch_devkit.testing import Finch
from finch_devkit.testing.loading import imported
from tests.template.agents import PYTHON, app, build, write
from tests.tools import ROOT

NO_PACKAGES = {"agent/requirements.txt": ""}
can_import = pytest.mark.skipif(not trial._can_run_lambdas_wheels(), reason="the import needs Linux x86_64")


def in_fixture(root):
    with imported(root / "agent" / "app.py") as module:
        return Finch(lambda: module).conversation("Hello").text


def in_build(root):
    """Builds the agent, and imports it beside a runtime that is made of links to this machine's."""
    built, packages = root / "built", Path(sysconfig.get_path("purelib"))
    build(root, {}, out="built/AgentLayer")
    (runtime := built / "RuntimeLayer" / "python").mkdir(parents=True)
    for path in [*packages.iterdir(), ROOT / "layers/runtime/finch_agent"]:
        if path.name.removesuffix(".py") in {*RUNTIME_PACKAGES, "finch_agent"}:
            (runtime / path.name).symlink_to(path)
    (built / "WorkerFunction").symlink_to(ROOT / "functions")
    return trial.try_import(read_contents(root / "agent"), built, None, PYTHON)


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("dev"), {"agent/app.py": app()})
    with LocalStack(root / "agent", root=ROOT) as stack:
        yield stack


def on_dev(dev, root):
    """The last line of the import's error, if any."""
    shutil.rmtree(dev.agent_dir)
    shutil.copytree(root / "agent", dev.agent_dir)
    return (error := describe(dev).get("error")) and error.splitlines()[-1]


def last_line(attempt, root):
    with pytest.raises((Problem, ImportError, SyntaxError)) as refusal:
        attempt(root)
    said = getattr(refusal.value, "msg", str(refusal.value)).splitlines()[-1]
    return said.removeprefix("ModuleNotFoundError: ").removeprefix("SyntaxError: ")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"agent/calendar.py": ""}, "calendar.py has the name of a module of Python's standard library"),
        ({"agent/email/__init__.py": ""}, "email/ has the name of a module of Python's standard library"),
        ({"agent/referencing.py": ""}, "referencing.py has the name of a module that the runtime needs"),
        ({"agent/finch_agent/clock.py": ""}, "finch_agent/ has the name of a module that the runtime needs"),
        ({"agent/finch_agent_poll.py": ""}, "finch_agent_poll.py has the name of a module that the runtime"),
        ({"agent/later.py": "def chat(:"}, "invalid syntax"),
        *(
            pytest.param({"agent/app.py": app(line), **more}, words, marks=can_import)
            for line, more, words in [
                ("from agent.tools import A", {"agent/tools.py": "A = 1"}, "not `from agent.tools`"),
                ("import no_such_bird", {}, "'no_such_bird'. Only the agent's own folder"),
                ("import shared", {"shared.py": ""}, "'shared'. Only the agent's own folder"),
                ("import tests.data", {"agent/tests/data.py": ""}, "'tests'. Only the agent's own folder"),
            ]
        ),
    ],
)
def test_all_refuse_in_the_same_words(tmp_path, monkeypatch, dev, files, words):
    write(tmp_path, {"agent/app.py": app(), **NO_PACKAGES, **files})
    monkeypatch.syspath_prepend(tmp_path)  # as pytest does with the project's root
    assert words in (said := last_line(in_fixture, tmp_path))
    assert last_line(in_build, tmp_path) == said
    assert on_dev(dev, tmp_path).endswith(said)


def warnings_of(dev, root):
    """What the fixture warns of. `dev` must run the agent too, and print the same."""
    with pytest.warns(UserWarning) as caught:
        assert in_fixture(root) == "ok"
    before = len(dev.log.records())
    assert on_dev(dev, root) is None
    printed = "\n".join(record.text for record in dev.log.records()[before:])
    said = [str(each.message) for each in caught]
    assert [each for each in said if each not in printed] == []
    return said


@can_import
@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"agent/app.py": app("import yaml")}, "No module named 'yaml'. Only the agent's own folder"),
        ({"agent/requirements.in": "openai"}, "no pin for openai. Run `make lock-agent`"),
    ],
)
def test_a_package_with_no_pin_runs_here_with_the_words_in_which_the_build_refuses_it(
    tmp_path, dev, files, words
):
    write(tmp_path, {"agent/app.py": app(), **NO_PACKAGES, **files})
    assert words in (refusal := last_line(in_build, tmp_path))
    assert [each.endswith(refusal) for each in warnings_of(dev, tmp_path)] == [True]


@can_import
def test_all_run_modules_named_like_those_of_the_standard_library_that_the_runtime_can_spare(
    tmp_path, dev, capsys
):
    names = [
        "code",
        "getpass",
        "gzip",
        "profile",
        "resource",
        "secrets",
        "shlex",
        "statistics",
        "this",
        "turtle",
    ]
    # Only the agent may import them. The runtime would do so before the agent has its secrets.
    source = "import sys\nassert 'app' in sys.modules\nWORD = 'ok'"
    files = {f"agent/{name}.py": source for name in [*names, "test"]}
    imports = "".join(f"from {name} import WORD\n" for name in [*names, "test"])
    write(tmp_path, {"agent/app.py": app(imports, "return WORD"), **NO_PACKAGES, **files})
    said = warnings_of(dev, tmp_path)
    assert [each.split()[2] for each in said] == [f"{name}.py" for name in names]
    assert in_build(tmp_path).startswith("The built agent imports")
    assert capsys.readouterr().out.splitlines() == [f"Warning: {each}" for each in said]


@can_import
def test_the_build_warns_of_a_missing_import_that_only_a_handler_makes(tmp_path, dev):
    optional = "try: import toml_ish\nexcept ImportError: pass\nif (TYPE_CHECKING := False): import hints"
    write(tmp_path, {"agent/app.py": app(optional, "import csv, yaml; return 'ok'"), **NO_PACKAGES})
    with pytest.warns(UserWarning) as caught:
        assert in_fixture(tmp_path) == "ok"
    assert in_build(tmp_path).splitlines()[1:] == [f"Warning: agent/app.py:10: {caught[0].message}"]


def test_a_module_named_like_a_pinned_package_is_refused(tmp_path):
    write(tmp_path, {"agent/app.py": app(), "agent/yaml.py": "", "agent/requirements.txt": "pyyaml==6"})
    assert "yaml.py has the name of one of its packages" in last_line(in_fixture, tmp_path)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_module_that_lambdas_python_has_dropped_is_named(tmp_path):
    write(tmp_path, {"agent/app.py": app("import imghdr")})
    with pytest.raises((UserWarning, ImportError), match="which no longer has it"):  # as this Python has it
        in_fixture(tmp_path)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("pins", [{}, {"agent/requirements.txt": "PyYAML==6"}])
def test_there_is_no_warning_of_a_pinned_package_or_in_a_folder_with_no_pins(tmp_path, pins):
    assert in_fixture(write(tmp_path, {"agent/app.py": app("import yaml"), **pins})) == "ok"


@pytest.mark.parametrize("name", ["agent.py", "yaml.py", "chunk.py", "functions/words.py", "worker.py"])
def test_the_agents_own_module_comes_first_whatever_this_machine_has_loaded(tmp_path, monkeypatch, dev, name):
    module = name.removesuffix(".py").replace("/", ".")
    monkeypatch.setitem(sys.modules, top := module.partition(".")[0], other := ModuleType(top))
    files = {"agent/app.py": app(f"from {module} import WORD", "return WORD"), f"agent/{name}": "WORD = 'ok'"}
    assert in_fixture(write(tmp_path, files | NO_PACKAGES)) == "ok"
    assert sys.modules[top] is other
    assert on_dev(dev, tmp_path) is None


def test_a_folder_that_the_agent_adds_to_the_path_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    imports = "import sys\nsys.path.insert(0, __file__.replace('app.py', 'lib'))\nfrom vendored import WORD"
    files = {"agent/app.py": app(imports, "return WORD"), "agent/lib/vendored.py": "WORD = 'ok'"}
    assert in_fixture(write(tmp_path, files | NO_PACKAGES)) == "ok"
    assert "vendored" not in sys.modules


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_editable_local_package_may_be_imported_once_it_is_pinned(tmp_path, monkeypatch):
    source = tmp_path / "shared"
    files = {
        "agent/app.py": app("from editable_style import WORD", "return WORD"),
        "shared/src/editable_style.py": "WORD = 'ok'",
        "site/style-1.0.dist-info/direct_url.json": f'{{"url": "{source.as_uri()}"}}',
    }
    write(tmp_path, files | NO_PACKAGES)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.syspath_prepend(source / "src")
    with pytest.warns(UserWarning, match="No module named 'editable_style'"):
        in_fixture(tmp_path)
    assert in_fixture(write(tmp_path, {"agent/requirements.txt": "-e ./shared"})) == "ok"


def test_programs_are_on_the_path_and_everything_is_put_back(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    before = builtins.__import__, list(sys.path), list(sys.meta_path), os.defpath
    write(tmp_path, {"agent/app.py": app("import shutil", "return shutil.which('finch-agent')")})
    assert in_fixture(tmp_path) == shutil.which("finch-agent", path=sysconfig.get_path("scripts"))
    assert (builtins.__import__, sys.path, sys.meta_path, os.environ["PATH"]) == before


def test_a_traceback_goes_straight_from_one_module_to_the_next(tmp_path):
    write(tmp_path, {"agent/app.py": app("import tools"), "agent/tools.py": "1 / 0"})
    with pytest.raises(ZeroDivisionError) as failure:
        in_fixture(tmp_path)
    frames = traceback.extract_tb(failure.tb)
    assert [Path(frame.filename).name for frame in frames[-2:]] == ["app.py", "tools.py"]


@can_import
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("raise RuntimeError('broken')", "RuntimeError: broken"),
        ("open(__file__.replace('app.py', '.prompt'))", "FileNotFoundError"),
        ("import importlib; importlib.import_module('yaml')", "No module named 'yaml'"),
        ("del agent", "must have the line `agent = Agent()`"),
    ],
)
def test_the_build_stops_for_a_failure_that_no_deploy_would_mend(tmp_path, code, words):
    write(tmp_path, {"agent/app.py": app() + code, "agent/.prompt": ""})
    assert words in last_line(in_build, tmp_path)


@can_import
@pytest.mark.parametrize(
    "code",
    [
        "import os; os.environ['ARCHIVE']",
        "import os; os.getenv('API_KEY').strip()",
        "import boto3; boto3.client('s3').list_buckets()",
    ],
)
def test_the_build_only_warns_of_what_a_stack_may_supply(tmp_path, code):
    assert in_build(write(tmp_path, {"agent/app.py": app(code)})).startswith("Warning: ")


@can_import
def test_the_import_has_the_agents_secrets_and_shows_none(tmp_path):
    files = {
        "agent/app.py": app("import os; KEY = os.environ['KEY']"),
        "agent/.env": "\ufeffKEY=sk-$private\r\n",
    }
    assert in_build(write(tmp_path / "good", files)).startswith("The built agent imports")
    files["agent/app.py"] += "raise ValueError(KEY)"
    assert last_line(in_build, write(tmp_path / "bad", files)) == "ValueError: [secret]"
