"""An agent that spends: saved model calls, a retried tool, a tool's error, a purchase and a budget."""

import json
import os
from collections import Counter
from contextlib import contextmanager

from finch_agent import Agent, saved
from finch_devkit.testing.model.script import Model
from finch_devkit.testing.model.stand_in import standing_in
from tests.models.calling import PRICES, ask

BUDGET, CALLS = 0.6, 3  # each costs $0.20


class Spender:
    """Each result is new and goes into the next request, so a second one makes a replay diverge."""

    def __init__(self, world, question):
        # A tool's `self` counts by its public attributes, and here all the runs share one that changes.
        self._world, self._question = world, question
        self._runs = Counter()  # by each try of a tool, and each prompt that was paid for
        self._repeated = []  # what ran again though it was saved
        world.agent = Agent(prices=PRICES)
        world.agent.task(autosave=True, budget=BUDGET)(self.spend)

    @property
    def runs(self):
        return self._runs

    @contextmanager
    def model(self):
        """Its first reply is a 429 that must be waited out, and its second a 500 that is retried at once."""
        seconds = 2 if self._world.settings.wait_seconds else 30  # each second in place makes a call
        with standing_in(Model().fails(429, retry_after=seconds).fails(500).answers(self._reply)):
            yield

    def spend(self, task):
        said = ask("1: plan")
        said += self.fare()
        try:
            self.visa()
        except LookupError as error:
            said += str(error)
        said = ask(f"2: {said} {self._question(task)}")
        said += self.book()
        for number in range(3, 9):
            said = ask(f"{number}: {said}")
        return "The budget was not kept."

    @saved(retries=2)
    def fare(self):
        row = self._row("fare")
        self._ran(f"fare {row.get('tries', 0) + 1}", row)
        if not row:
            raise ConnectionResetError
        return os.urandom(4).hex()

    @saved
    def visa(self):
        self._ran("visa", self._row("visa"))
        raise LookupError(os.urandom(4).hex())

    @saved(once=True)
    def book(self):
        self._ran("book", self._row("book"))
        return os.urandom(4).hex()

    def verify(self, ending, deaths):
        """A death may repeat the one piece of work that it interrupted, but never the purchase.

        A model call that it cuts off takes its share of the budget.
        """
        assert not self._repeated
        assert not self._rows("diverged:")
        assert self._runs["book"] <= 1
        assert self._runs.total() - len(self._runs) <= deaths, self._runs
        paid = [row for row in self._rows("model:") if row["state"] == "done"]
        assert len(paid) <= CALLS
        if ending.get("error", {}).get("code") != "over_budget":
            return
        if cut_off := [row for row in self._rows("model:") if row.get("estimated")]:
            assert len(cut_off) <= deaths
            assert BUDGET <= round(sum(row["usd"] for row in self._rows("model:")), 6) < 2 * BUDGET
        else:
            assert (len(paid), self._runs["book"], self._row("fare")["tries"]) == (CALLS, 1, 2)
            assert round(sum(row["usd"] for row in paid), 6) == BUDGET

    def _reply(self, request):
        number = int(request["messages"][0]["content"].partition(":")[0])
        done = sum(row["state"] == "done" for row in self._rows("model:"))
        self._ran(f"model {number}", {"state": "done"} if number <= done else {})
        return os.urandom(4).hex()

    def _ran(self, what, row):
        self._runs[what] += 1
        self._repeated += [what] * (row.get("state") in ("done", "failed"))

    def _rows(self, part):
        rows = (item for item in self._world.items() if "facts" in item)
        return [json.loads(row["facts"]) for row in rows if part.encode() in row["name"]]

    def _row(self, tool):
        return next(iter(self._rows(f"Spender.{tool}:")), {})
