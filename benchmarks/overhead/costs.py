"""The bill for a turn, a poll, a task that ends at once, an idle month and a typical order."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from rich.table import Table

from benchmarks.model import ModelServer
from benchmarks.overhead import prices
from benchmarks.overhead.analyst import Analyst
from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import ORDER, SAMPLE, WORKLOAD
from benchmarks.overhead.process import Invocation
from benchmarks.overhead.report import Findings
from benchmarks.overhead.speed import MESSAGE, request
from finch_agent.service.readiness import READY_SECONDS
from finch_agent.storage.secrets import FRESH_SECONDS
from finch_devkit.simulator import Outputs, Task

Bill = dict[str, float]

MINUTES_IN_A_MONTH = 730 * 60
START_AND_END = 2  # AWS bills these as transitions too
# Of the typical order: order/app.py makes these, and each answer takes a tenth of the order's time.
MODEL_CALLS, QUESTIONS, ANSWER_SHARE, POLL_SECONDS = 20, 2, 0.1, 3
BEGUN = b"The handler begins."  # which it prints in each run


def quick_calls(bench: Bench) -> Findings:
    """Each is the dearest of its warm runs. What a task costs depends on how its two branches interleave."""
    with ExitStack() as running:
        sample = Deployment(bench.ours(SAMPLE), running, tasks=False, weigh=True)
        workload = Deployment(bench.ours(WORKLOAD), running, tasks=True, weigh=True)
        ways: dict[str, Callable[[], Bill]] = {
            "turn": lambda: prices.bill([request(sample, "turn")]),
            "poll": lambda: prices.bill([request(sample, "poll")]),
            "task": lambda: _quick_task(workload),
        }
        runs = {name: [way() for _ in range(bench.rounds + 1)][1:] for name, way in ways.items()}
        dearest = {name: max(bills, key=lambda bill: sum(bill.values())) for name, bills in runs.items()}
        idle = _idle_month(sample)
    figures = {f"usd_per_{name}": sum(bill.values()) for name, bill in dearest.items()}
    columns = {f"million {name}s": _times(bill, 1e6) for name, bill in dearest.items()}
    table, rent = _table(columns | {"idle month": idle}), sum(idle.values())
    table.add_section()
    for calls in (1000, 10**6):
        table.add_row(f"A month of {calls:,}", *(f"{rent + calls * usd:.2f}" for usd in figures.values()))
    return Findings(figures | {"usd_idle_month": rent}, table)


def typical_order(bench: Bench) -> Findings:
    """It is played in real time, cold starts and all. It mostly waits, so other groups can run beside it.

    Its questions wait in place, so a worker is paid for from its start to its end.
    """
    answering = bench.order_seconds * ANSWER_SHARE
    thinking = bench.order_seconds - QUESTIONS * answering
    with ExitStack() as running:
        model = running.enter_context(closing(ModelServer(Analyst(thinking / MODEL_CALLS))))
        deployment = Deployment(bench.ours(ORDER, "", model.variables), running, tasks=True, weigh=True)
        with deployment.recording() as invocations:
            task = deployment.finch.task(MESSAGE, seconds=3600)
            _follow(task, answering)
        costs = _task_bill(deployment, task, invocations)
    if not (runs := sum(each.logs.count(BEGUN) for each in invocations)):
        raise RuntimeError("the order's handler never said that it had begun")
    memory = next(each.function.memory for each in invocations if each.function.name == "worker")
    costs["Lambda, waiting for the model"] = prices.lambda_seconds(thinking, memory)
    costs["Lambda, waiting for the buyer"] = prices.lambda_seconds(QUESTIONS * answering, memory)
    table = _table({"thousand typical orders": _times(costs, 1000)})
    return Findings({"usd_typical_order": sum(costs.values()), "replays_typical_order": runs - 1}, table)


def _follow(task: Task, answering: float) -> None:
    asked_at = None
    while not (state := task.poll()).ended:
        if state.status == "input_required":
            asked_at = asked_at or time.monotonic()
            if time.monotonic() - asked_at >= answering:
                task.answer("Shorter, please.")
                asked_at = None
        time.sleep(POLL_SECONDS)
    task.wait_for_callback("completed")


def _quick_task(deployment: Deployment) -> Bill:
    with deployment.recording() as invocations:
        task = deployment.finch.task(MESSAGE, outputs=Outputs(max_items=1))
        task.wait_for_callback("completed")
        task.poll()
    return _task_bill(deployment, task, invocations)


def _task_bill(deployment: Deployment, task: Task, invocations: list[Invocation]) -> Bill:
    costs = prices.bill(invocations)
    memory = next(each.function.memory for each in invocations if each.function.name == "callback")
    costs["Lambda"] += prices.lambda_seconds(len(task.callbacks) * prices.CALLBACK_SECONDS, memory)
    return costs | {
        "Step Functions": (deployment.states_entered(task.id) + START_AND_END) * prices.TRANSITION
    }


def _idle_month(deployment: Deployment) -> Bill:
    """Probes keep a process warm, but a minute apart they never find health cached."""
    deployment.finch.health()
    time.sleep(READY_SECONDS)
    with deployment.recording() as invocations:
        deployment.finch.health()
    probe = prices.bill(invocations)
    probe["Secrets Manager"] += prices.SECRET_READ * 60 / FRESH_SECONDS  # the agent's own secrets
    probes = {name: cost * MINUTES_IN_A_MONTH for name, cost in probe.items()}
    return probes | {"Secrets and alarms": prices.monthly(deployment.template.document["Resources"].values())}


def _times(bill: Bill, count: float) -> Bill:
    return {service: cost * count for service, cost in bill.items()}


def _table(bills: dict[str, Bill]) -> Table:
    table = Table("US dollars", *bills, title="Cost")
    for service in dict.fromkeys(service for bill in bills.values() for service in bill):
        table.add_row(service, *(f"{bill.get(service, 0):.2f}" for bill in bills.values()))
    table.add_row("Total", *(f"{sum(bill.values()):.2f}" for bill in bills.values()))
    return table
