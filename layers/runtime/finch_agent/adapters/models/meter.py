"""What an order has cost, from its rows, and the budget that it is held to."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from finch_agent.adapters.models import prices
from finch_agent.adapters.models.reservations import Reservations
from finch_agent.adapters.options import Options, read_dollars
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call, Result
from finch_agent.durable.costs import CUT_OFF, paid_key
from finch_agent.durable.notices import inform, warn_once
from finch_agent.durable.outcomes import failed
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Kind, Row, Tokens, Usage
from finch_agent.durable.run import Run
from finch_agent.errors import Fail, check_name
from finch_agent.events import Event


class Meter:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.options: Options = run.watch.options if run.watch else Options()
        self.reservations = Reservations(run.ledger, self.options.budget or 0)
        # Apart, since a gateway that the order has started must make its own call while ours is out.
        self.to_own_servers = Reservations(run.ledger, self.options.budget or 0)
        # For each model, of its last call: the tokens that we can see in the request, and what it used.
        self.latest: dict[str, tuple[Callable[[], int], Tokens]] = {}
        self._counted: dict[str, float] = {}
        self._spent, self._read = 0.0, 0  # the sum of those, and how much of the ledger's history it has

    @property
    def spent(self) -> float:
        """Without the work that this replay has yet to pass, so that code may branch on it."""
        if not self.run.watch:
            warn_once(
                "`spent` counts no model call unless the agent has budget=, prices= or a task that saves."
            )
        with (ledger := self.run.ledger).lock:
            keys, self._read = ledger.history[self._read :], len(ledger.history)
            for key in ["", *keys]:
                for row in filter(None, map(ledger.rows.get, [key, *self._unreplayed.pop(key, ())])):
                    usd = self._usd(row.usage, row.started_at) if row.usage else 0
                    self._spent += usd - self._counted.get(row.key, 0)
                    self._counted[row.key] = usd
            return round(self._spent, 9)

    @cached_property
    def _unreplayed(self) -> dict[str, list[str]]:
        """The costs that no call comes for, by the outermost call that they were in."""
        found = defaultdict(list)
        for row in self.run.ledger.rows.values():
            if not row.replayed:
                found[next(iter(row.within), "")].append(row.key)
        return found

    def spend(self, usd: float, label: str) -> None:
        usage, label = Usage(read_dollars(usd, "spend's usd")), check_name(label, "spend's label")
        saved = self.run.durable and not here().step  # this line runs again in every replay
        key = f"spend:{label}" if saved else paid_key()
        call = Call(Kind.SPEND, label, key, counted=saved, saved=saved, passive=True, cleans_up=True)
        call.judge = lambda *_: Result(usage=usage)
        call.written = lambda row: inform(Event.COST_COUNTED, label=label, usd=usage.usd, within=row.within)
        perform(self.run, call)

    def check_budget(self) -> None:
        if (budget := self.options.budget) is not None and round(total := self.run.ledger.usd, 9) >= budget:
            failure = Fail("over_budget", "This request needs more work than the agent allows for one.")
            failure.add_note(f"${total:.4f} is spent, and the handler has budget={budget}.")
            self.run.halt(failed(failure))

    def price(self, seller: prices.Seller, tokens: Tokens | None) -> float | None:
        """Raises Unpriced only when there is a budget to keep."""
        table, budget = self.options.prices, self.options.budget
        if seller.model not in table:
            return None if budget is None else prices.published(seller, tokens, self.run.host.now())
        if (usd := prices.listed(table[seller.model], tokens)) is None and budget is not None:
            raise prices.by_hand(seller.model, "prices= is for tokens, and its replies count none")
        return usd

    def _usd(self, usage: Usage, at: float | None) -> float:
        """With no budget, a call is priced only when somebody asks."""
        if usage.usd is not None:
            return usage.usd
        try:
            known = [(self.price(*each), each) for each in prices.sellers(usage)]
            return sum(prices.published(*each, at) if usd is None else usd for usd, each in known)
        except prices.Unpriced as error:
            warn_once(f"`spent` leaves out a model call. {error}")
            return 0


def log_call(row: Row) -> None:
    usage, state = row.usage or Usage(), CUT_OFF if row.error == CUT_OFF else row.state
    fields = {name: getattr(usage, name) for name in ("api", "model", "usd", "estimated")}
    fields |= {name: getattr(row, name) for name in ("error", "tries", "started_at", "seconds", "within")}
    fields |= {"earlier_errors": row.earlier_errors} if row.earlier_errors else {}
    fields |= {unit: (usage.tokens or {}).get(unit, 0) for unit in prices.TOTALS}
    inform(Event.MODEL_CALLED, state=state, call=row.key, **fields)
