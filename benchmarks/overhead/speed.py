"""Cold and warm requests to each contender, taken in turns so that the machine's moods hit all alike."""

from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import fmean, median, median_high

from rich.table import Table

from benchmarks.model import ModelServer
from benchmarks.overhead.analyst import SUMMARY, Analyst
from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.deployment import Deployment
from benchmarks.overhead.layers import FRAMEWORK, SAMPLE
from benchmarks.overhead.process import Invocation
from benchmarks.overhead.report import Findings
from finch_devkit.simulator import Finch, Outputs, Violation

OPERATIONS = ("poll", "turn", "accept")
WARM_UP, WARM_REQUESTS = 3, 10
MESSAGE = "".join(f"Sales in region {number} rose again this quarter. " for number in range(22))  # 1 kB
COUNTED = "Words: 176. Sentences: 22. Over 25 words: 0."


class Samples(defaultdict[tuple[str, str, str], list[Invocation]]):
    """By "cold" or "warm", then operation, then contender."""

    def seconds(self, state: str, operation: str, name: str) -> float:
        if state == "cold":
            return median(each.seconds for each in self[state, operation, name])
        return self.cpu_seconds(state, operation, name)

    def cpu_seconds(self, state: str, operation: str, name: str) -> float:
        """A turn's process ends, and Linux then keeps its time in ticks of 10 ms. So a round is averaged."""
        times = [each.cpu_seconds for each in self[state, operation, name]]
        size = WARM_REQUESTS if (state, operation) == ("warm", "turn") else 1
        return median(fmean(times[start : start + size]) for start in range(0, len(times), size))

    def ratio(self, state: str, operation: str, rival: str) -> float:
        return self.seconds(state, operation, "ours") / self.seconds(state, operation, rival)

    def peak_mb(self, name: str) -> float:
        return max(each.peak_mb for (_, _, whose), taken in self.items() if whose == name for each in taken)

    def table(self, title: str, *names: str) -> Table:
        table = Table("Median", *names, title=title)
        for state, operation in dict.fromkeys(key[:2] for key in self if key[0] != "first"):
            if state == "cold":
                times = (f"{self.seconds(state, operation, name) * 1000:.0f}" for name in names)
                table.add_row(f"cold {operation}, ms from start", *times)
            times = (self._cpu_ms(state, operation, name) for name in names)
            table.add_row(f"{state} {operation}, ms of CPU", *times)
        table.add_row("peak MB", *(f"{self.peak_mb(name):.0f}" for name in names))
        return table

    def _cpu_ms(self, *key: str) -> str:
        return f"{self.cpu_seconds(*key) * 1000:.2f}" if key in self else ""


def requests(bench: Bench) -> Findings:
    samples, ours = Samples(list), bench.ours(SAMPLE)
    contenders = {"floor": bench.rival("floor", ours), "usual": bench.usual(ours), "ours": ours}
    with ExitStack() as running:
        deployed = {name: Deployment(each, running, tasks=False) for name, each in contenders.items()}

        def take_turns(state: str) -> None:
            for operation in OPERATIONS:
                for name, deployment in deployed.items():
                    reply = COUNTED if name == "ours" else MESSAGE
                    samples[state, operation, name].append(
                        request(deployment, operation, reply, state == "cold")
                    )

        # The first loads the emulator's services, and the disk's cache.
        for state in ["first"] + ["cold"] * bench.rounds:
            take_turns(state)
        for _ in range(bench.rounds):
            for each in deployed.values():
                each.go_cold()
            for state in ["first"] * WARM_UP + ["warm"] * WARM_REQUESTS:
                take_turns(state)
        warm = {"refused": [refused(deployed["ours"]) for _ in range(WARM_REQUESTS)]}
    warm |= {operation: samples["warm", operation, "ours"] for operation in OPERATIONS}
    figures = {
        "cold_poll_vs_floor": samples.ratio("cold", "poll", "floor"),
        "cold_turn_vs_floor": samples.ratio("cold", "turn", "floor"),
        "cold_turn_vs_usual": samples.ratio("cold", "turn", "usual"),
        "warm_vs_floor": max(samples.ratio("warm", operation, "floor") for operation in ("poll", "accept")),
        "warm_turn_vs_floor": samples.ratio("warm", "turn", "floor"),
        **{f"aws_calls_{name}": median_high(len(each.calls) for each in warm[name]) for name in warm},
        "peak_mb": samples.peak_mb("ours"),
    }
    return Findings(figures, samples.table("Requests", *contenders))


def agent(bench: Bench) -> Findings:
    samples = Samples(list)
    with ExitStack() as running:
        model = running.enter_context(closing(ModelServer(Analyst())))
        ours = bench.ours(FRAMEWORK, "framework", model.variables)
        floor = bench.rival("floor", ours)
        contenders = {
            name: replace(floor, variables=model.variables | {"FLOOR_THINKS": name})
            for name in ("floor", "tuned")
        } | {"ours": ours}
        deployed = {name: Deployment(each, running, tasks=False) for name, each in contenders.items()}
        for state in ["first"] + ["cold"] * bench.rounds:
            for name, deployment in deployed.items():
                samples[state, "turn", name].append(request(deployment, "turn", SUMMARY, cold=True))
            later = [request(deployed["ours"], "turn", SUMMARY) for _ in range(WARM_UP + WARM_REQUESTS)]
            samples["warm", "turn", "ours"] += later[WARM_UP:]
    warm, cold = (samples.cpu_seconds(state, "turn", "ours") for state in ("warm", "cold"))
    figures = {
        "warm_agent_vs_cold": warm / cold,
        "cold_agent_vs_floor": samples.ratio("cold", "turn", "floor"),
        "cold_agent_vs_tuned_floor": samples.ratio("cold", "turn", "tuned"),
    }
    return Findings(figures, samples.table("A turn of an OpenAI Agents agent", *deployed))


def request(deployment: Deployment, operation: str, reply: str = COUNTED, cold: bool = False) -> Invocation:
    """A turn must say `reply`, so that an agent which does other work, or none, is never measured."""
    finch = deployment.finch
    task = finch.task(MESSAGE, outputs=Outputs(max_items=1)) if operation == "poll" else None
    if cold:
        deployment.go_cold()
    with deployment.recording() as invocations:
        if task:
            task.poll()
        elif operation == "accept":
            finch.task(MESSAGE, outputs=Outputs(max_items=1))
        elif (said := finch.conversation(outputs=Outputs(max_items=0)).say(MESSAGE)).text != reply:
            raise RuntimeError(f"the turn was to say {reply!r}, but said {said.text or said.error!r}")
    (invocation,) = invocations
    return invocation


def refused(deployment: Deployment) -> Invocation:
    stranger = Finch(replace(deployment.finch.ready, request_secret="A" * 43), listen=None)
    with stranger, deployment.recording() as invocations:
        try:
            stranger.conversation().say(MESSAGE)
        except Violation:
            return invocations[0]
    raise RuntimeError("a request with the wrong secret was served")
