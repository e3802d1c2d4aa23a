"""Holds a task's ending against its plan, and against the agent's diary of what really ran."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from benchmarks.soak.agent import markers
from benchmarks.soak.plans import Plan
from finch_devkit.simulator import State


@dataclass
class Diary:
    saved: dict[str, str] = field(default_factory=dict)  # the first saved token of each piece of work
    ran_again: list[str] = field(default_factory=list)  # steps that ran or changed after they were saved
    made_up: set[str] = field(default_factory=set)  # saved with a token that no finished work gave
    began: Counter[str] = field(default_factory=Counter)  # the starts of each once tool
    retried: int = 0  # runs of a step whose earlier run was never seen saved
    paid: list[tuple[str, str]] = field(
        default_factory=list
    )  # each payment that a service took, and for what
    unheard: set[str] = field(default_factory=set)  # effects that a run ended in, and whose result none saw
    resent: int = 0  # payments that were sent again under their key
    runs: int = 0
    releases: set[str] = field(default_factory=set)
    in_place: set[str] = field(default_factory=set)  # waits that ended in the run that began them
    imports: set[str] = field(default_factory=set)  # the imported processes that its runs were copied from
    looks: list[tuple[str, list[str]]] = field(default_factory=list)  # a place, and the markers in it
    carried: list[tuple[str, list[str]]] = field(default_factory=list)  # a service, and those in a request
    died: bool = False
    cleaned: bool = False

    @classmethod
    def read(cls, text: str) -> Self:
        diary, sent, heard = cls(), set[str](), set()
        first_waited, tokens = dict[str, int](), dict[str, list[str]]()
        for line in text.splitlines():
            match line.split():
                case ["ran", step, _] | ["resent", step] if step in diary.saved:
                    diary.ran_again.append(step)
                case ["ran", step, token]:
                    diary.retried += step in tokens
                    tokens.setdefault(step, []).append(token)
                case ["began", name]:
                    diary.began[name] += 1
                case ["saved", step, token] if diary.saved.setdefault(step, token) != token:
                    diary.ran_again.append(step)
                case ["resent", _]:
                    diary.resent += 1
                case ["paid", name, goods]:
                    diary.paid.append((name, goods))
                case ["sends", name]:
                    sent.add(name)
                case ["sent", name]:
                    heard.add(name)
                case ["entered", release]:
                    diary.releases.add(release)
                    diary.runs += 1
                    diary.unheard |= sent
                case ["copied", process]:
                    diary.imports.add(process)
                case ["looked", place, *found]:
                    diary.looks.append((place, found))
                case ["carried", service, *_]:
                    diary.carried.append((service, markers.find(line)))
                case ["waits", name]:
                    first_waited.setdefault(name, diary.runs)
                case ["waited", name] if first_waited[name] == diary.runs:
                    diary.in_place.add(name)
                case ["cleaned"]:
                    diary.cleaned = True
                case ["died", _]:
                    diary.died = True
        diary.unheard -= {*heard, *diary.saved}
        diary.made_up = {step for step, token in diary.saved.items() if token not in tokens.get(step, ())}
        return diary


def source_of(plan: Plan) -> bytes:
    return random.Random(plan.number).randbytes(10_000)


def answers_of(plan: Plan) -> list[str]:
    return [f"answer {n} of task {plan.number}" for n in range(plan.questions)]


def is_in_doubt(ending: State) -> bool:
    """That is right only after a kill in an effect that must not be sent again."""
    return ending.error.get("code") == "step_in_doubt"


def once_kill(plan: Plan, diary: Diary) -> str:
    """On which side of a once tool its agent was killed, if at one: "before", "in" or "after"."""
    side, is_at_one, _ = plan.death.removeprefix("early-").partition("-once-")
    return side if is_at_one and diary.died else ""


def sightings(plan: Plan, ending: State, diary: Diary) -> list[str]:
    """Of other orders' markers."""
    seen = [(f"its agent's {place}", found) for place, found in diary.looks]
    seen += [(f"a request to the {service}", found) for service, found in diary.carried]
    seen += [("its ending", markers.find(str(ending.body)))]
    seen += [(f"its {file.filename}", markers.find(file.read())) for file in ending.files]
    return [f"{marker} was in {where}" for where, found in seen for marker in found if marker != plan.marker]


def shared_imports(diaries: Iterable[Diary]) -> int:
    """How many processes served several orders. With none, no marker had a chance to leak."""
    return sum(orders > 1 for orders in Counter(each for diary in diaries for each in diary.imports).values())


def problems(plan: Plan, ending: State, diary: Diary, workers_killed: int) -> Iterator[str]:
    yield from dict.fromkeys(sightings(plan, ending, diary))
    for service in sorted({service for service, found in diary.carried if plan.marker not in found}):
        yield f"a request to the {service} lacked its own marker"
    for step in sorted(diary.made_up):
        yield f"{step} was saved with a result that no finished work gave"
    for name, times in diary.began.items():
        if times > 1:
            yield f"{name} began {times} times"
    for step in diary.ran_again:
        yield f"{step} ran again after it was saved"
    if (repeats := diary.retried + diary.resent) > (kills := workers_killed + diary.died):
        yield f"work was repeated {repeats} times, but only {kills} runs were killed"
    for name, times in Counter(name for name, _ in diary.paid).items():
        if times > 1:
            yield f"{name} was paid for {times} times"
    is_cut_off = once_kill(plan, diary) == "in" or (diary.died and plan.death.startswith("in-pay"))
    if is_in_doubt(ending) and diary.unheard and (workers_killed or is_cut_off):
        return
    if is_cut_off:
        yield f"its agent was killed {plan.death}, which was to leave that effect in doubt"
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
        "memory": plan.marker,
    }
    pieces = plan.steps + plan.calls + sum(map(bool, plan.requests)) + (plan.steps + 1) * bool(plan.basket)
    if ending.data != [wanted] or len(diary.saved) != pieces:
        yield f"its result is {ending.data}, not {[wanted]} from {pieces} pieces of work"
    files = [random.Random(token).randbytes(size) for token, size in zip(steps, plan.files, strict=False)]
    if [_sha256(file.read()) for file in ending.files] != [_sha256(plan.marker.encode() + f) for f in files]:
        yield "the files that Finch holds are not the ones that its saved steps give"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
