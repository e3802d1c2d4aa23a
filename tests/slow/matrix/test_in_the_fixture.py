"""Runs the files of in_the_fixture/ in one process, since importing the frameworks takes most of the time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.long import long_except
from tests.slow.matrix.rig import packages
from tests.tools import ROOT

FILES = sorted(
    each for each in Path(__file__).with_name("in_the_fixture").glob("*.py") if each.stem != "conftest"
)


@pytest.mark.parametrize("marks", long_except(["not long", "long"], "not long"))
def test_approvals_call_ids_and_what_a_maker_keeps(marks):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-m", marks, *FILES]
    variables = os.environ | {"PYTHONPATH": packages()}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
