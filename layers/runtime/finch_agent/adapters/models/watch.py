"""Where the adapters meet the running handler.

Outside a handler, as in a health check, every request passes through untouched.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from finch_agent.adapters.models import prices
from finch_agent.adapters.models.apis import Route, recognise
from finch_agent.adapters.models.calls import SENDING, ModelCall, Models
from finch_agent.adapters.models.exchange import Request, read_request
from finch_agent.adapters.models.meter import Meter
from finch_agent.adapters.models.spending import Spending
from finch_agent.durable.handlers import call
from finch_agent.durable.notices import warn_once
from finch_agent.durable.outcomes import causes, failed
from finch_agent.durable.run import Run
from finch_agent.errors import Busy

stand_in: Callable[[Request, ModelCall | None], ModelCall] | None = None  # the devkit's scripted model


def watched(handler: Callable[..., Any], spending: Spending, argument: Any) -> Any:
    """Call any kind of handler."""
    run: Run = Run.active
    meter = run.context._meter if run.context else Meter(run)
    meter.spending, meter.is_watching = spending, True
    run.models = models = Models(meter)
    try:
        return call(handler, argument)
    except Busy as busy:
        run.busy = True
        run.wait_for_threads()
        is_a_steps = any(error in causes(busy) for error, _ in run.errors if isinstance(error, Busy))
        for key in [] if is_a_steps else models.outages.meant():
            run.unsettle(key)
        raise
    finally:
        run.wait_for_threads()


def spot(method: str, url: str) -> Callable[[Mapping[str, str], object], ModelCall | None] | None:
    """For what may be a model call, a function of its headers and body, so that no other body is read."""
    models = getattr(Run.current(), "models", None)
    if (models or stand_in) and not SENDING.get() and (route := recognise(method, url)):
        return partial(_begin, models, route)
    return None


def _begin(
    models: Models | None, route: Route, headers: Mapping[str, str], content: object
) -> ModelCall | None:
    content = content.encode() if isinstance(content, str) else content
    if content is None:
        return None
    if not isinstance(content, bytes | bytearray):
        return _let_pass(models, route.api.name, "its body is a stream that can be read only once")
    if (request := read_request(route, headers, bytes(content))) is None:
        return None
    if route.api.units is None or (request.body.get("background") is True and not request.streamed):
        api = "background" if route.api.units else route.api.name
        begun = _let_pass(models, api, "it starts work which is paid for later")
    else:
        begun = ModelCall(models, request) if models else None
    return stand_in(request, begun) if stand_in else begun


def _let_pass(models: Models | None, api: str, why: str) -> ModelCall | None:
    if models and models.saving:
        warn_once(
            f"A model call ({api}) cannot be saved, because {why}. Make it inside task.step or a @saved "
            "function, or every replay pays for it again."
        )
    if models and models.meter.spending.budget is not None:
        models.meter.check_budget()
        if api not in models.meter.spending.prices:
            models.run.halt(failed(prices.by_hand(api, why)))
    return None
