"""Every example of the last release, unchanged, passes its own tests on today's runtime."""

import io
import subprocess
import tarfile

import pytest

from tests.long import long_except
from tests.slow.test_examples import BIN, run
from tests.tools import ROOT

RELEASE = "690d5f3"
NAMES = [
    *("bedrock-chat", "four-modes", "langgraph-menu", "openai-agents-trip", "openai-chat"),
    *("pydantic-ai-report", "pydantic-direct", "render-job", "strands-bedrock", "three-offers"),
]


@pytest.mark.parametrize("name", long_except(NAMES, "render-job", "four-modes"))
def test_it_passes_its_tests(name, tmp_path):
    archive = subprocess.run(["git", "archive", f"{RELEASE}:examples/{name}"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the project lacks the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(agent := tmp_path / "agent", filter="data")
    options = "--quiet", "--python", BIN / "python", "--target", (packages := tmp_path / "packages")
    run(BIN / "uv", "pip", "install", *options, "-r", agent / "requirements.txt")
    run(BIN / "pytest", "--rootdir", tmp_path, agent, PYTHONPATH=str(packages))
    if name == "render-job":  # its clean-up after a cancel makes requests outside any step
        tests = "tests/slow/examples/through_sdks.py", "-k", "TestRenderJob"
        run(BIN / "pytest", *tests, PYTHONPATH=str(packages), EXAMPLE=str(agent))
