"""The cost of an API that makers.py does not list. Its request names a model, or its reply reports usage.

Such a request is only counted. It may as well be a purchase, of a car whose `model` it names, so it stays an
HTTP request: we never try it again, and never judge its reply.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from finch_agent.adapters.models import counts, prices
from finch_agent.adapters.models.apis import Route, bare_url, recognise
from finch_agent.adapters.models.bills import Bill
from finch_agent.adapters.models.calls import Models
from finch_agent.adapters.models.events import dig, read_events
from finch_agent.adapters.models.exchange import Reply, Request, read_request
from finch_agent.adapters.models.makers import Api
from finch_agent.adapters.models.meter import log_call
from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import here
from finch_agent.durable.outcomes import Overtaken, failed
from finch_agent.durable.row import Kind, Row, State, Usage
from finch_agent.protocol.documents import Document

UNLISTED = Api("unlisted", "")
# A shop's records have these too, so they count only beside a prompt.
OTHER_NAMES = ("model_id", "modelId", "model_name", "Model")
PROMPTS = {"messages", "Messages", "prompt", "input", "inputs", "text"}
# A search's credits and a database's read units are usage too, but no model's.
UNITS = "(?i)token|prompt|completion|input|output|character|image|audio|models"
REPLY_NAMES = ("model", "modelVersion", "result.model", "usage.models.0.model_id")


class Sellers(dict[str, str]):
    """For each origin whose reply has reported usage in this order, the model that it was priced as."""

    def __init__(self, watch: Watch) -> None:
        usages = (row.usage for row in list(watch.run.ledger.rows.values()) if row.usage)
        super().__init__((usage.origin, usage.model) for usage in usages if usage.api == UNLISTED.name)


def examine(watch: Watch, url: str, headers: Mapping[str, str], body: Iterable[bytes]) -> "Unlisted | None":
    """For a POST that is not known to be a model call. None if it is known to need no counting here."""
    route, table = recognise("POST", url), watch.options.prices
    is_json = next(iter(body), b"").lstrip().startswith(b"{")
    content = b"".join(body) if is_json else b""
    if (listed := route and read_request(route, headers, content)) and listed.api.paid == "never":
        return None
    if listed and (listed.later or listed.api.name in table):  # watch.py has dealt with it
        return None
    own = Route(UNLISTED, "", bare_url(url))
    request = read_request(own, headers, content) or Request(UNLISTED, "", own.url, {}, [])
    parts, model = urlsplit(own.url), _named(request.body)
    places = [f"/{host}{unquote(parts.path)}/" for host in (parts.hostname, parts.netloc)]
    address = next((name for name in table if any(f"/{name.strip('/')}/" in each for each in places)), "")
    model = model if model in table else address or model
    if model in table and not any(table[model]):
        return None
    return Unlisted(watch, replace(request, model=model))


class Unlisted(Bill):
    def __init__(self, watch: Watch, request: Request) -> None:
        self._sellers, self._is_named = watch.part(Sellers), bool(request.model)
        self._host = urlsplit(request.url).hostname or ""
        model = request.model or self._sellers.get(request.origin, "")
        self.is_expected = bool(model)  # before it is sent, so that it can be held to the budget
        super().__init__(watch.part(Models).meter, replace(request, model=model))

    def explained(self, error: prices.Unpriced) -> prices.Unpriced:
        return prices.Unpriced(
            f"{error} It was taken for a model call because its request names a model, or its reply reports "
            f"usage. If {self._host} charges for no model, write Agent(prices={{{self._host!r}: (0, 0)}})."
        )

    def usage(self, row: Row, reply: Reply) -> Usage | None:
        """The row's, with this try. None if nothing shows that it was a model call."""
        events, _ = read_events(reply.headers.get("content-type", ""), reply.body)
        if reply.lost or reply.status >= 300:
            return self.failed(row, reply, events, bool(reply.lost)) if self.is_expected else row.usage
        if not self._is_named:
            if not _reports_usage(events):
                return row.usage
            names = (dig(event, place) for event in events[:1] + events[-1:] for place in REPLY_NAMES)
            model = next((name for name in names if name and isinstance(name, str)), self._host)
            self._request = replace(self._request, model=model)
            self._sellers[self._request.origin] = model
        return self.succeeded(row, reply, events)

    def written(self, row: Row) -> None:
        if row.usage:
            log_call(row)
        if self.unpriced:
            self._meter.run.note(failed(self.unpriced))

    def count_apart(self, request: Row | None, reply: Reply) -> None:
        """For a reply that the agent has read already. It is part of the request's row, if there is one."""
        within, run = (*request.within, request.key) if request else here().within, self._meter.run
        row = Row(f"paid:{os.urandom(8).hex()}", Kind.MODEL, self._host, State.DONE, within, replayed=False)
        if not isinstance(run.stop, Overtaken) and (usage := self.usage(row, reply)):
            self.written(row := row._replace(usage=usage, started_at=run.host.now(), seconds=0, tries=1))
            run.write(row)


def _named(body: Document) -> str:
    """A model's name has no space, though "iPhone 17" has."""
    names = map(body.get, ("model", *OTHER_NAMES) if PROMPTS & body.keys() else ("model",))
    return next((name for name in names if isinstance(name, str) and re.fullmatch(r"\S{1,200}", name)), "")


def _reports_usage(events: list[Document]) -> bool:
    return any(count and re.search(UNITS, name) for name, count in counts.usage_in(events).items())
