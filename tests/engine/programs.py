"""Handlers as data: their parts, how Hypothesis makes them, and what they mean when nothing crashes.

A piece of work gives its label and a serial number, such as `book(a)@7`. So a second run of it shows, and two
results are alike once `plain` has taken the numbers out. A part with the argument LAST is given the result
before it, so a result that changes in a replay changes what follows.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from hypothesis import strategies as st

LAST = "last"
EFFECTS = ("book", "book_when_free")
TOOLS = ("search", "flaky", "broken", *EFFECTS)
WAYS = ("threads", "pool", "small pool", "shared pool", "gather", "task group")


class Tool(NamedTuple):
    name: str
    argument: str = "a"
    blocking: bool = False  # even in async code


class Model(NamedTuple):
    argument: str = "a"


class Attach(NamedTuple):
    name: str = "a"


class Wait(NamedTuple):
    how: str
    argument: str = "a"


class Trip(NamedTuple):
    """An error that passes, for the steps around it to retry."""

    times: int = 1


class Whim(NamedTuple):
    """A value that is new in each run, which makes a handler no longer deterministic."""


class Step(NamedTuple):
    body: tuple = ()
    policy: str = "plain"  # or "once", "retries" or "tool", which is a @saved function with calls inside it
    blocking: bool = False


class Parallel(NamedTuple):
    way: str
    branches: tuple


class Queue(NamedTuple):
    """Two workers take the items as they come, and put each through the body."""

    way: str
    items: tuple
    body: tuple


def plain(text):
    return re.sub(r"@\d+", "", text)


def parts(body):
    for part in body:
        yield part
        for inner in (getattr(part, "body", ()), *getattr(part, "branches", ())):
            yield from parts(inner)


@cache
def blocks(depth, whims, in_step=False, once=False, retried=False, queued=False, sizes=(1, 2)):
    argument, flag = st.sampled_from(["a", "a", "b", LAST]), st.sampled_from([False, False, False, True])
    # Busy says that nothing has happened, which is not so for the `once` step around it.
    tools = [name for name in (*TOOLS, "search", "book") if not (once and name == "book_when_free")]
    tool = st.builds(Tool, st.sampled_from(tools), argument, flag)
    kinds = {"tool": tool, "another": tool, "model": st.builds(Model, argument)}
    kinds["file"] = st.builds(Attach, st.sampled_from("aab"))
    if not in_step:
        hows = ["sleep", "long sleep", "wait_for", *["ask", "ask"] * (not queued)]
        kinds["wait"] = st.builds(Wait, st.sampled_from(hows), argument)
    if retried:
        kinds["trip"] = kinds["trip again"] = st.builds(Trip, st.integers(1, 2))
    if whims:
        kinds["whim"] = st.just(Whim())

    def inner(**changes):
        place = {"in_step": in_step, "once": once, "retried": retried, "queued": queued}
        return blocks(depth - 1, whims, **place | changes)

    def step(policy):
        changes = {"once": once or policy == "once", "sizes": (1, 3) if depth == 1 else (1, 2)}
        changes["retried"] = policy == "retries" or (retried and policy != "once")
        return st.builds(Step, inner(in_step=True, **changes), st.just(policy), flag)

    def parallel(way):
        # A TaskGroup cancels its other branches at an error, which would rightly leave an effect in doubt.
        branch = inner(retried=retried and way != "task group")
        return st.builds(
            Parallel, st.just(way), st.lists(branch, min_size=2, max_size=3 if depth == 1 else 2).map(tuple)
        )

    if depth:
        kinds["step"] = st.sampled_from(["plain", "once", "retries", "tool"]).flatmap(step)
        kinds["retries"] = step("retries")
        kinds["parallel"] = kinds["parallel again"] = st.sampled_from(WAYS).flatmap(parallel)
        if not queued:
            items = st.lists(st.sampled_from("xxy"), min_size=2, max_size=3).map(tuple)
            ways = st.sampled_from(["threads", "shared pool", "gather"])
            kinds["queue"] = st.builds(Queue, ways, items, inner(queued=True))
    part = st.sampled_from(list(kinds)).flatmap(kinds.get)
    return st.lists(part, min_size=sizes[0], max_size=sizes[1]).map(tuple)


@dataclass(frozen=True)
class Place:
    """Where a part stands in its handler."""

    path: str = "p"
    folder: str = ""  # parallel branches do not race for a file's name
    item: str = ""  # equal items of a queue make equal calls, and nothing else does: nobody could tell whose
    spot: str = ""  # the path, less which item this is
    in_step: bool = False

    def at(self, index):
        return replace(self, path=f"{self.path}.{index}", spot=f"{self.spot}.{index}")

    def branch(self, index):
        return replace(self.at(index), folder=f"{self.path}.{index}-" if index else self.folder)

    def taking(self, index, item):
        return replace(self, path=f"{self.path}.{index}", folder=f"{self.path}.{index}-", item=item)

    def inside(self):
        return replace(self, in_step=True)

    def words(self, argument, last):
        words = last if argument == LAST else argument
        return f"{self.item}{self.spot}:{words}" if self.item else words

    def hands_on(self, last):
        """To a step or a branch. Equal items may swap results, which is harmless only if they stay equal."""
        return "" if self.item else last


class Meaning:
    """What a handler gives and does, worked out with no engine."""

    def __init__(self, program):
        self.work, self.files = Counter(), {}
        self.reply = self._block(program, Place(), "")

    def _block(self, body, place, last):
        said = []
        for index, part in enumerate(body):
            said.append(self._part(part, place.at(index), last))
            last = said[-1] if is_handed_on(part) else last
        return f"[{' '.join(said)}]"

    def _part(self, part, place, last):
        match part:
            case Tool(name, argument):
                return self._did(f"{name}({place.words(argument, last)})")
            case Model(argument):
                label = f"model({place.words(argument, last)})"
                return label if place.in_step else self._did(label)
            case Wait("ask", argument):
                return f"yes({place.words(argument, last)})"
            case Wait("wait_for"):
                return self._did(f"found({place.path})")
            case Attach(name):
                self.files[f"{place.folder}{name}.txt"] = content = f"file({place.path})"
                return content
            case Step(body, policy):
                self._did(label := f"{policy}({place.path})")
                return self._block(body, place.inside(), place.hands_on(last)) + label
            case Parallel(_, branches):
                given = place.hands_on(last)
                return "".join(self._block(each, place.branch(n), given) for n, each in enumerate(branches))
            case Queue(_, items, body):
                return "".join(self._block(body, place.taking(*each), "") for each in enumerate(items))
        return "-"

    def _did(self, label):
        self.work[label] += 1
        return label


def is_handed_on(part):
    return isinstance(part, Tool | Model | Wait | Step | Whim)
