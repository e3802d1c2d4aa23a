"""Holds a task's ending against its plan, and against the agent's diary of what really ran."""

import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from benchmarks.soak.plans import Plan
from finch_devkit.simulator import State


@dataclass
class Diary:
    saved: dict[str, str] = field(default_factory=dict)  # the first saved token of each step or model call
    ran_again: list[str] = field(default_factory=list)  # steps that ran or changed after they were saved
    retried: int = 0  # runs of a step whose earlier run was never seen saved
    releases: set[str] = field(default_factory=set)
    in_place: set[str] = field(default_factory=set)  # waits that ended in the run that began them
    died: bool = False
    cleaned: bool = False

    @classmethod
    def read(cls, text: str) -> Self:
        diary, begun = cls(), set()
        run, first_waited = 0, dict[str, int]()
        for line in text.splitlines():
            match line.split():
                case ["ran", step, _] if step in diary.saved:
                    diary.ran_again.append(step)
                case ["ran", step, _]:
                    diary.retried += step in begun
                    begun.add(step)
                case ["saved", step, token] if diary.saved.setdefault(step, token) != token:
                    diary.ran_again.append(step)
                case ["entered", release]:
                    diary.releases.add(release)
                    run += 1
                case ["waits", name]:
                    first_waited.setdefault(name, run)
                case ["waited", name] if first_waited[name] == run:
                    diary.in_place.add(name)
                case ["cleaned"]:
                    diary.cleaned = True
                case ["died", _]:
                    diary.died = True
        return diary


def source_of(plan: Plan) -> bytes:
    return random.Random(plan.number).randbytes(10_000)


def answers_of(plan: Plan) -> list[str]:
    return [f"answer {n} of task {plan.number}" for n in range(plan.questions)]


def problems(plan: Plan, ending: State, diary: Diary, workers_killed: int) -> Iterator[str]:
    for step in diary.ran_again:
        yield f"{step} ran again after it was saved"
    if diary.retried > (kills := workers_killed + diary.died):
        yield f"work was repeated {diary.retried} times, but only {kills} runs were killed"
    if plan.death and not diary.died:
        yield f"its agent was to be killed {plan.death}, and was not"
    if ending.status != plan.ending or ending.error.get("code", "planned") != "planned":
        yield f"it was to end as {plan.ending}, but is {ending.status} {ending.error or ''}".strip()
    elif ending.status == "canceled" and not diary.cleaned:
        yield "its agent never heard of the cancel"
    elif ending.status == "completed":
        yield from _result_problems(plan, ending, list(diary.saved.values()))


def _result_problems(plan: Plan, ending: State, tokens: list[str]) -> Iterator[str]:
    wanted = {"tokens": tokens, "answers": answers_of(plan), "input": _sha256(source_of(plan))}
    if ending.data != [wanted] or len(tokens) != plan.steps + plan.calls:
        yield f"its result is {ending.data}, not {[wanted]} from {plan.steps} steps and {plan.calls} calls"
    files = [random.Random(token).randbytes(size) for token, size in zip(tokens, plan.files, strict=False)]
    if [_sha256(file.read()) for file in ending.files] != list(map(_sha256, files)):
        yield "the files that Finch holds are not the ones that its saved steps give"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
