"""Each HTTP request of a trial: sent, answered from the export, or stopped."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from finch_agent.adapters.http import calls, policy, records
from finch_agent.adapters.http.calls import UNSTORED, Exchange
from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.http.incoming import Incoming
from finch_agent.adapters.models import exchange as models
from finch_agent.adapters.models.apis import recognise
from finch_agent.adapters.servers import is_the_orders
from finch_agent.adapters.watching import Watch, current
from finch_agent.durable.run import Run
from finch_devkit.testing.exports.effects import VAULT_WRITE
from finch_devkit.testing.exports.folder import PACKING, Saved
from finch_devkit.trial.child.guard import Guard
from finch_devkit.trial.child.recorded import Place, Recorded
from finch_devkit.trial.news import How, News

SHOWN_BYTES = 2000
HIDDEN = re.compile(r"\[secret\]|\[hidden\]")
ANALYTICS = re.compile(r"\w+\.i\.posthog\.com|api\.segment\.io")  # an event there may set off an email
Send = Callable[[dict[str, str]], Any]


class Requests:
    def __init__(self, guard: Guard, recorded: Recorded, redact: Callable[[str], str]) -> None:
        self._guard, self._recorded, self._redact = guard, recorded, redact

    def install(self) -> None:
        calls.begin = partial(self._begin, calls.begin)
        # The policy goes by the nearest caller, which must not be this module.
        policy.CARRIER = re.compile(rf"finch_devkit\.trial|{policy.CARRIER.pattern}")

    def model_call(self, request: models.Request) -> None:
        """Before one is sent. Its maker may act for the agent, where we cannot see."""
        guard, body, own = self._guard, request.body, urlsplit(request.url)
        servers = [each.get("url") for each in _objects(body.get("mcp_servers"))]
        servers += [
            each.get("server_url") or each.get("url") or request.url
            for each in _objects(body.get("tools"))
            if each.get("type") in ("mcp", "mcp_server")
        ]
        acts = [(urlsplit(str(each)), "have a model's maker call the MCP server at {}") for each in servers]
        acts += [(own, "add to a conversation that {} stores")] if body.get("conversation") else []
        acts += [(own, "call a model at {}, outside any budget")] if guard.is_importing else []
        # A model with a price of 0 is one that the agent counts by itself.
        guard.may_have_paid |= Run.current().watch.options.prices.get(request.model) == (0, 0)
        for url, what in acts:
            host = url.hostname or ""
            guard.let_through(guard.allows_host(host, url.port, url.path), host, what.format(host), host)

    def _begin(
        self, begin: Any, method: str, url: str, headers: Mapping[Any, Any], or_model: bool = False
    ) -> Exchange | None:
        exchange: Exchange | None = begin(method, url, headers, or_model)
        if (watch := current()) is None or not url.startswith(("http://", "https://")):
            return exchange
        request = exchange.request if exchange else Request(method, url, headers)
        is_special = "upgrade" in request.headers or "x-vault-token" in request.headers
        is_special |= any(each.fullmatch(request.host) for each in (policy.VAULTS, ANALYTICS))
        if policy.is_plumbing(request) and not is_special:
            return exchange
        if is_the_orders(watch, request.host, request.port):  # what that server sends on is seen in turn
            return exchange
        exchange = exchange or Exchange(watch, request, False, False, None)
        vars(exchange).update(
            perform=partial(self._perform, watch, exchange),
            perform_async=partial(self._perform_async, watch, exchange),
        )
        return exchange

    def _perform(self, watch: Watch, exchange: Exchange, send: Send) -> Incoming:
        def answer(replaced: dict[str, str]) -> Incoming:
            if found := self._answer(watch, exchange):
                return Incoming(found._replace(body=b""), iter([found.body]))
            return self._examined(exchange.request, send(replaced))

        self._count_only_if_sent(watch, exchange)
        return Exchange.perform(exchange, send if self._is_live(exchange.request) else answer)

    def _perform_async(self, watch: Watch, exchange: Exchange, send: Send) -> Awaitable[Incoming]:
        async def answer(replaced: dict[str, str]) -> Incoming:
            if found := self._answer(watch, exchange):
                return Incoming(found._replace(body=b""), _once(found.body))
            return self._examined(exchange.request, await send(replaced))

        self._count_only_if_sent(watch, exchange)
        return Exchange.perform_async(exchange, send if self._is_live(exchange.request) else answer)

    def _count_only_if_sent(self, watch: Watch, exchange: Exchange) -> None:
        """A budget refuses a request that names a `model` with no price, though it may be a car's."""
        request = exchange.request
        may_go = policy.is_read(watch, request) or self._is_allowed(request)
        exchange._is_metered &= may_go and not self._recorded.has(*self._places(watch, request))

    def _is_live(self, request: Request) -> bool:
        """Whether it calls a model or fetches a credential, whatever the export has.

        A model API that the engine does not list is no exception, since it may as well be a shop's.
        """
        route = recognise(request.method, request.url)
        if listed := route and models.read_request(route, request.headers, b"".join(request.body)):
            return listed.api.paid == "now" and not listed.later
        if request.method not in ("GET", "POST") or VAULT_WRITE.match(policy.aws_call(request)[1]):
            return False
        gave_one = self._recorded.unstored.get(self._address(request)) == records.CREDENTIAL
        is_sign_in = gave_one and policy.signs_in(request)
        return is_sign_in or policy.fetches_credentials(request)

    def _places(self, watch: Watch, request: Request) -> list[Place]:
        """A read's digest no longer fits if it is made of text that the export has changed."""
        is_exact = policy.is_read(watch, request) and not _is_hidden(request.url, request.fields)
        return [(f"http:{request.digest}",), *[self._address(request)] * (not is_exact)]

    def _answer(self, watch: Watch, exchange: Exchange) -> records.Record | None:
        """None if it is to be sent."""
        guard, request = self._guard, exchange.request
        _, head, path = self._address(request)
        name = f"{head}{' ' * (not path.startswith('/'))}{path}"
        if "upgrade" in request.headers:
            what = f"open a WebSocket to {request.host}, whose messages cannot be seen"
            guard.let_through(self._is_allowed(request), name, what, request.host)
            return None
        if ANALYTICS.fullmatch(request.host) and request.method == "POST":
            return records.Record(200, "OK", [("content-type", "application/json")], b"{}")
        saved = self._recorded.take(*self._places(watch, request))
        if policy.is_read(watch, request):
            guard.read(saved.row.key if saved else None)
        elif saved:
            how = How.SAME if request.digest in saved.row.key else How.CHANGED
            guard.tell(News.EFFECT, name=name, how=how, arguments=_shown(request), key=saved.row.key)
        else:
            why = UNSTORED.get(self._recorded.unstored.get(self._address(request), ""), "").partition(".")[0]
            lack = f"whose reply was not stored, since it was {why}" if why else "which has no recorded reply"
            flag = request.host + path * (path == request.path != "/")
            guard.let_through(self._is_allowed(request), name, f"send {name}, {lack}", flag, _shown(request))
        return self._reply(exchange, saved) if saved else None

    def _examined(self, request: Request, incoming: Incoming) -> Incoming:
        """Such a refusal is the trial's doing, and must not count against today's agent."""
        if incoming.record.status >= 400 and _is_hidden(request.url, request.fields, request.headers):
            self._guard.stop(
                f"{request.host} refused a request that needs a cookie, a signed URL or a secret from the "
                "order, which an export does not keep."
            )
        return incoming

    def _reply(self, exchange: Exchange, saved: Saved) -> records.Record:
        record = records.load(saved.value(), exchange.request.keys)
        if error := exchange._load_error(record.error):
            raise error
        # Today's client may be another. Only code that asks for just this packing may count on getting it.
        if record.header("content-encoding") not in ("", exchange.request.headers.get("accept-encoding")):
            plain = [each for each in record.headers if each[0].lower() not in PACKING]
            record = record._replace(headers=plain, body=record.decoded())
        return record._replace(ended=True)

    def _address(self, request: Request) -> Place:
        return "http", *map(self._redact, (f"{request.method} {request.host}", request.shown))

    def _is_allowed(self, request: Request) -> bool:
        return self._guard.allows_host(request.host, request.port, request.path)


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _is_hidden(*parts: object) -> bool:
    return any(HIDDEN.search(unquote_plus(str(part))) for part in parts)


def _shown(request: Request) -> str:
    """Its query and its body, each whole or not at all, since half a secret could not be hidden."""
    size, query = request.body.size, request.target.partition("?")[2]
    body = f"{size:,} bytes".encode() if size > SHOWN_BYTES else b"".join(request.body)
    shown = (f"?{query} ".encode() if 0 < len(query) <= SHOWN_BYTES else b"") + body
    return records.masked(shown, request.keys).decode(errors="replace").strip()


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body
