"""The registry of an agent's handlers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from finch_agent.errors import Fail, Misuse, check_name
from finch_agent.protocol.documents import Document
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.direct.api import DirectApi

if TYPE_CHECKING:
    from finch_agent.adapters.models.spending import Spending

Handler = Callable[..., Any]
F = TypeVar("F", bound=Handler)


class _ForMode:
    """A decorator, bare or with `offer=`. A handler with no Offer takes the other Offers of its mode."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.handlers: dict[str | None, Handler] = {}
        self.spending: dict[str | None, Spending] = {}

    @overload
    def __call__(self, handler: F, /) -> F: ...
    @overload
    def __call__(
        self, /, *, offer: str | None = None, autosave: bool = False, budget: float | None = None
    ) -> Callable[[F], F]: ...
    def __call__(
        self,
        handler: Handler | None = None,
        /,
        *,
        offer: str | None = None,
        autosave: bool = False,
        budget: float | None = None,
    ) -> Any:
        """`autosave` saves each model call of a task as a step. `budget` is US dollars for one order."""
        key = offer if offer is None else _offer_key(check_name(offer, "offer"))
        if autosave and self._name == "conversation":
            raise Misuse("autosave= is for tasks and generations. A turn is never replayed, so leave it out.")
        spending = _spending(autosave, budget)

        def register(function: F) -> F:
            if not callable(function):
                raise Misuse(f'Write @agent.{self._name} or @agent.{self._name}(offer="<id>").')
            if key in self.handlers:
                which = f"the Offer {offer}" if offer else "all Offers"
                raise Misuse(f"Two @agent.{self._name} handlers serve {which}. Give each its own offer=.")
            self.handlers[key] = function
            if spending:
                self.spending[key] = spending
            return function

        return register if handler is None else register(handler)


def _spending(autosave: bool, budget: float | None) -> "Spending | None":
    if autosave is False and budget is None:
        return None
    from finch_agent.adapters.models.spending import read_spending

    return read_spending(autosave, budget)


def _offer_key(offer_id: str) -> str:
    return offer_id.strip().lower()  # a pasted UUID


class Agent:
    """Make one, named `agent`, in agent/app.py, and decorate your handlers with it.

    `prices` gives a model's US dollars for a million tokens, as {"model": (input, output)}.
    """

    def __init__(self, *, prices: Mapping[str, tuple[float, float]] | None = None) -> None:
        if prices is not None:
            from finch_agent.adapters.models.spending import read_prices

            prices = read_prices(prices)
        self._prices = prices
        self.conversation = _ForMode("conversation")
        self.task = _ForMode("task")
        self.generation = _ForMode("generation")
        self._modes = {
            Mode.CONVERSATION: self.conversation,
            Mode.TASK: self.task,
            Mode.GENERATION: self.generation,
        }
        self._direct: DirectApi | None = None
        self._direct_spending: Spending | None = None
        self._preflight: Handler | None = None
        self._checks: dict[str, Handler] = {}

    @overload
    def direct(self, handler: F, /) -> F: ...
    @overload
    def direct(
        self,
        /,
        *,
        input_schema: Document | None = ...,
        output_schema: Document | None = ...,
        example: Any = ...,
        budget: float | None = ...,
    ) -> Callable[[F], F]: ...
    def direct(
        self,
        handler: Handler | None = None,
        /,
        *,
        input_schema: Document | None = None,
        output_schema: Document | None = None,
        example: Any = None,
        budget: float | None = None,
    ) -> Any:
        """Serve the Direct API. A schema that is not given comes from the handler's pydantic annotation."""

        def register(function: F) -> F:
            if self._direct:
                raise Misuse("An agent has one @agent.direct handler. Deploy another stack for a second API.")
            self._direct = DirectApi(function, input_schema, output_schema, example)
            self._direct_spending = _spending(False, budget)
            return function

        return register if handler is None else register(handler)

    def preflight(self, handler: F, /) -> F:
        """Look at a Direct API input before the buyer pays. Raise Fail to refuse it."""
        if self._preflight:
            raise Misuse("An agent has one @agent.preflight handler.")
        self._preflight = handler
        return handler

    def health(self, name: str) -> Callable[[F], F]:
        """Add a health check, which raises to report that `name` is down."""
        check_name(name, 'The name in @agent.health("model")')

        def register(check: F) -> F:
            if name in self._checks:
                raise Misuse(f"Two health checks are named {name!r}. Give each its own name.")
            self._checks[name] = check
            return check

        return register

    def _handler(self, mode: Mode, offer_id: str) -> Handler:
        kind = self._modes[mode]
        key = _offer_key(offer_id) if _offer_key(offer_id) in kind.handlers else None
        if key not in kind.handlers:
            raise Fail("not_offered", f"This agent has no {mode} handler for the Offer {offer_id}.")
        return self._watched(kind.handlers[key], kind.spending.get(key))

    def _watched(self, handler: Handler, own: "Spending | None") -> Handler:
        """One word about model calls, anywhere in the agent, has those of every handler metered."""
        kinds = self._modes.values()
        if self._prices is None and not self._direct_spending and not any(kind.spending for kind in kinds):
            return handler
        from finch_agent.adapters.http import hooks
        from finch_agent.adapters.models.spending import Spending
        from finch_agent.adapters.models.watch import watched

        hooks.install()
        return partial(watched, handler, (own or Spending())._replace(prices=self._prices or {}))
