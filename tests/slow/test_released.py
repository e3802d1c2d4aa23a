"""The programs of earlier releases that need a framework. Those that need none run from tests/released."""

import os
import subprocess
import sys

import pytest

from tests.tools import ROOT, installed


@pytest.mark.parametrize(
    "tests", sorted(ROOT.glob("tests/released/*/through_sdk.py")), ids=lambda path: path.parent.name
)
def test_a_released_program_works_through_its_real_sdk(tests):
    variables = os.environ | {"PYTHONPATH": str(installed("frameworks/agents").parent)}
    command = sys.executable, "-m", "pytest", tests
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
