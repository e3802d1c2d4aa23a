"""What each task does and what is done to it. The seed fixes this; the order of events is the machine's."""

import random
from dataclasses import dataclass

SIZES = (1, 5_000, 300_000)
TOO_BIG_FOR_AN_ITEM = 20_000
# No process is ended after this share of the tasks, so that a leak has time to show.
ROUGH_SHARE = 0.6
AT_A_REQUEST = ("in", "in", "after")  # a death with its reply unsaved tells the most
AT_A_ONCE_TOOL = ("before", "early-in", "in", "after")  # inside it, before its payment and after
WAIT_SECONDS = 4  # the stack's limit on a wait in place. Some sleeps and some buyers take longer


@dataclass(frozen=True)
class Plan:
    number: int
    marker: str  # which no other order may see
    mode: str
    ending: str
    steps: int
    calls: int  # to the model, one after each of the first steps
    streamed: tuple[bool, ...]  # for each call
    model_errors: tuple[str, ...]  # what the model does with the first tries
    requests: tuple[str, ...]  # to the shop, after each step: "read", "pay", "keyed", "once" (a tool) or none
    basket: str  # the transport of the MCP server that it buys from, if any
    padding: int
    questions: int
    thinks: int  # seconds, before the buyer acts on each question
    sleep: int  # seconds, after the first step
    files: tuple[int, ...]  # the size of what each of the first steps writes
    death: str  # the place in the agent at which its process is killed, once
    holds: bool  # it is canceled in a running step, and not at its question
    duplicates: int
    refusal: str  # what the receiver does with the first callbacks
    refusals: int


def draw(count: int, seed: int) -> list[Plan]:
    dice = random.Random(seed)
    return [_plan(number, dice, rough=number < count * ROUGH_SHARE) for number in range(count)]


def _plan(number: int, dice: random.Random, rough: bool) -> Plan:
    ending = dice.choices(["completed", "failed", "canceled"], [15, 2, 3])[0]
    mode = "generation" if ending != "canceled" and dice.random() < 0.25 else "task"
    steps = dice.randint(2, 3)
    calls = dice.randint(1, steps)
    holds = ending == "canceled" and rough and dice.random() < 0.5
    files = tuple(dice.choices(SIZES, k=dice.randint(mode == "generation", 2)))
    requests = tuple(dice.choices(["", "read", "pay", "keyed", "once"], k=steps))
    # Few are on stdio, since each of their runs starts a server, which takes as long as a whole task.
    basket = dice.choices(["", "http", "stdio"], [15, 4, 1])[0]
    places = [f"{side}-step-{n}" for n in range(steps) for side in ("in", "after")]
    places += [f"after-call-{n}" for n in range(calls)]
    places += [f"{side}-{how}-{n}" for n, how in enumerate(requests) if how for side in AT_A_REQUEST]
    places += [*(f"after-add-{n}" for n in range(steps)), "after-buy"] * bool(basket) * 2
    places += [*(f"after-file-{n}" for n in range(len(files))), "before-ending"]
    dies = dice.random() < 0.4
    if ending == "canceled":  # after its first step and its first call
        places = [*places[:2], "after-call-0"]
    elif "once" in requests and dice.random() < 0.4:  # or too few would die at each side of one
        dies, places = True, [f"{side}-once-{requests.index('once')}" for side in AT_A_ONCE_TOOL]
    return Plan(
        number=number,
        marker=f"marker-{number:04d}",
        mode=mode,
        ending=ending,
        steps=steps,
        calls=calls,
        streamed=tuple(dice.choices([False, True], k=calls)),
        model_errors=tuple(
            dice.choices(["429", "500", "stop half way", "hang up"], k=dice.choice([0, 0, 1, 2]))
        ),
        requests=requests,
        basket=basket,
        padding=dice.choice([0, 0, TOO_BIG_FOR_AN_ITEM]),
        questions=0 if mode == "generation" else dice.randint(ending == "canceled", 2),
        thinks=dice.choice([0, 0, 0, WAIT_SECONDS + 1]),
        sleep=dice.choice([0, 0, 0, 1, 1, WAIT_SECONDS + 1]),
        files=files,
        death=dice.choice(places) if rough and dies else "",
        holds=holds,
        duplicates=dice.choice([0, 0, 1, 2]),
        refusal=dice.choice(["503", "429", "hang up", "lose the reply"]),
        refusals=dice.choice([0, 0, 1, 2]),
    )
