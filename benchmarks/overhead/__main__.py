"""Measure the built functions, print the tables and write benchmarks/latest.json."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from pathlib import Path

import click
from rich.console import Console

from benchmarks.overhead import (
    costs,
    growth,
    long_orders,
    other_calls,
    pictures,
    report,
    saving,
    speed,
    waits,
)
from benchmarks.overhead.contenders import Bench

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)
GROUPS: dict[str, Callable[[Bench], report.Findings]] = {
    "requests": speed.requests,
    "agent": speed.agent,
    "saved": saving.saved_calls,
    "others": other_calls.added,
    "picture": pictures.peak,
    "pauses": growth.paused,
    "growth": growth.tenfold,
    "history": long_orders.tenfold,
    "waits": waits.start_and_cancel,
    "replay": waits.replay,
    "large": waits.large_agent,
    "cost": costs.quick_calls,
    "order": costs.typical_order,
}


@click.command(context_settings={"show_default": True})
@click.option("--python", type=EXISTING, required=True, help="A Python 3.13 interpreter.")
@click.option("--build", type=EXISTING, default=".aws-sam/build", help="What `sam build` made.")
@click.option("--rounds", type=click.IntRange(1), default=15, help="Fresh processes for each measure.")
@click.option("--only", type=click.Choice(GROUPS), multiple=True, help="Keeps the other groups' old figures.")
@click.option(
    "--order-seconds", type=click.IntRange(1, 1200), default=600, help="The typical order's length."
)
@click.option("--output", type=Path, default=Path(__file__).parents[1] / "latest.json")
def main(
    python: Path, build: Path, rounds: int, only: tuple[str, ...], order_seconds: int, output: Path
) -> None:
    """Compare this template with a bare handler, a usual SAM project and DBOS."""
    if sys.platform != "linux":
        raise click.ClickException("The built layers hold Linux wheels, so this runs only on Linux.")
    console, names = Console(highlight=False), only or tuple(GROUPS)
    figures = json.loads(output.read_bytes()) if only and output.exists() else {}
    # ThreadPool's thread is a daemon, so that Ctrl-C does not wait ten minutes for the order.
    with tempfile.TemporaryDirectory(prefix="finch-bench-") as scratch, ThreadPool(1) as beside:
        bench = Bench(python, build, Path(scratch), rounds, order_seconds)
        order = beside.apply_async(GROUPS["order"], [bench]) if "order" in names else None
        for name in sorted(names, key=list(GROUPS).index):
            began = time.monotonic()
            findings = order.get() if order and name == "order" else GROUPS[name](bench)
            console.print(findings.table, f"{name} took {time.monotonic() - began:.0f} s\n")
            figures |= findings.figures
            output.write_text(json.dumps(figures, indent=2) + "\n")
    console.print(report.summary(figures))


main()
