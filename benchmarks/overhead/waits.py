"""How long a buyer waits, by the clock. The emulator stands in for AWS here, so its own speed counts."""

import os
import random
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Literal
from zipfile import ZipFile

from rich.table import Table

from benchmarks.model import ModelServer
from benchmarks.overhead.analyst import Analyst, prompt
from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import FRAMEWORK, LARGE, WORKLOAD
from benchmarks.overhead.report import Findings
from finch_agent.durable.waiting import TICK_SECONDS
from finch_agent.service.tasks.supervision import WATCH_SECONDS
from finch_devkit.project.build.artifacts import MB, size_of

Worker = Literal["in place", "warm", "cold"]

PATIENCE = 300
USUAL_CALLS, MANY_CALLS = 10, 200


def start_and_cancel(bench: Bench) -> Findings:
    with ExitStack() as running:
        deployment = Deployment(bench.ours(WORKLOAD), running, tasks=True)
        starts = [_first_step(deployment) for _ in range(bench.rounds + 2)][2:]
        _cancel(bench, deployment, "step", 0)  # starts the function that takes it
        # A cancel is heard at the worker's next look, so these are sent at each stage between two looks.
        stages = min(bench.rounds, 6)
        delays = [WATCH_SECONDS * (0.05 + n / stages) for n in range(stages)]
        step, thread = (
            [_cancel(bench, deployment, where, d) for d in delays] for where in ("step", "thread")
        )
    figures = {
        "dispatch_to_step_seconds": median(starts),
        "cancel_step_seconds": max(step),
        "cancel_thread_seconds": max(thread),
    }
    rows = {
        "dispatch to first step": starts,
        "cancel of a step": step,
        "cancel of a step in a thread": thread,
    }
    return Findings(figures, _table("A warm worker", rows))


def replay(bench: Bench) -> Findings:
    """A task waits in place, as it does by default, or pauses and is replayed, with `WaitSeconds=0`."""
    with ExitStack() as running:
        model = running.enter_context(closing(ModelServer(analyst := Analyst())))
        ours = bench.ours(FRAMEWORK, "framework", model.variables)
        staying = Deployment(ours, running, tasks=True)
        _resume(staying, analyst, 1, "in place")
        in_place = [_resume(staying, analyst, MANY_CALLS, "in place") for _ in range(min(bench.rounds, 5))]
        pausing = Deployment(ours, running, tasks=True, replays=True)

        def resumed(calls: int, worker: Worker, rounds: int) -> list[float]:
            return [_resume(pausing, analyst, calls, worker) for _ in range(min(bench.rounds, rounds))]

        resumed(1, "warm", 2)
        warm = resumed(USUAL_CALLS, "warm", 9)
        bare, many = resumed(1, "cold", 3), resumed(MANY_CALLS, "cold", 3)
    rows = {
        f"in place, with {MANY_CALLS} saved calls": in_place,
        f"warm, with {USUAL_CALLS} saved calls": warm,
        "cold, with 1 saved call": bare,
        f"cold, with {MANY_CALLS} saved calls": many,
    }
    figures = {
        "answer_to_model_call_seconds": median(in_place),
        "warm_replay_seconds": median(warm),
        "cold_replay_seconds": median(many),
    }
    return Findings(figures, _table("From an answer to OpenAI Agents' next model call", rows))


def large_agent(bench: Bench) -> Findings:
    ours = bench.ours(LARGE, "large", {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})  # or it fetches its prices
    (path,) = ours.agent_layer.parent.glob("*.zip")
    with ZipFile(path) as archive:
        size = (sum(entry.file_size for entry in archive.infolist()) + size_of(ours.runtime_layer)) / MB
    with ExitStack() as running:
        deployment = Deployment(ours, running, tasks=True)
        runs = [_cold_task(deployment) for _ in range(min(bench.rounds, 3) + 1)][1:]
    whole, importing = ([run[n] for run in runs] for n in range(2))
    title = f"litellm: {size:.0f} MiB with the runtime, archive {path.stat().st_size / MB:.0f}"
    table = _table(title, {"a cold worker's first task": whole, "of which the import": importing})
    return Findings({"cold_large_agent_seconds": median(whole), "large_agent_mib": size}, table)


def _first_step(deployment: Deployment) -> float:
    dispatch = deployment.finch.build("task", "Start", parameters={"clock": True})
    with deployment.recording():
        sent_at = time.time()
        return float(deployment.finch.start(dispatch).wait_for_callback("completed").text) - sent_at


def _cancel(bench: Bench, deployment: Deployment, where: str, delay: float) -> float:
    """From sending the cancel to the step's last sign of life."""
    pulse = Path(bench.scratch, os.urandom(8).hex())
    with deployment.recording():
        task = deployment.finch.task("Go on", parameters={where: str(pulse)})
        while not pulse.exists():
            if task.latest and task.latest.ended:
                raise RuntimeError(f"the step never began: {task.latest.error}")
            time.sleep(0.01)
        time.sleep(delay)
        sent_at = time.time()
        task.cancel()
    return float(pulse.read_text().split()[-1]) - sent_at


def _resume(deployment: Deployment, analyst: Analyst, calls: int, worker: Worker) -> float:
    with deployment.recording():
        task = deployment.finch.task(prompt(calls), parameters={"ask": True})
        task.wait_for_callback("input_required", timeout=PATIENCE)
        if worker == "in place":  # the answer is heard at its next look, so any moment between two will do
            time.sleep(random.uniform(0, TICK_SECONDS))
        else:
            deployment.await_rest()
        if worker == "cold":
            deployment.go_cold("worker")
        analyst.called_at.clear()
        sent_at = time.time()
        task.answer("Sum up.")
        task.wait_for_callback("completed", timeout=PATIENCE)
    (called_at,) = analyst.called_at  # so nothing was paid for twice
    return called_at - sent_at


def _cold_task(deployment: Deployment) -> tuple[float, float]:
    deployment.go_cold("worker")
    with deployment.recording() as invocations:
        ending = deployment.finch.task("Start").wait_for_callback("completed", timeout=PATIENCE)
    return sum(each.seconds for each in invocations if each.function.name == "worker"), float(ending.text)


def _table(title: str, rows: dict[str, list[float]]) -> Table:
    table = Table("Seconds", "median", "most", title=title)
    for name, seconds in rows.items():
        table.add_row(name, f"{median(seconds):.3f}", f"{max(seconds):.3f}")
    return table
