"""Tells a model call from any other request."""

from collections.abc import Callable, Mapping
from functools import partial

from finch_agent.adapters.models import prices
from finch_agent.adapters.models.apis import Route, recognise
from finch_agent.adapters.models.calls import ModelCall, Models
from finch_agent.adapters.models.exchange import Request, read_request
from finch_agent.adapters.watching import current
from finch_agent.durable.branches import unseen
from finch_agent.durable.outcomes import failed

stand_in: Callable[[Request, ModelCall | None], ModelCall] | None = None  # the devkit's scripted model


def spot(method: str, url: str) -> Callable[[Mapping[str, str], object], ModelCall | None] | None:
    """For what may be a model call, a function of its headers and body, so that no other body is read."""
    is_watched = (watch := current()) or (stand_in and not unseen.get())
    if is_watched and (route := recognise(method, url)) and route.api.paid != "never":
        return partial(_begin, watch.part(Models) if watch else None, route)
    return None


def _begin(
    models: Models | None, route: Route, headers: Mapping[str, str], content: object
) -> ModelCall | None:
    content = content.encode() if isinstance(content, str) else content or b""
    if not isinstance(content, bytes | bytearray):
        return _let_pass(models, route.api.name, "its body is a stream that can be read only once")
    if (request := read_request(route, headers, bytes(content))) is None:
        return None
    if request.later:
        begun = _let_pass(models, request.later, "it starts work which is paid for later")
    else:
        begun = ModelCall(models, request) if models else None
    return stand_in(request, begun) if stand_in else begun


def _let_pass(models: Models | None, api: str, why: str) -> ModelCall | None:
    """It is then saved as any other request is, and not counted."""
    if models and models.meter.options.budget is not None:
        models.meter.check_budget()
        if api not in models.meter.options.prices:
            models.run.halt(failed(prices.by_hand(api, why)))
    return None
