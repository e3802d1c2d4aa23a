"""The command, and its report."""

import time
from collections import Counter

import click

from benchmarks.soak.memory import FEWEST_TASKS
from benchmarks.soak.plans import draw
from benchmarks.soak.run import SETTLED_SHARE, Soak
from finch_devkit.ready import WIRES

ROWS = {
    "correct": "Tasks that ended correctly",
    "completed": "  completed",
    "failed": "  failed, as planned",
    "in doubt": "  failed, after a kill in an effect",
    "canceled": "  canceled, as planned",
    "held": "    in a running step",
    "most at once": "Most tasks at once",
    "executions": "Executions that succeeded",
    "duplicates": "Duplicate dispatches",
    "agents killed": "Agents' processes killed",
    "before once": "  just before a once tool",
    "in once": "  inside one",
    "after once": "  just after one",
    "workers killed": "Workers killed at an arbitrary moment",
    "model errors": "Model calls refused or broken off",
    "streams refused": "  streams refused or left unanswered",
    "streams broken": "  streams broken off half way",
    "dynamodb": "Calls refused by an outage of DynamoDB",
    "s3": "  of S3",
    "states": "  of Step Functions",
    "lambda": "  of Lambda",
    "files": "  of Finch's files",
    "deploys": "Deploys",
    "import": "  runs that met a broken release",
    "across releases": "  tasks that ran before and after one",
    "callback refused": "Callbacks refused or left unanswered",
    "callback taken": "Callbacks acknowledged",
    "answer taken": "Questions answered",
    "in place": "Waits that ended in place",
    "paused": "Waits that paused their task",
    "files checked": "Files whose hash was checked",
    "steps": "Steps saved",
    "calls": "Model calls saved",
    "model replies": "Model calls paid for",
    "streams": "  streamed",
    "requests": "HTTP requests saved",
    "mcp": "MCP reads and purchases saved",
    "http basket": "Baskets bought after a replay, over HTTP",
    "stdio basket": "  on stdio",
    "once": "Once tools saved",
    "once twice": "Once tools that began twice",
    "payments": "Payments taken",
    "resent": "  sent again under their key",
    "paid twice": "  taken twice",
    "retried": "Unsaved work that ran again after a kill",
    "run again": "Saved work that ran again",
    "shared imports": "Processes that served several orders",
    "looks": "Looks for a marker as a run began",
    "carried": "Requests searched for markers",
    "sightings": "Sightings of another order's marker",
}


@click.command(context_settings={"show_default": True})
@click.option("--tasks", type=click.IntRange(1, 2000), default=1000, help="How many tasks to buy.")
@click.option("--at-once", type=click.IntRange(1, 30), default=20, help="How many are under way together.")
@click.option("--seed", default=1, help="Fixes what each task does, and the faults planned for it.")
@click.option("--wire", type=click.Choice(WIRES), default=WIRES[0], help="Finch's protocol family.")
@click.option("--minutes", type=click.IntRange(1, 120), default=30, help="When to give up.")
def main(tasks: int, at_once: int, seed: int, wire: str, minutes: int) -> None:
    """Buy many tasks on the local stack through duplicates, kills, cancels, outages and deploys.

    Checks every ending, call, payment, file and marker, and exits with 1 if any is wrong.
    It uses loopback only.
    """
    click.echo(f"{tasks} tasks, {at_once} at a time, on {wire}, with seed {seed}.")
    started, soak = time.monotonic(), Soak(draw(tasks, seed), at_once, minutes * 60)
    soak.run(wire, on_task=lambda: click.echo(".", nl=False, err=True))
    click.echo(err=True)
    _print_counts(soak.counts)
    _print_memory(soak)
    for problem in soak.problems:
        click.echo(problem, err=True)
    click.echo(f"{'FAILED' if soak.problems else 'Passed'} in {time.monotonic() - started:.0f} s.")
    raise SystemExit(1 if soak.problems else 0)


def _print_counts(counts: Counter[str]) -> None:
    for key, label in ROWS.items():
        click.echo(f"{label:<44}{counts[key]:>6,d}")


def _print_memory(soak: Soak) -> None:
    click.echo(f"MB of the largest process, after {SETTLED_SHARE:.0%} of the tasks and at the end:")
    for kind, size in sorted(soak.memory_before.items()):
        click.echo(f"  {kind:<35}{size:>6.1f} {soak.memory_after.get(kind, 0):>6.1f}")
    if not soak.judges_memory:
        click.echo(f"The check of memory was skipped: it needs Linux and {FEWEST_TASKS} tasks.")


if __name__ == "__main__":
    main()
