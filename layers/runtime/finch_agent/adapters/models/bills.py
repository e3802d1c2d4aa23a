"""What one call is charged, try by try: its place in the budget, and the usage that its row is given.

A try that the service may have worked on counts even if no reply came, since most makers finish and bill a
call that its client has dropped. That takes a guess, which goes by the model's latest reply in this order.
"""

import math
import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from urllib.parse import urlsplit

from finch_agent.adapters.models import counts, prices
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.adapters.models.meter import Meter, log_call
from finch_agent.adapters.models.reservations import Reservation, Reservations
from finch_agent.adapters.servers import is_the_orders
from finch_agent.durable.call import Cost
from finch_agent.durable.outcomes import failed
from finch_agent.durable.row import Charge, Row, State, Tokens, Usage
from finch_agent.durable.symptoms import NOT_CONNECTED
from finch_agent.protocol.documents import Document

# In tokens: a long call, whose input is on top of what we can see, and the least that one is taken to write.
LONG_INPUT, LONG_OUTPUT, SHORT_OUTPUT = 100_000, 16_000, 200
LEAST_INPUT = 100  # of a guess, since a service wraps a prompt in words of its own
TOKENS_A_SECOND = 50
AT_ONCE_SECONDS = 1  # a connection that fails sooner was stale, and no model heard the request
GATEWAY_TIMEOUTS = (504, 524)


class Bill(Cost):
    is_named = True  # its request says which model it is for

    def __init__(self, meter: Meter, request: Request) -> None:
        self._meter, self._request = meter, request
        self.is_capped = meter.options.budget is not None
        self._unpriced: prices.Unpriced | None = None  # it fails the order, once its row is written
        self._reservation: Reservation | None = None
        self._began = time.monotonic()

    @property
    def seller(self) -> prices.Seller:
        return prices.Seller(self._request.model, self._request.url, self._request.api.provider)

    def reserve(self, loop: object) -> Iterator[float]:
        if self.is_capped:
            limit = counts.limit(self._request)
            least = self._likely(self._seen, min(limit, SHORT_OUTPUT)) or 0
            most = self._likely(self._seen + LONG_INPUT, LONG_OUTPUT if limit == math.inf else limit)
            kind = self._request.model, limit, bool(self._request.body.get("tools"))
            self._reservation = Reservation(kind, least, math.inf if most is None else most, loop)
            yield from self._reservations.wait(self._reservation)

    def release(self) -> None:
        if reservation := self._reservation:
            self._reservations.release(reservation)

    def admit(self) -> None:
        """Before each try. Whatever is known to have no price is refused before it is paid for."""
        self._meter.check_budget()
        try:
            if self.is_named:
                self._meter.price(self.seller, {})
        except prices.Unpriced as error:
            self._meter.run.halt(failed(self.explained(error)))
        self._began = time.monotonic()

    def explained(self, error: prices.Unpriced) -> prices.Unpriced:
        return error

    def if_cut_off(self, row: Row) -> Usage:
        return self._added(row, [self._guess(0)], estimated=True, strict=False)

    def succeeded(self, row: Row, reply: Reply, events: list[Document]) -> Usage:
        request = self._request
        charges = counts.reported(request, reply, events)
        is_estimated = charges is None and request.api.text
        sizes: Tokens | None = None
        if is_estimated:
            sizes = {"input_tokens": self._seen, "output_tokens": counts.written(events)}
        usage = self._added(row, charges or [Charge(request.model, None, sizes)], is_estimated, strict=True)
        if self._reservation:
            self._reservations.learn(self._reservation, (usage.usd or 0) - row.usd)
        return usage

    def failed(self, row: Row, reply: Reply, events: list[Document], cut_short: bool) -> Usage:
        """Its `costly_tries` has one more if the model may have worked."""
        is_begun = 0 < reply.status < 300
        charges = (counts.reported(self._request, reply, events) if is_begun else None) or []
        written = counts.written(events) if is_begun else 0
        has_worked = bool(written) or (cut_short if is_begun else self._may_have_worked(reply))
        first = next((each.tokens for each in charges), None)
        # Anthropic counts the output only at the end of a stream.
        is_estimated = has_worked and (not first or first.get("output_tokens", 0) < written / 2)
        if is_estimated and first:
            charges[0] = charges[0]._replace(tokens=first | {"output_tokens": written})
        elif is_estimated:
            charges = [self._guess(written)]
        usage = self._added(row, [each for each in charges if each.tokens], is_estimated, strict=False)
        return usage._replace(costly_tries=usage.costly_tries + (has_worked or reply.lost == "timeout"))

    def written(self, row: Row) -> None:
        if row.finished and row.usage:
            log_call(row)
        if self._unpriced:
            self._meter.run.note(failed(self._unpriced))

    def passed(self, row: Row) -> None:
        """The call has its result, in this run or an earlier one."""
        if row.state is State.DONE and row.usage and not row.usage.estimated:
            # Its tokens are counted only if a guess needs them, unless that would keep a large request.
            seen = partial(int, self._seen) if self._request.is_large else partial(counts.read, self._request)
            self._meter.latest[self._request.model] = seen, row.usage.charged()[-1].tokens or {}
        self.refuse_if_unpriced()

    def refuse_if_unpriced(self) -> None:
        if self._unpriced:
            self._meter.run.halt(failed(self._unpriced))

    @cached_property
    def _seen(self) -> int:
        return counts.read(self._request)

    @cached_property
    def _reservations(self) -> Reservations:
        meter, url = self._meter, urlsplit(self._request.url)
        is_own = is_the_orders(meter.run.watch, url.hostname or "", url.port or 0)
        return meter.to_own_servers if is_own else meter.reservations

    def _may_have_worked(self, reply: Reply) -> bool:
        if NOT_CONNECTED.search(type(reply.error).__name__):
            return False
        is_late = time.monotonic() - self._began >= AT_ONCE_SECONDS
        return reply.lost == "timeout" or (is_late and reply.status in (0, *GATEWAY_TIMEOUTS))

    def _guess(self, written: int) -> Charge:
        request = self._request
        earlier, tokens = self._meter.latest.get(request.model, (None, {}))
        if tokens and not request.api.text:
            return Charge(request.model, None, tokens)
        read: float = max(self._seen, LEAST_INPUT)
        if earlier and (counted := tokens.get("input_tokens", 0)):
            # That reply shows what the service adds to a prompt, or how far our own count is too high.
            seen = earlier()
            read = self._seen + counted - seen if counted >= seen else round(self._seen * counted / seen)
        timed = round((time.monotonic() - self._began) * TOKENS_A_SECOND)
        usual = max(tokens.get("output_tokens", 0 if earlier else TOKENS_A_SECOND), timed)
        sizes = {
            "input_tokens": read,
            "output_tokens": written or min(usual, counts.limit(request)),
            "cache_read_tokens": min(read, tokens.get("cache_read_tokens", 0)),
        }
        return Charge(request.model, None, {unit: count for unit, count in sizes.items() if count})

    def _likely(self, read: float, written: float) -> float | None:
        try:
            return self._meter.price(self.seller, {"input_tokens": read, "output_tokens": written})
        except prices.Unpriced:  # it is priced by the second or the page
            return None

    def _added(self, row: Row, charges: list[Charge], estimated: bool, strict: bool) -> Usage:
        """The row's usage, which is that of the earlier tries, with this one's."""
        model, api, origin = self._request.model, self._request.api, self._request.origin
        earlier = row.usage or Usage(0.0, model, api.name, origin, api.provider, tokens={})
        usd = earlier.usd
        for model, tier, tokens in charges:
            try:
                price = self._meter.price(self.seller._replace(model=model, tier=tier), tokens)
            except prices.Unpriced as error:
                price = 0.0  # a guess that cannot be priced fails no order
                if strict:
                    self._unpriced, price = self.explained(error), None
            usd = None if price is None or (usd is None and not self.is_capped) else (usd or 0) + price
        charges = [each for each in earlier.charged() if each.tokens != {}] + charges
        total: Counter[str] = sum((Counter(each.tokens) for each in charges), Counter())
        is_plain = len(charges) == 1 and charges[0].model == earlier.model
        return earlier._replace(
            usd=usd,
            tokens=None if is_plain and charges[0].tokens is None else dict(total),
            tier=charges[0].tier if is_plain else None,
            charges=() if is_plain else tuple(charges),
            estimated=earlier.estimated or estimated,
        )
