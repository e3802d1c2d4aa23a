"""Holds a task's ending against its plan, and against the agent's diary of what really ran."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from benchmarks.soak.plans import Plan
from finch_devkit.simulator import State


@dataclass
class Diary:
    saved: dict[str, str] = field(default_factory=dict)  # the first saved token of each piece of work
    ran_again: list[str] = field(default_factory=list)  # steps that ran or changed after they were saved
    retried: int = 0  # runs of a step whose earlier run was never seen saved
    paid: list[tuple[str, str]] = field(
        default_factory=list
    )  # each payment that a service took, and for what
    unheard: set[str] = field(default_factory=set)  # effects that were begun, and whose result no run saw
    resent: int = 0  # payments that were sent again under their key
    runs: int = 0
    releases: set[str] = field(default_factory=set)
    in_place: set[str] = field(default_factory=set)  # waits that ended in the run that began them
    died: bool = False
    cleaned: bool = False

    @classmethod
    def read(cls, text: str) -> Self:
        diary, begun, heard = cls(), set(), set()
        first_waited = dict[str, int]()
        for line in text.splitlines():
            match line.split():
                case ["ran", step, _] | ["resent", step] if step in diary.saved:
                    diary.ran_again.append(step)
                case ["ran", step, _]:
                    diary.retried += step in begun
                    begun.add(step)
                case ["saved", step, token] if diary.saved.setdefault(step, token) != token:
                    diary.ran_again.append(step)
                case ["resent", _]:
                    diary.resent += 1
                case ["paid", name, goods]:
                    diary.paid.append((name, goods))
                case ["sends", name]:
                    diary.unheard.add(name)
                case ["sent", name]:
                    heard.add(name)
                case ["entered", release]:
                    diary.releases.add(release)
                    diary.runs += 1
                case ["waits", name]:
                    first_waited.setdefault(name, diary.runs)
                case ["waited", name] if first_waited[name] == diary.runs:
                    diary.in_place.add(name)
                case ["cleaned"]:
                    diary.cleaned = True
                case ["died", _]:
                    diary.died = True
        diary.unheard -= {*heard, *diary.saved}
        return diary


def source_of(plan: Plan) -> bytes:
    return random.Random(plan.number).randbytes(10_000)


def answers_of(plan: Plan) -> list[str]:
    return [f"answer {n} of task {plan.number}" for n in range(plan.questions)]


def is_in_doubt(ending: State) -> bool:
    """That is right only after a kill in an effect that must not be sent again."""
    return ending.error.get("code") == "step_in_doubt"


def problems(plan: Plan, ending: State, diary: Diary, workers_killed: int) -> Iterator[str]:
    for step in diary.ran_again:
        yield f"{step} ran again after it was saved"
    if (repeats := diary.retried + diary.resent) > (kills := workers_killed + diary.died):
        yield f"work was repeated {repeats} times, but only {kills} runs were killed"
    for name, times in Counter(name for name, _ in diary.paid).items():
        if times > 1:
            yield f"{name} was paid for {times} times"
    is_cut_off = diary.died and plan.death.startswith("in-pay")
    if is_in_doubt(ending) and diary.unheard and (workers_killed or is_cut_off):
        return
    if plan.death and not diary.died:
        yield f"its agent was to be killed {plan.death}, and was not"
    if ending.status != plan.ending or ending.error.get("code", "planned") != "planned":
        yield f"it was to end as {plan.ending}, but is {ending.status} {ending.error or ''}".strip()
    elif ending.status == "canceled" and not diary.cleaned:
        yield "its agent never heard of the cancel"
    elif ending.status == "completed":
        yield from _result_problems(plan, ending, diary)


def _result_problems(plan: Plan, ending: State, diary: Diary) -> Iterator[str]:
    steps = [diary.saved.get(f"step-{n}", "") for n in range(plan.steps)]
    wanted = {
        "tokens": list(diary.saved.values()),
        "answers": answers_of(plan),
        "input": _sha256(source_of(plan)),
        "paid": dict(diary.paid),
        "report": [line for n, token in enumerate(steps) for line in (f"before-step-{n}", token)],
    }
    pieces = plan.steps + plan.calls + sum(map(bool, plan.requests)) + (plan.steps + 1) * bool(plan.basket)
    if ending.data != [wanted] or len(diary.saved) != pieces:
        yield f"its result is {ending.data}, not {[wanted]} from {pieces} pieces of work"
    files = [random.Random(token).randbytes(size) for token, size in zip(steps, plan.files, strict=False)]
    if [_sha256(file.read()) for file in ending.files] != list(map(_sha256, files)):
        yield "the files that Finch holds are not the ones that its saved steps give"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
