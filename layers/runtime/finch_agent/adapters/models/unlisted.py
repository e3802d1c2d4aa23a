"""The cost of an API that makers.py does not list. Its request names a model, or its reply reports usage.

Such a request is only counted. It may as well be a purchase, of a car whose `model` it names, so it stays an
HTTP request: we never try it again, and never judge its reply.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeGuard
from urllib.parse import unquote, urlsplit

from finch_agent.adapters.models import counts, prices
from finch_agent.adapters.models.apis import Route, bare_url, recognise
from finch_agent.adapters.models.bills import Bill
from finch_agent.adapters.models.calls import Models
from finch_agent.adapters.models.events import dig, read_events
from finch_agent.adapters.models.exchange import Reply, Request, read_request
from finch_agent.adapters.models.makers import Api
from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import here
from finch_agent.durable.costs import paid_key
from finch_agent.durable.outcomes import Overtaken
from finch_agent.durable.row import Kind, Row, State, Usage
from finch_agent.protocol.documents import MIB, Document

UNLISTED = Api("unlisted", "")
MAX_BYTES = 32 * MIB  # a longer request is an upload. The makers take no more in one call
# A shop's records have these too, so they count only beside a prompt.
OTHER_NAMES = ("model_id", "modelId", "model_name", "Model")
PROMPTS = {"messages", "Messages", "prompt", "input", "inputs", "text"}
SURE_PROMPTS = ("prompt", "messages.0.role", "contents.0.parts")
# A search's credits and a database's read units are usage too, but no model's.
UNITS = "(?i)token|prompt|completion|input|output|character|image|audio|models"
REPLY_NAMES = ("model", "modelVersion", "result.model", "usage.models.0.model_id")


class Sellers(dict[str, str]):
    """For each origin whose reply has reported usage in this order, the model that it was priced as."""

    def __init__(self, watch: Watch) -> None:
        usages = (row.usage for row in list(watch.run.ledger.rows.values()) if row.usage and row.usage.tokens)
        super().__init__((usage.origin, usage.model) for usage in usages if usage.api == UNLISTED.name)


def is_upload(headers: Mapping[str, str]) -> bool:
    """By its headers, so that its body is never held in memory."""
    if (length := headers.get("content-length", "")).isdecimal():
        return int(length) > MAX_BYTES
    return "transfer-encoding" in headers and not headers.get("content-type", "").startswith(
        "application/json"
    )


def examine(watch: Watch, url: str, headers: Mapping[str, str], content: bytes) -> "Unlisted | None":
    """For a POST that is not known to be a model call. None if it is known to need no counting here."""
    route, table = recognise("POST", url), watch.options.prices
    listed = route and read_request(route, headers, content)
    if listed and (listed.api.paid == "never" or listed.later or listed.api.name in table):  # see watch.py
        return None
    own = Route(UNLISTED, "", bare_url(url))
    request = read_request(own, headers, content) or Request(UNLISTED, "", own.url, {}, [])
    parts, model = urlsplit(own.url), _named(request.body)
    places = [f"/{host}{unquote(parts.path)}/" for host in (parts.hostname, parts.netloc)]
    addresses = [name for name in table if any(f"/{name.strip('/')}/" in each for each in places)]
    if any(name in table and not any(table[name]) for name in (model, *addresses)):
        return None
    return Unlisted(watch, replace(request, model=model if model in table else [model, *addresses][-1]))


class Unlisted(Bill):
    def __init__(self, watch: Watch, request: Request) -> None:
        self._sellers, self._host = watch.part(Sellers), urlsplit(request.url).hostname or ""
        is_capped, earlier = watch.options.budget is not None, self._sellers.get(request.origin)
        self.is_named = bool(request.model) and (is_capped or request.model in watch.options.prices)
        is_likely = earlier or any(dig(request.body, place) for place in SURE_PROMPTS)
        # Then it is held to the budget before it is sent, and its reply is read whole.
        self.is_expected = self.is_named or bool(is_capped and is_likely)
        self._fallback = request.model or self._host  # its name, if the reply has none
        super().__init__(
            watch.part(Models).meter, replace(request, model=request.model or earlier or self._host)
        )

    def explained(self, error: prices.Unpriced) -> prices.Unpriced:
        """A price of 0 for its model would hold for every call of that model, so the mend is an address."""
        path = urlsplit(self._request.url).path.rstrip("/")
        address = self._host + (path if re.fullmatch(r"(?:/[A-Za-z_.-]{1,19}\d?)+", path) else "")
        why = "Its reply does not say what it used." if isinstance(error, prices.Uncountable) else error
        return prices.Unpriced(
            f"A POST to {address} seems to call the model {self._request.model!r}. {why} If it does not, or "
            f"you count it yourself with spend(usd, label), write Agent(prices={{{address!r}: (0, 0)}})."
        )

    def usage(self, row: Row, reply: Reply) -> Usage | None:
        """The row's, with this try. It has one if it was expected, since it may be stored with a guess."""
        events, _ = read_events(reply.headers.get("content-type", ""), reply.body)
        if reply.lost or reply.status >= 300:
            return self.failed(row, reply, events, bool(reply.lost)) if self.is_expected else row.usage
        if not self.is_named:
            if not _reports_usage(events):
                return self._added(row, [], estimated=False, strict=False) if self.is_expected else row.usage
            names = (dig(event, place) for event in events[:1] + events[-1:] for place in REPLY_NAMES)
            model = next(filter(_is_name, names), self._fallback)
            self._request = replace(self._request, model=model)
            self._sellers[self._request.origin] = model
        return self.succeeded(row, reply, events)

    def count_apart(self, request: Row | None, reply: Reply) -> None:
        """For a reply that the agent has read already. It is part of the request's row, if there is one."""
        within, run = (*request.within, request.key) if request else here().within, self._meter.run
        row = Row(paid_key(), Kind.MODEL, self._host, State.DONE, within, replayed=False)
        if not isinstance(run.stop, Overtaken) and (usage := self.usage(row, reply)):
            self.written(row := row._replace(usage=usage, started_at=run.host.now(), seconds=0, tries=1))
            run.write(row)


def _named(body: Document) -> str:
    names = map(body.get, ("model", *OTHER_NAMES) if PROMPTS & body.keys() else ("model",))
    return next(filter(_is_name, names), "")


def _is_name(value: object) -> TypeGuard[str]:
    """Of a model, as "iPhone 17" and a buyer's own words are not. It goes into the log."""
    return isinstance(value, str) and bool(re.fullmatch(r"[\w./:@+-]{1,200}", value, re.ASCII))


def _reports_usage(events: list[Document]) -> bool:
    return any(count and re.search(UNITS, name) for name, count in counts.usage_in(events).items())
