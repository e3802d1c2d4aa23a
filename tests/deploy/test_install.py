"""finch-agent, installed away from the checkout."""

import sys
import zipfile

import pytest

from tests.deploy.projects import attempt, commit, git, make_project, run
from tests.long import long_except
from tests.tools import ROOT

UV = (sys.executable, "-m", "uv", "--quiet")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    make_project(folder, ROOT / "examples" / "four-modes")
    git(folder, "init")
    commit(folder, "Release")
    (folder / "agent" / ".env").write_text("KEY=private\n")
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built by way of the sdist, as a release is."""
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=long_except(["wheel", "git"], "wheel"))
def installed(request, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    package = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{source.as_uri()}"
    run(*UV, "venv", "--python", sys.executable, cwd=folder)
    run(*UV, "pip", "install", "--python", ".venv", package, cwd=folder)
    return folder / ".venv" / "bin" / "finch-agent"


def test_wheel_holds_the_project_and_nothing_that_git_ignores(wheel, source):
    prefix = "finch_devkit/_project/"
    with zipfile.ZipFile(wheel) as archive:
        bundled = {name.removeprefix(prefix) for name in archive.namelist() if name.startswith(prefix)}
    assert bundled == set(git(source, "ls-files", "-z").strip("\0").split("\0"))


def test_demo_passes_in_an_empty_folder(installed, tmp_path):
    run(installed, "demo", cwd=tmp_path)


def test_new_project_passes_its_demo(installed, source, tmp_path):
    run(installed, "new", "my agent", cwd=tmp_path)
    project = tmp_path / "my agent"
    run("make", "demo", f"PYTHON={sys.executable}", cwd=project)
    assert git(project, "ls-files", "--others", "--exclude-standard") == git(source, "ls-files")

    # Neither gets as far as AWS.
    assert "has no name yet" in attempt("make", "deploy", cwd=project, STACK="from-the-shell").stdout
    assert "'my agent' cannot name a stack" in attempt("make", "deploy", "STACK=my agent", cwd=project).stdout
