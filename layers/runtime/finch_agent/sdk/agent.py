"""The registry of an agent's handlers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, overload

from finch_agent.adapters.options import Options, read_addresses, read_budget, read_prices, read_rebuilds
from finch_agent.errors import Fail, Misuse, check_name
from finch_agent.protocol.documents import Document
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.direct.api import DirectApi

Handler = Callable[..., Any]
F = TypeVar("F", bound=Handler)


class _ForMode:
    """A decorator, bare or with `offer=`. A handler with no Offer takes the other Offers of its mode."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.handlers: dict[str | None, Handler] = {}
        self.options: dict[str | None, Options] = {}

    @overload
    def __call__(self, handler: F, /) -> F: ...
    @overload
    def __call__(
        self, /, *, offer: str | None = None, autosave: bool | None = None, budget: float | None = None
    ) -> Callable[[F], F]: ...
    def __call__(
        self,
        handler: Handler | None = None,
        /,
        *,
        offer: str | None = None,
        autosave: bool | None = None,
        budget: float | None = None,
    ) -> Any:
        """A task's calls are saved unless `autosave` is False. `budget` is US dollars for one order."""
        key = offer if offer is None else _offer_key(check_name(offer, "offer"))
        if not isinstance(autosave, bool | None):
            raise Misuse(f"autosave is True or False, not {autosave!r:.60}")
        if autosave and self._name == "conversation":
            raise Misuse("autosave= is for tasks and generations. A turn is never replayed, so leave it out.")
        options = Options(self._name != "conversation" and autosave is not False, read_budget(budget))

        def register(function: F) -> F:
            if not callable(function):
                raise Misuse(f'Write @agent.{self._name} or @agent.{self._name}(offer="<id>").')
            if key in self.handlers:
                which = f"the Offer {offer}" if offer else "all Offers"
                raise Misuse(f"Two @agent.{self._name} handlers serve {which}. Give each its own offer=.")
            self.handlers[key], self.options[key] = function, options
            return function

        return register if handler is None else register(handler)


def _offer_key(offer_id: str) -> str:
    return offer_id.strip().lower()  # a pasted UUID


class Agent:
    """Make one, named `agent`, in agent/app.py, and decorate your handlers with it.

    `prices` gives a model's US dollars for a million tokens, as {"model": (input, output)}.
    `reads` names the POSTs that change nothing, and `unsaved` the requests that each replay sends again,
    each by host or path. `mcp_rebuild` lists, by server, the tools that rebuild a stdio MCP server's memory.
    """

    def __init__(
        self,
        *,
        prices: Mapping[str, tuple[float, float]] | None = None,
        reads: Sequence[str] = (),
        unsaved: Sequence[str] = (),
        mcp_rebuild: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._has_prices = prices is not None
        self._options = Options(
            prices=read_prices({} if prices is None else prices),
            reads=read_addresses(reads, "reads"),
            unsaved=read_addresses(unsaved, "unsaved"),
            mcp_rebuild=read_rebuilds({} if mcp_rebuild is None else mcp_rebuild),
        )
        self.conversation = _ForMode("conversation")
        self.task = _ForMode("task")
        self.generation = _ForMode("generation")
        self._modes = {
            Mode.CONVERSATION: self.conversation,
            Mode.TASK: self.task,
            Mode.GENERATION: self.generation,
        }
        self._direct: DirectApi | None = None
        self._direct_options = Options()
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
            self._direct_options = Options(budget=read_budget(budget))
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
        return self._watched(kind.handlers[key], kind.options[key])

    def _watched(self, handler: Handler, own: Options) -> Handler:
        """Saving, a budget or prices, anywhere in the agent, has the model calls of every handler metered."""
        given = [
            self._direct_options,
            *(each for kind in self._modes.values() for each in kind.options.values()),
        ]
        if not (self._has_prices or any(each.autosave or each.budget for each in given)):
            return handler
        from finch_agent.adapters.watching import watched

        return partial(watched, handler, self._options._replace(autosave=own.autosave, budget=own.budget))
