"""The tests of each client, through aiohttp, which only the frameworks' folder has."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.long import long_except
from tests.tools import ROOT, installed

OLDEST = {"aiohttp": "aiohttp==3.12.1", "httpx": "httpx==0.27.0", "urllib3": "urllib3==2.2.0"}
TRIED = [("frameworks", "aiohttp"), ("mcp-1.30.0", "mcp"), ("mcp-2.0.0", "mcp")]


def run_through(client, *folders):
    chosen = f"by_{client}" + " or by_requests" * (client == "urllib3")
    run(["tests/saving", "tests/models/test_unlisted.py", "tests/models/test_signatures.py"], chosen, folders)


def run(files, chosen, folders):
    command = sys.executable, "-m", "pytest", "-q", "--tb=short", *files, "-k", chosen
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def overlay(pin, folder):
    uv = Path(sys.executable).with_name("uv")
    options = "--quiet", "--no-deps", "--python", sys.executable, "--target", folder
    subprocess.run([uv, "pip", "install", *options, pin], check=True)
    return folder, installed("frameworks/aiohttp").parent


def test_requests_are_saved_through_aiohttp():
    run_through("aiohttp", installed("frameworks/aiohttp").parent)


@pytest.mark.parametrize(("packages", "chosen"), long_except(TRIED, TRIED[0]))
def test_a_trial_sends_no_effect_through_other_packages(packages, chosen):
    run(["tests/trial/test_effects.py"], chosen, [installed(f"{packages}/mcp").parent])


@pytest.mark.parametrize("client", long_except(OLDEST, "aiohttp"))
def test_and_through_the_oldest_version_that_we_claim(client, tmp_path):
    run_through(client, *overlay(OLDEST[client], tmp_path))


def test_an_older_aiohttp_fails_the_order_and_says_why(tmp_path):
    folders = overlay("aiohttp==3.11.18", tmp_path)
    with pytest.raises(AssertionError, match=r"aiohttp 3\.11\.18 cannot be saved: 3\.12\.1 or later"):
        run_through("aiohttp and sent_once", *folders)
