"""Each HTTP request of a trial: sent, answered from the export, or stopped."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from finch_agent.adapters.http import calls, policy, records
from finch_agent.adapters.http.calls import Exchange
from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.http.incoming import Incoming
from finch_agent.adapters.models import exchange as models
from finch_agent.adapters.models import unlisted
from finch_agent.adapters.models.apis import recognise
from finch_agent.adapters.models.events import dig
from finch_agent.adapters.servers import is_the_orders
from finch_agent.adapters.watching import Watch, current
from finch_devkit.testing.exports.folder import Saved
from finch_devkit.trial.child.guard import Guard
from finch_devkit.trial.child.recorded import Place, Recorded
from finch_devkit.trial.news import How, News

SHOWN_BYTES = 2000
PACKING = ("content-encoding", "content-length")
HIDDEN = re.compile(r"\[secret\]|\[hidden\]")
# The engine saves no call to a vault, though these change what it holds.
VAULT_WRITE = re.compile(
    r"(?:Put|Create|Update|Delete|Restore|Rotate|Schedule|Cancel|Enable|Disable|Revoke|Retire|Remove|Import"
    r"|Replicate|Tag|Untag)"
)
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
        if policy.is_plumbing(request) and not (is_special or policy.VAULTS.fullmatch(request.host)):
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
            found = self._answer(watch, exchange)
            return Incoming(found._replace(body=b""), iter([found.body])) if found else send(replaced)

        return Exchange.perform(exchange, send if self._is_live(watch, exchange) else answer)

    def _perform_async(self, watch: Watch, exchange: Exchange, send: Send) -> Awaitable[Incoming]:
        async def answer(replaced: dict[str, str]) -> Incoming:
            found = self._answer(watch, exchange)
            return Incoming(found._replace(body=b""), _once(found.body)) if found else await send(replaced)

        return Exchange.perform_async(exchange, send if self._is_live(watch, exchange) else answer)

    def _is_live(self, watch: Watch, exchange: Exchange) -> bool:
        """Whether it calls a model or fetches a credential, whatever the export has."""
        request = exchange.request
        if request.method == "POST" and self._is_a_models(request):
            return True
        if policy.fetches_credentials(request):
            return not VAULT_WRITE.match(policy.aws_call(request)[1])
        # It costs nothing if it is not sent, though it may name a `model`, of a car say.
        exchange._is_metered &= policy.is_read(watch, request) or self._is_allowed(request)
        is_sign_in = policy.names_a_token(request) and policy.signs_in(request)
        return is_sign_in and self._address(request) in self._recorded.sign_ins

    def _is_a_models(self, request: Request) -> bool:
        route = recognise(request.method, request.url)
        if listed := route and models.read_request(route, request.headers, b"".join(request.body)):
            return not listed.later
        is_named = isinstance(request.fields.get("model"), str)
        is_sure = is_named and any(dig(request.fields, place) for place in unlisted.SURE_PROMPTS)
        return not self._guard.is_importing and (is_sure or self._address(request) in self._recorded.models)

    def _answer(self, watch: Watch, exchange: Exchange) -> records.Record | None:
        """None if it is to be sent."""
        guard, request = self._guard, exchange.request
        name, own = "".join(self._address(request)[1:]), (f"http:{request.digest}",)
        if "upgrade" in request.headers:
            what = f"open a WebSocket to {request.host}, whose messages cannot be seen"
            guard.let_through(self._is_allowed(request), name, what, request.host)
            return None
        if policy.is_read(watch, request):
            # Its digest no longer fits if it is made of text that the export has changed.
            is_changed = HIDDEN.search(unquote_plus(f"{request.url} {request.fields}"))
            saved = self._recorded.take(own, *[self._address(request)] * bool(is_changed))
            guard.tell(News.READ, key=saved and saved.row.key)
        elif saved := self._recorded.take(own, self._address(request)):
            how = How.SAME if saved.row.key.startswith(own[0]) else How.CHANGED
            guard.tell(News.EFFECT, name=name, how=how, arguments=_shown(request), key=saved.row.key)
        else:
            what = f"send {name}, which has no recorded reply and is not among its reads=[...]"
            guard.let_through(self._is_allowed(request), name, what, request.host, _shown(request))
        return self._reply(exchange, saved) if saved else None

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


def _shown(request: Request) -> str:
    """Its body, whole or not at all, since half a secret could not be hidden."""
    if (size := request.body.size) > SHOWN_BYTES:
        return f"{size:,} bytes"
    return records.masked(b"".join(request.body), request.keys).decode(errors="replace")


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body
