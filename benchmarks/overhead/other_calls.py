"""What saving adds to a request, an MCP call, a reading of the clock, and a step among 1,000 files.

Each is done in a task once and then many times, with `autosave` on and off, and the worker's CPU time is
compared. The single go takes out what a task costs anyway, such as starting its MCP server. A step is saved
either way, so its figure is that of looking through the working folder and storing the one changed file.
"""

from contextlib import ExitStack, closing
from statistics import median

from rich.table import Table

from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import OTHERS
from benchmarks.overhead.report import Findings
from finch_devkit.stack import web

# By key: the task's text, and how many more times than once it is done.
KINDS = {
    "saved_http_read_ms": ("HTTP GET", 50),
    "saved_http_effect_ms": ("HTTP POST", 50),
    "saved_mcp_call_ms": ("MCP call", 200),
    "saved_clock_reading_ms": ("Clock reading", 5000),
    "saved_file_step_ms": ("Step that changes a file", 20),
}
PRICES = b"This item costs nine dollars. " * 34  # 1 kB


def added(bench: Bench) -> Findings:
    figures, table = {}, Table("For each", "ms of CPU, unsaved", "added", "AWS calls added", title="Saving")
    with ExitStack() as running:
        shop = running.enter_context(closing(web.Server(0)))
        shop.serve(lambda _: web.Reply(200, body=PRICES))
        variables = ({"BENCH_SHOP": shop.url, "BENCH_WAY": way} for way in ("unsaved", "saved"))
        both = [Deployment(bench.ours(OTHERS, "framework", each), running, tasks=True) for each in variables]
        for key, (text, times) in KINDS.items():
            for deployment in both:
                _use(deployment, text, 1)  # the worker learns its modules
            rounds = [[_each(each, text, times) for each in both] for _ in range(min(bench.rounds, 3))]
            figures[key], calls = (median(on[n] - off[n] for off, on in rounds) for n in range(2))
            unsaved = median(off[0] for off, _ in rounds)
            table.add_row(text, f"{unsaved:.3f}", f"{figures[key]:.3f}", f"{calls:.3f}")
    return Findings(figures, table)


def _each(deployment: Deployment, text: str, times: int) -> list[float]:
    one, many = (_use(deployment, text, count) for count in (1, 1 + times))
    return [(more - less) / times for less, more in zip(one, many, strict=True)]


def _use(deployment: Deployment, text: str, times: int) -> tuple[float, float]:
    """The worker's milliseconds of CPU, and its calls to AWS."""
    with deployment.recording() as invocations:
        task = deployment.finch.task(text, parameters={"times": times})
        task.wait_for_callback("completed", timeout=300)
    runs = [each for each in invocations if each.function.name == "worker"]
    return sum(run.cpu_seconds for run in runs) * 1000, sum(len(run.calls) for run in runs)
