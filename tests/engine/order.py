"""One order from its first run to its ending, with crashes, and all that must hold of it.

`Order` is what outlives a crash: the journal, the buyer and the world outside. `Process` is one run's way to
them. Once it is dead, whatever its threads try has no effect. What is wrong is noted and not raised, since a
handler could swallow it.
"""

import asyncio
import hashlib
import itertools
import random
import re
import time
import traceback
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from typing import NamedTuple

from finch_agent.durable.branches import here
from finch_agent.durable.divergence import STILL_SECONDS
from finch_agent.durable.outcomes import Asked, Completed, Failed, Paused, Postponed
from finch_agent.durable.row import Row, State
from finch_agent.protocol import replies
from finch_agent.protocol.documents import encode
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.execute import run_task
from finch_devkit.testing import orders
from finch_devkit.testing.memory import Memory
from tests.engine.handler import Handler
from tests.engine.programs import Meaning, is_deterministic, mixes_changes, plain
from tests.engine.scheduler import Scheduler, Stuck

MAX_RUNS = 200
START = 1000.0


class Died(BaseException):
    pass


class Case(NamedTuple):
    program: tuple
    awaits: bool = False  # the handler is `async def`
    wait_seconds: float = 0
    worker_seconds: float = 900  # with less than five minutes, a worker hands over before most calls
    seed: int = 0
    spares_effects: bool = (
        False  # a crash waits until it would leave none in doubt, so that a replay goes far
    )


class Question(NamedTuple):
    asked: Asked
    answered_at: float


class Order:
    def __init__(self, case, crashes=()):
        """Each of `crashes` is how many chances to crash pass before the next is taken."""
        self.case, self.meaning, self.crashes = case, Meaning(case.program), list(crashes)
        self.is_deterministic = is_deterministic(case.program)
        self.dice, self.serials, self.memory = random.Random(case.seed), itertools.count(1), Memory()
        self.now, self.chances, self.may_doubt = START, 0, False
        self.may_diverge = not self.is_deterministic
        self.effects, self.saved, self.happened = Counter(), Counter(), Counter()
        self.results, self.uploads, self.asked, self.open = {}, {}, [], None
        self.fence = 0  # the number of the latest run, which the service puts on each row
        self.receipts = {}  # the shop's, by idempotency key
        self.readings, self.sent = defaultdict(set), set()  # each place's in all runs, and those that got out
        self.faults, self.story = [], [f"Order({case}, {self.crashes}).play()"]

    def play(self):
        """Returns the order's ending."""
        state, _ = random.getstate(), random.seed(self.case.seed)  # for the jitter of a retry
        try:
            ending = self._see_through()
        finally:
            random.setstate(state)
        self._judge(ending)
        if self.faults:
            raise AssertionError("\n".join([*self.faults, "", *self.story]))
        return ending

    def require(self, holds, fault):
        self.faults += [] if holds else [fault]

    def ask(self, asked, now):
        self.require(asked.name not in self.asked, f"{asked.name} is asked twice")
        self.asked.append(asked.name)
        self.open = Question(asked, now + self.dice.choice([0, 0.3, 2, 3, 6]))

    def let_the_buyer_answer(self, now):
        if self.open and now >= self.open.answered_at:
            asked, self.open = self.open.asked, None
            (words,) = asked.questions.values()
            content = [{"type": "text", "text": f"yes({words[1:-1]})"}]
            row = Row.read(asked.name, {"state": "done", "timed_out": False, "run": self.fence})
            self.memory.time = now
            self.memory.save(
                row._replace(value=encode(content), question=encode(replies.asking(asked.questions)))
            )

    def _see_through(self):
        """As service/tasks/schedule.py does."""
        for _ in range(MAX_RUNS):
            self.fence += 1
            outcome = Process(self).run()
            self.story.append(f"{self.now - START:8.3f} the run ends: {outcome!r:.200}")
            if self.faults or isinstance(outcome, Completed | Failed):
                return outcome
            if not self.open and isinstance(outcome, Asked) and [outcome.name] != self.asked[-1:]:
                self.ask(outcome, self.now)
            if self.open:
                self.now = max(self.now, self.open.answered_at)
                self.let_the_buyer_answer(self.now)
            elif isinstance(outcome, Paused | Postponed):
                self.now = max(self.now, outcome.until) if isinstance(outcome, Paused) else self.now + 1
        return self.require(False, "the order never ends")

    def _doubts(self):
        """The refusals that this handler may rightly meet, though no crash cuts off an effect."""
        if mixes_changes(self.case.program):
            yield "Nobody can tell whose changes"
        checkouts = Counter(
            label.split()[0]
            for label in (self.meaning.work + self.meaning.unsaved).elements()
            if label.startswith(("pay by session", "keyed by session"))
        )
        for tool in checkouts - Counter(set(checkouts)):  # a second could pay for the first one's items
            yield f"was rebuilt without the earlier call of {tool!r}"

    def _judge(self, ending):
        if isinstance(ending, Failed):
            cause = "".join(traceback.format_exception(ending.cause, limit=-3)) if ending.cause else ""
            may_doubt = self.may_doubt or any(words in cause for words in self._doubts())
            excuses = {"step_in_doubt": may_doubt, "replay_diverged": self.may_diverge}
            self.require(excuses.get(ending.code), f"the order failed without cause: {ending.code}\n{cause}")
        elif isinstance(ending, Completed):
            reply, meaning = ending.parts[0]["text"], self.meaning
            self.require(plain(reply) == meaning.reply, f"the reply is {reply}, not {meaning.reply}")
            files = {}
            for artifact in ending.artifacts:
                data = self.uploads.get(artifact["asset_id"], b"")
                self.require(
                    hashlib.sha256(data).hexdigest() == artifact["sha256"], f"{artifact} is not there"
                )
                self.require(
                    f"{data.decode()} " in reply.replace("]", " "), f"{data} is not the reply's file"
                )
                files[artifact["filename"]] = plain(data.decode())
            self.require(files == meaning.files, f"the files are {files}, not {meaning.files}")
            self.require(not meaning.work - self.saved, f"never done: {meaning.work - self.saved}")


class Process:
    """The engine's host, and the handler's way to the world."""

    def __init__(self, order):
        self._order, self._scheduler, self._dead = order, Scheduler(order.dice, order.now), False
        self._labels = {}  # by the row's key: the work that this run has begun
        self.pins, self.started_at, self.ended_at = {}, START, None
        self.wait_seconds, self.worker_ends_at = (
            order.case.wait_seconds,
            order.now + order.case.worker_seconds,
        )
        self.rows, self.load, self.fetch = order.memory.rows, order.memory.load, order.memory.fetch

    def run(self):
        """Returns how the run ended, or None after a crash."""
        order, outcome = self._order, None
        terms = orders.Terms(seconds=7200, outputs={"max_items": len(order.meaning.files) + 1})
        dispatch = orders.dispatch(Mode.TASK, [{"type": "text", "text": "Go"}], terms, START, "order")
        with self._scheduler.running():
            handler = Handler(order.case.program, order.case.awaits, self)
            with suppress(Died, Stuck):
                outcome = run_task(handler.agent, dispatch, self)
            if self._dead:
                outcome = None
            else:
                order.require(not self._scheduler.stuck, "the run hangs")
                self._end()
            handler.pool.shutdown(wait=False)
        return outcome

    def may_crash(self, where):
        self._touch()
        order = self._order
        order.chances += 1
        if order.crashes and order.crashes[0] == 0:
            begun = [row for row in self.rows() if row.effect and row.state is State.STARTED]
            if (is_in_doubt := not all(map(self._may_repeat, begun))) and order.case.spares_effects:
                return
            del order.crashes[0]
            order.may_doubt |= is_in_doubt
            self.tell(f"CRASH {where}")
            self._end()
            raise Died
        order.crashes[:1] = [left - 1 for left in order.crashes[:1]]

    # For the handler

    def numbered(self, label):
        self._touch()
        return f"{label}@{next(self._order.serials)}"

    async def linger(self, awaits):
        seconds = self._order.dice.choice([0, 0, 0.002, 0.02, 0.3, 1.5])
        await asyncio.sleep(seconds) if awaits else time.sleep(seconds)
        self.may_crash("in the middle of work")

    @contextmanager
    def blocking(self):
        """A new effect that blocks an event loop waits in vain for the rows of that loop's other branches."""
        began = self.now()
        try:
            yield
        finally:
            self._order.may_diverge |= not self._dead and self.now() - began >= STILL_SECONDS

    def happens(self, what, times):
        """True for the first so many times in the whole order."""
        self._touch()
        self._order.happened[what] += 1
        return self._order.happened[what] <= times

    def begin(self, label, effect=False):
        """A piece of work. Returns its result."""
        result, order, key = self.numbered(label), self._order, here().within[-1]
        self._labels[key] = label = plain(label)
        self.tell(f"begins {result} as {key} in {here().name!r}")
        row, wanted = order.memory.journal.get(key), order.meaning.work[label]
        self._count(label, effect)
        is_saved = (row and row.finished) or (order.is_deterministic and order.saved[label] >= wanted)
        order.require(not is_saved, f"{label} runs again, though it is saved")
        return result

    def serve(self, label, effect, key, is_heard=True):
        """A request's work. One whose key is known gets the first one's result, and has no effect."""
        order, is_new = self._order, key not in self._order.receipts
        if plain(label) in order.meaning.work and is_heard:
            result = self.begin(label, effect and is_new)
        else:  # a step's own payment is made in each of its tries, unless it has a key
            self.tell(f"serves {(result := self.numbered(label))} under {key}")
            self._count(plain(label), bool(key and is_new))
        self.send(label * effect)
        return order.receipts.setdefault(key, result) if key else result

    def send(self, words):
        """To a step, a tool or an effect, after which a reading in them must never change."""
        self._order.sent |= set(re.findall(r"id@\d+", words))

    def read(self, place, reading):
        self._touch()
        order, readings = self._order, self._order.readings[place.path]
        readings.add(reading)
        if not place.item and (lost := (readings & order.sent) - {reading}):
            order.require(False, f"{place.path} sent {lost}, and now holds {reading}")
        return reading

    def got(self, place, result, label="", is_saved=True):
        """A call's result must be its own, and the same in every run."""
        self._touch()
        order = self._order
        order.require(result.startswith(label), f"{label} is given {result}")
        if is_saved and order.is_deterministic and not place.item:  # a queue's equal items may swap theirs
            first = order.results.setdefault(place.path, result)
            order.require(result == first, f"{place.path} was given {first}, and now {result}")
        return result

    # For the engine

    def now(self):
        return self._scheduler.now

    def pace(self, seconds):
        self.may_crash("in a wait")
        return seconds

    def save(self, row, fenced, progress):
        order = self._order
        self._travel(f"before {row.key} is {row.state}")
        earlier = order.memory.journal.get(row.key)
        if earlier and earlier.finished and (row.finished or not fenced):
            return earlier
        order.memory.time = self.now()
        order.memory.save(row._replace(run=order.fence))
        self.tell(f"saves {row.key} as {row.state} {row.error}")
        # An error that passes is no piece of work's result.
        if row.key in self._labels and row.finished and "Tripped" not in row.error:
            order.saved[self._labels.pop(row.key)] += 1
        self._travel(f"after {row.key} is {row.state}")
        return None

    def keep(self, sha256, source):
        self._travel("before a file is kept")
        self._order.memory.keep(sha256, source)
        self._travel("after a file is kept")

    def upload(self, slot, artifact, tried_before):
        self._travel("before an upload")
        order, data = self._order, self._order.memory.kept[artifact.sha256]
        order.require(tried_before or slot.asset_id not in order.uploads, "an upload is taken for the first")
        order.require(order.uploads.setdefault(slot.asset_id, data) == data, "a slot gets two files")
        self._travel("after an upload")

    def ask(self, asked):
        """As service/tasks/supervision.py does."""
        self._travel(f"at {asked.name}")
        order = self._order
        order.let_the_buyer_answer(self.now())
        if not order.open and [asked.name] != order.asked[-1:]:
            self.tell(f"asks {asked.name}")
            order.ask(asked, self.now())
        return None if order.open else order.memory.journal[asked.name]

    def checkpoint(self, progress):
        self._travel("at a look at the task")

    def allow(self, seconds):
        pass

    def _count(self, label, effect):
        order = self._order
        order.effects[label] += effect
        wanted = order.meaning.work[label] + order.meaning.unsaved[label]
        order.require(order.effects[label] <= wanted, f"the effect {label} happens twice")

    def _may_repeat(self, row):
        """Not by the row's own word, which is the engine's."""
        return bool(row.token) or row.name.endswith(".keyed")

    def _travel(self, where):
        self._scheduler.sleep(self._order.dice.choice([1e-5, 1e-5, 0.003, 0.03]))
        self.may_crash(where)

    def _touch(self):
        if self._dead:
            raise Died

    def _end(self):
        self._dead, self._order.now = True, self.now()

    def tell(self, news):
        self._order.story.append(f"{self.now() - START:8.3f} {news}")
