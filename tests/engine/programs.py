"""Handlers as data: their parts, how Hypothesis makes them, and what they mean when nothing crashes.

A piece of work gives its label and a serial number, such as `book(a)@7`. So a second run of it shows, and two
results are alike once `plain` has taken the numbers out. A part with the argument LAST is given the result
before it, so a result that changes in a replay changes what follows.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from operator import add
from typing import NamedTuple

from hypothesis import strategies as st

LAST = "last"
EFFECTS = ("book", "book_when_free")
TOOLS = ("search", "flaky", "broken", *EFFECTS)
WAYS = ("threads", "pool", "small pool", "shared pool", "gather", "task group")
ROUTES = ("http", "session", "own session")  # the last two are MCP: the handler's, or one for the call
MAX_PARTS = 16
ARGUMENTS, SELDOM = st.sampled_from(["a", "a", "b", LAST, LAST]), st.sampled_from([False, False, False, True])


class Tool(NamedTuple):
    name: str
    argument: str = "a"
    blocking: bool = False  # even in async code


class Model(NamedTuple):
    argument: str = "a"


class Request(NamedTuple):
    how: str  # "read", "pay" or "keyed", which is a payment that may be sent again under its key
    argument: str = "a"
    route: str = "http"
    blocking: bool = False


class Write(NamedTuple):
    """A line for a file in the working folder, or for a list in the basket that an MCP server keeps."""

    how: str  # "write", "append" or "ensure", which appends a line unless it is there
    name: str = "a"
    into: str = "folder"
    unseen: bool = False  # as a program's writing is, which Python does not report


class Reading(NamedTuple):
    source: str  # "uuid4", "random", "now" or "time"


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


class Bare(NamedTuple):
    """A tool with no decorator, which a framework runs in a branch of its own."""

    way: str
    body: tuple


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


def edited(text, how, line):
    return text if how == "ensure" and line in text else text * (how != "write") + line


def parts(body):
    for part in body:
        yield part
        for inner in (getattr(part, "body", ()), *getattr(part, "branches", ())):
            yield from parts(inner)


def uses_the_session(part):
    return getattr(part, "route", "") == "session" or getattr(part, "into", "") == "basket"


def has_a_key(body):
    return any(isinstance(part, Request) and part.how == "keyed" for part in parts(body))


def queue(way, items, body):
    """Equal items may take each other's rows, so they stay equal only if nothing is named for its item."""
    if any(isinstance(part, Step | Wait) for part in parts(body)):
        items = tuple("xyz"[: len(items)])
    return Queue(way, items, body)


class Scope(NamedTuple):
    """What may stand in a place."""

    depth: int
    whims: bool
    outside: bool  # it has requests, files and readings in place of some other parts
    in_step: bool = False
    once: bool = False
    retried: bool = False
    repeated: bool = False  # a step around it may be tried again in the same run
    queued: bool = False


def programs(whims, outside):
    """Few parts, with most of them at work together: a long, straight handler finds little."""
    core = st.sampled_from([2, 1, 2, 3]).flatmap(lambda depth: _compounds(Scope(depth, whims, outside)))
    edge = st.lists(_leaves(Scope(0, whims, outside)), max_size=1 + outside)
    whole = st.builds(lambda before, middle, after: (*before, middle, *after), edge, core, edge)
    return whole.filter(lambda program: len(list(parts(program))) <= MAX_PARTS)


def _one_of(*kinds):
    """Unlike Hypothesis's own, it takes a repeat as a weight."""
    return st.sampled_from(range(len(kinds))).flatmap(kinds.__getitem__)


def _blocks(scope, **changes):
    scope = scope._replace(depth=scope.depth - 1, **changes)
    part = _one_of(_leaves(scope), _compounds(scope)) if scope.depth else _leaves(scope)
    return st.sampled_from([2, 1, 1 if scope.depth else 3]).flatmap(lambda size: st.tuples(*[part] * size))


@cache
def _leaves(scope):
    # Busy says that nothing has happened, which is not so for the `once` step around it.
    tools = [name for name in ("book", *TOOLS) if not (scope.once and name == "book_when_free")]
    hows = ["sleep", "long sleep", "wait_for", *["ask"] * 3 * (not scope.queued)]
    return _one_of(
        *[st.builds(Tool, st.sampled_from(tools), ARGUMENTS, SELDOM)] * 4,
        st.builds(Model, ARGUMENTS),
        *[st.builds(Attach, st.sampled_from("aab"))] * 2,
        *[st.builds(Wait, st.sampled_from(hows), ARGUMENTS)] * 3 * (not scope.in_step),
        *[st.builds(Trip, st.integers(1, 2))] * 3 * scope.retried,
        *[st.just(Whim())] * 3 * scope.whims,
        *_outside(scope) * scope.outside,
    )


def _outside(scope):
    hows, routes = st.sampled_from(["read", "pay", "keyed"]), st.sampled_from(["http", "http", *ROUTES])
    # Nothing undoes a failed try's work, so a line that is appended there would rightly be there twice.
    adds, names = "ensure" if scope.repeated else "append", st.sampled_from("aaab")
    unseen = SELDOM if scope.in_step else st.just(False)
    readings = st.builds(Reading, st.sampled_from(["uuid4", "random", "now", "time"]))
    return [
        *[st.builds(Request, hows, ARGUMENTS, routes, SELDOM)] * 7,
        *[st.builds(Write, st.sampled_from([adds, adds, "write"]), names, st.just("folder"), unseen)] * 6,
        *[st.builds(Write, st.just(adds), names, st.just("basket"), st.just(False))] * 3,
        # A reading is its branch's, and a queue's workers may take other items in a replay.
        *[readings] * 4 * (not scope.in_step and (scope.whims or not scope.queued)),
    ]


@cache
def _compounds(scope):
    def step(policy):
        retried = policy == "retries" or (scope.retried and policy != "once")
        once, repeated = scope.once or policy == "once", scope.repeated or retried
        body = _blocks(scope, in_step=True, once=once, retried=retried, repeated=repeated)
        if policy == "retries":  # an error after its work leaves the next try the most to replay
            body = st.builds(add, body, st.sampled_from([(Trip(),), (), (Trip(2),)]))
        return st.builds(Step, body, st.just(policy), SELDOM)

    def parallel(way):
        # A TaskGroup cancels its other branches at an error, which would rightly leave an effect in doubt.
        branch = _blocks(scope, retried=scope.retried and way != "task group")
        branches = _one_of(*[st.tuples(branch, branch)] * 2, st.tuples(branch, branch, branch))
        return st.builds(Parallel, st.just(way), branches)

    steps = _one_of(*map(step, ["retries", "retries", "retries", "plain", "once", "tool"]))
    items, ways = (
        st.tuples(*[st.sampled_from("xxy")] * 3),
        st.sampled_from(["threads", "shared pool", "gather"]),
    )
    queues = [] if scope.queued else [st.builds(queue, ways, items, _blocks(scope, queued=True))]
    bare = [st.builds(Bare, ways, _blocks(scope))] * scope.outside
    return _one_of(*[_one_of(*map(parallel, WAYS))] * 3, *[steps] * 3, *queues, *bare)


@dataclass(frozen=True)
class Place:
    """Where a part stands in its handler."""

    path: str = "p"
    folder: str = ""  # parallel branches do not race for a file's name
    item: str = ""  # equal items of a queue make equal calls, and nothing else does: nobody could tell whose
    spot: str = ""  # the path, less which item this is
    in_step: bool = False
    key: str = ""  # an ID from outside its steps and its queue, for a payment's key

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

    def label(self, request, last):
        """Inside a step nothing tells equal requests apart, so there each says where it is from."""
        words = self.words(request.argument, last)
        return f"{request.how} by {request.route}{f' at {self.path}' * self.in_step}({words})"

    def hands_on(self, last):
        """To a step or a branch. Equal items may swap results, which is harmless only if they stay equal."""
        return "" if self.item else last


class Meaning:
    """What a handler gives and does, worked out with no engine."""

    def __init__(self, program):
        self.work, self.unsaved, self.files = Counter(), Counter(), {}
        self._texts = {"folder": defaultdict(str), "basket": defaultdict(str)}
        self.reply = self._block(program, Place(), "")
        self.reply += "".join(json.dumps(each, sort_keys=True) for each in self._texts.values())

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
            case Request():
                (self.unsaved if place.in_step else self.work)[label := place.label(part, last)] += 1
                return label
            case Write(how, name, into):
                texts, name = self._texts[into], place.folder + name
                texts[name] = edited(texts[name], how, f"<{place.path}>")
                return "-" if how == "ensure" else texts[name]
            case Reading():
                return "id"
            case Bare(_, body):
                return self._block(body, place, last)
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


def is_deterministic(program):
    queued = [inner for part in parts(program) if isinstance(part, Queue) for inner in parts(part.body)]
    return not any(isinstance(part, Whim) for part in parts(program)) and not any(
        isinstance(part, Reading) for part in queued
    )


def mixes_changes(program):
    """Whether a program may write while another call runs, so that nobody can tell whose file it is."""
    branching = [part for part in parts(program) if isinstance(part, Parallel | Queue)]
    return any(getattr(part, "unseen", False) for part in parts(branching))


def is_handed_on(part):
    return isinstance(part, Tool | Model | Request | Reading | Wait | Step | Whim)
