"""One round of the groups of `make bench` that need no packages. Only counts are checked, never times."""

import json
import shutil
import subprocess
import sys

import pytest

from benchmarks.overhead import usage
from benchmarks.overhead.report import TARGETS
from tests.deploy.projects import make_project, run, sam_build
from tests.tools import ROOT, tool

GROUPS = ("requests", "pauses", "growth", "waits", "cost", "order", "history")
NEED_A_FRAMEWORK = {
    "cold_agent_vs_floor",
    "warm_agent_vs_cold",
    "saved_call_cpu_vs_dbos",
    "aws_calls_saved_call",
    "answer_to_model_call_seconds",
    "saved_peak_vs_unsaved",
}
# From a thread, it starts a process that holds 50 MB for a moment and uses 0.3 s of CPU.
FAMILY = """
import subprocess, sys, threading

WORK = "import time; b'x' * 50_000_000\\nwhile time.process_time() < 0.3: pass\\nprint(flush=True); input()"
thread = threading.Thread(target=subprocess.run, args=[[sys.executable, "-c", WORK]])
thread.start()
thread.join()
print(flush=True)
input()
"""


@pytest.mark.long
def test_benchmark_measures_on_a_real_build(tmp_path):
    project = make_project(tmp_path / "project")
    shutil.copy(ROOT / "benchmarks/overhead/workload/app.py", project / "agent")
    build = sam_build(project)
    options = ["--python", tool("python3.13"), "--build", build, "--output", tmp_path / "figures.json"]
    options += ["--rounds=1", "--order-seconds=10", *(f"--only={name}" for name in GROUPS)]
    run(sys.executable, "-m", "benchmarks.overhead", *options, cwd=ROOT)
    figures = json.loads((tmp_path / "figures.json").read_bytes())
    assert TARGETS.keys() - figures.keys() == NEED_A_FRAMEWORK
    calls = [figures.pop(f"aws_calls_{name}") for name in ("refused", "poll", "turn", "accept")]
    assert calls == [0, 2, 3, 3]
    assert figures.pop("replays_typical_order") == 0
    assert figures["usd_typical_order"] > figures["usd_per_task"]
    assert min(figures.values()) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_process_below_counts_while_it_lives_and_its_time_still_counts_when_it_has_ended():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FAMILY], bufsize=0, **pipes) as parent:
        parent.stdout.readline()
        living, peak = usage.cpu_below(parent.pid), usage.peak_mb(parent.pid)
        parent.stdin.write(b"\n")
        parent.stdout.readline()
        ended = usage.cpu_below(parent.pid)
        parent.stdin.write(b"\n")
    assert living >= 0.3 and ended >= 0.28  # less two clock ticks
    assert 55 < peak < 100
