"""The peak memory of a task whose model calls all carry one large picture, with them saved and not.

The agent has no framework, whose own memory would flatter the ratio, and with `autosave=False` no code of
ours sees its calls. Each task gets a cold worker, which is measured while the task waits for an answer, since
an order's process ends with its run.
"""

from contextlib import ExitStack, closing
from statistics import median

from rich.table import Table

from benchmarks.model import ModelServer
from benchmarks.overhead.analyst import Analyst
from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import PICTURE
from benchmarks.overhead.report import Findings

CALLS, BYTES = 40, 20_000_000
WAYS = ("unsaved", "saved")


def peak(bench: Bench) -> Findings:
    with ExitStack() as running:
        model = running.enter_context(closing(ModelServer(Analyst())))
        ours = {way: bench.ours(PICTURE, "framework", model.variables | {"BENCH_WAY": way}) for way in WAYS}
        deployed = {way: Deployment(ours[way], running, tasks=True) for way in WAYS}
        rounds = [{way: _peak_mb(deployed[way], way) for way in WAYS} for _ in range(min(bench.rounds, 2))]
    peaks = {way: median(each[way] for each in rounds) for way in WAYS}
    table = Table("", "Peak MB", title=f"{CALLS} calls that carry {BYTES // 10**6} MB")
    for way, size in peaks.items():
        table.add_row(way, f"{size:.0f}")
    return Findings({"saved_peak_vs_unsaved": peaks["saved"] / peaks["unsaved"]}, table)


def _peak_mb(deployment: Deployment, way: str) -> float:
    deployment.go_cold("worker")
    with deployment.recording() as invocations:
        task = deployment.finch.task("Look", parameters={"calls": CALLS, "bytes": BYTES})
        task.wait_for_callback("input_required", timeout=300)
        size = deployment.peak_mb("worker")
        task.answer("No.")
        task.wait_for_callback("completed")
    writes = sum(call.operation == "PutItem" for each in invocations for call in each.calls)
    if (writes >= CALLS) != (way == "saved"):
        raise RuntimeError(f"the {way} task made {writes} writes")
    return size
