"""The routes of `finch-agent console`. Each reads the stack while its request waits, and none writes."""

import threading
from collections.abc import Callable
from urllib.parse import parse_qsl

from finch_agent.clock import Clock
from finch_agent.protocol.lifecycle import Status
from finch_agent.redaction import Secrets
from finch_devkit.console import guard
from finch_devkit.console.feed import Item
from finch_devkit.console.guard import Refusal
from finch_devkit.console.history import History
from finch_devkit.console.replies import STATIC, as_json, static
from finch_devkit.console.watched import Watched
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.records import NoSuchOrder, Records
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.stack import Reply, Request

KEPT_ORDERS = 4  # so that a few tabs can each follow their own


class Watching:
    def __init__(
        self, stack: Deployment, reconnect: Callable[[], Deployment], listing: Listing, clock: Clock
    ) -> None:
        self._stack: Deployment | None = stack
        self._reconnect, self._listing, self._clock = reconnect, listing, clock
        self._history, self._secrets = History(listing), Secrets()
        self._orders: dict[str, tuple[Watched, str]] = {}  # the latest last, each with why it has no results
        self._turn = threading.Lock()

    def answer(self, request: Request) -> Reply:
        try:
            guard.admit(request, linkable=request.path == "/")
            return guard.protect(self._route(request))
        except Refusal as refusal:
            return guard.protect(Reply.message(refusal.status, self._secrets.for_screen(str(refusal))))

    def _route(self, request: Request) -> Reply:
        query = dict(parse_qsl(request.query))
        match request.method, *request.path.split("/"):
            case "GET", "", "":
                return static("watch.html")
            case "GET", "", "static", name if name in STATIC:
                return static(name)
            case "GET", "", "orders":
                return self._read("list the orders", self._list, query)
            case "GET", "", "order":
                return self._read("read the order", self._follow, query)
        raise Refusal(404, "The console has no such page.")

    def _read(
        self, what: str, read: Callable[[Deployment, Records, dict[str, str]], Item], query: dict[str, str]
    ) -> Reply:
        with self._turn:
            try:
                with explained(what):
                    stack = self._stack = self._stack or self._reconnect()
                    return as_json(read(stack, Records(stack, self._clock), query))
            except NoSuchOrder as problem:
                raise Refusal(404, str(problem)) from None
            except Problem as problem:
                self._stack = None  # boto3 keeps the credentials that it first found
                raise Refusal(502, f"{problem} This page tries again by itself.") from None

    def _list(self, stack: Deployment, records: Records, query: dict[str, str]) -> Item:
        states = {each.value: each for each in Status}
        if (state := query.get("state", "")) not in ("", *states):
            raise Refusal(400, f"The state is one of {', '.join(states)}.")
        pages = max(1, _number(query, "pages"))
        found = self._history.read(records, states.get(state), query.get("offer", ""), pages)
        return found | {"stack": str(stack), "states": list(states)}

    def _follow(self, stack: Deployment, records: Records, query: dict[str, str]) -> Item:
        id, version, session = query.get("id", ""), _number(query, "version"), query.get("session", "")
        # An order that is opened again is read again: a permission may have been given since.
        if not (session and id in self._orders):
            withheld = stack.learn_secrets(self._secrets)  # one may have been added while this runs
            watched = Watched(records, id, self._secrets.for_log, self._listing, self._clock, withheld)
            self._orders[id] = watched, withheld
        watched, withheld = self._orders[id] = self._orders.pop(id)
        self._orders = dict(list(self._orders.items())[-KEPT_ORDERS:])
        again = watched.read(stack, records)
        warnings = [self._secrets.for_screen(each) for each in (withheld, watched.warning) if each]
        return watched.feed.since(session, version, 0) | {"again": again, "warnings": warnings}


def _number(query: dict[str, str], name: str) -> int:
    if not (text := query.get(name, "0")).isdecimal() or len(text) > 12:
        raise Refusal(400, f"The {name} must be a whole number.")
    return int(text)
