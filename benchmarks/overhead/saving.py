"""What durability adds to each model call of one OpenAI Agents run: ours, and DBOS's on SQLite.

Both save the model calls and not the tool, which only makes a string. Each round runs the agent plain, under
DBOS and under us, and the plain run's CPU time is taken from that of the other two in the same round.
SQLite works inside DBOS's process and so counts, while DynamoDB's own work does not, nor does any waiting.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

from rich.table import Table

from benchmarks.model import ModelServer
from benchmarks.overhead.analyst import SUMMARY, Analyst, prompt
from benchmarks.overhead.contenders import Bench, Contender
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import FRAMEWORK
from benchmarks.overhead.meter import Meter
from benchmarks.overhead.process import Invocation, Process
from benchmarks.overhead.report import Findings
from finch_devkit.stack.blueprint import Function

CALLS = 100


def saved_calls(bench: Bench) -> Findings:
    with ExitStack() as running:
        model = running.enter_context(closing(ModelServer(analyst := Analyst())))
        ours, theirs = (bench.ours(FRAMEWORK, pins, model.variables) for pins in ("framework", "dbos"))
        plain, dbos = (
            _start(bench.rival("plain", ours), running),
            _start(bench.rival("durable", theirs), running),
        )
        ways: dict[str, Callable[[], Invocation]] = {
            "plain": partial(_run, plain),
            "DBOS": partial(_run, dbos),
            "ours": partial(_task, Deployment(ours, running, tasks=True)),
        }
        rounds = [{name: way() for name, way in ways.items()} for _ in range(bench.rounds + 1)]
        saved = json.loads(dbos.invoke("{}").result)
    if saved != [CALLS] * len(rounds) or len(analyst.called_at) != CALLS * len(ways) * len(rounds):
        raise RuntimeError(f"the model had {len(analyst.called_at)} calls, and DBOS saved {saved}")
    return _findings(rounds[1:])


def _findings(rounds: list[dict[str, Invocation]]) -> Findings:
    table = Table(
        "For each call", "ms of CPU", "added", "least", "most", title=f"A run of {CALLS} model calls"
    )
    added = {}
    for name in rounds[0]:
        whole = median(each[name].cpu_seconds for each in rounds)
        more = [each[name].cpu_seconds - each["plain"].cpu_seconds for each in rounds]
        added[name] = median(more)
        table.add_row(name, *(f"{s * 1000 / CALLS:.2f}" for s in (whole, added[name], min(more), max(more))))
    if min(added["ours"], added["DBOS"]) <= 0:
        raise RuntimeError("saving seemed to cost nothing, so this machine is too noisy: try more --rounds")
    figures = {
        "saved_call_cpu_vs_dbos": added["ours"] / added["DBOS"],
        "aws_calls_saved_call": max(len(each["ours"].calls) for each in rounds) / CALLS,
    }
    return Findings(figures, table)


def _start(rival: Contender, running: ExitStack) -> Process:
    function = rival.build(Function("rival", "", "", 900, 1024, (), {}), runs_agent=True)
    return running.enter_context(closing(Process(rival.python, function, Meter("", None))))


def _run(process: Process) -> Invocation:
    return process.invoke(json.dumps({"text": prompt(CALLS)}))


def _task(deployment: Deployment) -> Invocation:
    """The worker's whole invocation, from taking the task to storing its ending."""
    with deployment.recording() as invocations:
        ending = deployment.finch.task(prompt(CALLS)).wait_for_callback(timeout=300)
    if ending.text != SUMMARY:
        raise RuntimeError(f"the task failed: {ending.error}")
    (worker,) = (each for each in invocations if each.function.name == "worker")
    return worker
