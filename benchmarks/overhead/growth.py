"""How what a call uses grows when it has ten times as much of one thing."""

from collections.abc import Callable
from contextlib import ExitStack
from statistics import median

from rich.table import Table

from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import WORKLOAD
from benchmarks.overhead.report import Findings
from finch_devkit.simulator import Finch

Work = Callable[[Finch, int], object]


def _body(finch: Finch, characters: int) -> None:
    text = "报告 ok " * (characters // 6)
    if finch.conversation().say(text).text != text:
        raise RuntimeError("the turn did not return its text")


def _task(parameter: str) -> Work:
    def work(finch: Finch, count: int) -> None:
        finch.task("Count", parameters={parameter: count}).wait_for_callback("completed", timeout=300)

    return work


# A usual amount, erring high: a fixed cost that is large beside it would hide the growth.
USUAL: dict[str, tuple[Work, int]] = {
    "body": (_body, 10_000),
    "steps": (_task("steps"), 30),
    "events": (_task("events"), 10),
}


def tenfold(bench: Bench) -> Findings:
    """With `WaitSeconds=0`, so that the steps are replayed too."""
    rounds = min(bench.rounds, 3)
    with ExitStack() as running:
        deployment = Deployment(bench.ours(WORKLOAD), running, tasks=True, replays=True)
        growth = {}
        for name, (work, amount) in USUAL.items():
            deployment.go_cold()
            _use(deployment, work, amount, 1)
            usual, large = (_use(deployment, work, each, rounds) for each in (amount, 10 * amount))
            growth[name] = large[0] / usual[0], large[1] / usual[1]
    table = Table("Ten times the", "CPU time", "Peak memory", title="Growth")
    for name, ratios in growth.items():
        table.add_row(name, *(f"x {ratio:.2f}" for ratio in ratios))
    return Findings({"tenfold_growth": max(map(max, growth.values()))}, table)


def paused(bench: Bench) -> Findings:
    with ExitStack() as running:
        deployment = Deployment(bench.ours(WORKLOAD), running, tasks=True, replays=True)
        _, few, many = (_replays(deployment, steps) for steps in (1, 10, 100))
    table = Table(
        "The worker's", "10 steps", "100 steps", "Growth", title="Steps of 100 KB, each with a pause"
    )
    for name in few:
        table.add_row(name, f"{few[name]:,.0f}", f"{many[name]:,.0f}", f"x {many[name] / few[name]:.2f}")
    growth = max(many[name] / few[name] for name in ("bytes read", "AWS calls"))
    return Findings({"tenfold_paused_growth": growth}, table)


def _replays(deployment: Deployment, steps: int) -> dict[str, float]:
    with deployment.recording() as invocations:
        _task("pauses")(deployment.finch, steps)
    runs = [each for each in invocations if each.function.name == "worker"]
    if len(runs) <= steps:
        raise RuntimeError(f"{steps} pauses made only {len(runs)} runs")
    return {
        "bytes read": sum(call.bytes_read for run in runs for call in run.calls),
        "AWS calls": sum(len(run.calls) for run in runs),
        "ms of CPU": sum(run.cpu_seconds for run in runs) * 1000,
    }


def _use(deployment: Deployment, work: Work, amount: int, rounds: int) -> tuple[float, float]:
    """The CPU time of all functions together, and the peak memory of the largest."""
    seconds, peaks = [], []
    for _ in range(rounds):
        with deployment.recording() as invocations:
            work(deployment.finch, amount)
        seconds.append(sum(each.cpu_seconds for each in invocations))
        peaks.append(max(each.peak_mb for each in invocations))
    return median(seconds), max(peaks)
