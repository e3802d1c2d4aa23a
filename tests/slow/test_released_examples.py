"""The last release's examples, unchanged, pass their own tests on today's runtime, but for `CHANGED`."""

import io
import subprocess
import tarfile
from functools import partial

import pytest

from tests.long import long_except
from tests.slow.test_examples import BIN, run
from tests.tools import ROOT

RELEASE = "690d5f3"
NAMES = [
    *("bedrock-chat", "four-modes", "langgraph-menu", "openai-agents-trip", "openai-chat"),
    *("pydantic-ai-report", "pydantic-direct", "render-job", "strands-bedrock", "three-offers"),
]
# Each of these tests expects what has been changed on purpose. The words are those of its upgrade step.
CHANGED = {
    "strands-bedrock": (
        "test_a_file_in_another_encoding_ends_the_order_before_another_model_call",
        "expects `text()` to refuse UTF-16",
    )
}


@pytest.mark.parametrize("name", long_except(NAMES, "render-job", "four-modes"))
def test_it_passes_its_tests(name, tmp_path):
    archive = subprocess.run(["git", "archive", f"{RELEASE}:examples/{name}"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the project lacks the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(agent := tmp_path / "agent", filter="data")
    options = "--quiet", "--python", BIN / "python", "--target", (packages := tmp_path / "packages")
    run(BIN / "uv", "pip", "install", *options, "-r", agent / "requirements.txt")
    own_tests = partial(run, BIN / "pytest", "--rootdir", tmp_path, agent, PYTHONPATH=str(packages))
    if name in CHANGED:
        test, upgrade_step = CHANGED[name]
        assert upgrade_step in (ROOT / "CHANGELOG.md").read_text()
        own_tests("-k", f"not {test}")
        with pytest.raises(AssertionError, match="1 failed"):
            own_tests("-k", test, "--tb=line")
    else:
        own_tests()
    if name == "render-job":  # its clean-up after a cancel makes requests outside any step
        tests = "tests/slow/examples/through_sdks.py", "-k", "TestRenderJob"
        run(BIN / "pytest", *tests, PYTHONPATH=str(packages), EXAMPLE=str(agent))
