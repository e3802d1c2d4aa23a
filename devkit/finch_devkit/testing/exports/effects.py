"""Stops a replay at an effect that gets no row, such as a request inside a step or with autosave=False.

As in a trial, the check is beneath the engine, where a request is about to be sent.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import patch

from finch_agent.adapters.http import aiohttp, calls, policy, transports
from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.mcp import calls as mcp
from finch_agent.adapters.mcp import hook as mcp_hook
from finch_agent.adapters.watching import Watch, current
from finch_agent.durable.row import Kind
from finch_agent.sdk.agent import Agent

# The engine saves no call to a vault, though these change what it holds.
VAULT_WRITE = re.compile(
    r"(?:Put|Create|Update|Delete|Restore|Rotate|Schedule|Cancel|Enable|Disable|Revoke|Retire|Remove|Import"
    r"|Replicate|Tag|Untag)"
)
Stop = Callable[[Kind, str], NoReturn]


@contextmanager
def stopping_effects(agent: Agent, stop: Stop) -> Iterator[None]:
    perform_in_a_step = mcp.Exchange.perform_in_a_step

    async def checked(exchange: mcp.Exchange) -> Any:
        session = exchange._session
        rebuilds = exchange._request.tool in session.watch.options.mcp_rebuild.get(session.name, ())
        if exchange._call.effect and not rebuilds:
            stop(Kind.MCP, exchange._call.name)
        return await perform_in_a_step(exchange)

    with (
        patch.object(agent, "_has_prices", True),  # or one that saves nothing would not be watched
        patch.object(mcp.Exchange, "perform_in_a_step", checked),
        patch.object(mcp_hook, "current", _as_if_saving),
        patch.object(calls, "begin", partial(_begin, calls.begin, stop)),
        patch.object(transports, "looking", current),
        patch.object(aiohttp, "looking", current),
        # The policy goes by the nearest caller, which must not be this module.
        patch.object(policy, "CARRIER", re.compile(f"{re.escape(__name__)}|{policy.CARRIER.pattern}")),
    ):
        yield


def _as_if_saving() -> Any:
    """Only a run that saves follows its MCP sessions. With autosave=False, each call is then as in a step."""
    return (watch := current()) and SimpleNamespace(saves=True, run=watch.run, part=watch.part)


def _begin(
    begin: Any, stop: Stop, method: str, url: str, headers: Mapping[Any, Any], or_model: bool = False
) -> calls.Exchange | None:
    begun: calls.Exchange | None = begin(method, url, headers, or_model)
    if (watch := current()) is None or method == "GET" or not url.startswith(("http://", "https://")):
        return begun
    exchange = begun or calls.Exchange(watch, Request(method, url, headers), False, False, None)
    if policy.is_plumbing(request := exchange.request) or policy.is_unsaved(watch, request):
        return begun

    def checked(send: Callable[[dict[str, str]], Any], replaced: dict[str, str]) -> Any:
        if not _changes_nothing(watch, exchange):  # which may depend on its body
            stop(Kind.HTTP, f"{request.method} {request.host}{request.shown}")
        return send(replaced)

    vars(exchange).update(
        perform=lambda send: calls.Exchange.perform(exchange, partial(checked, send)),
        perform_async=lambda send: calls.Exchange.perform_async(exchange, partial(checked, send)),
    )
    return exchange


def _changes_nothing(watch: Watch, exchange: calls.Exchange) -> bool:
    if policy.is_read(watch, request := exchange.request):
        return True
    if request.method != "POST" or VAULT_WRITE.match(policy.aws_call(request)[1]):
        return False
    # A request that has a row is sent again only if its reply was a credential.
    may_buy = exchange._row is None and policy.may_buy(request)
    return policy.fetches_credentials(request) or (policy.signs_in(request) and not may_buy)
