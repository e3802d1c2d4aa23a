"""A @saved function, whose calls are known by their arguments."""

import inspect
import typing
from functools import cached_property, partial
from typing import Any

from finch_agent.durable import identity
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call
from finch_agent.durable.codecs import values
from finch_agent.durable.row import Kind
from finch_agent.durable.run import Run
from finch_agent.errors import Misuse


class Tool:
    def __init__(self, function: Any, once: bool, retries: int) -> None:
        if not inspect.isroutine(function) or not function.__name__.isidentifier():
            raise Misuse(
                f"@saved goes directly above a `def`, under any other decorator, not on {function!r:.80}."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Misuse(f"@saved cannot save what {function.__name__} yields. Return one result.")
        self._function, self._once, self._retries = function, bool(once), retries
        self.is_async = inspect.iscoroutinefunction(function)
        self._bound = identity.bound(function)

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function)

    @cached_property
    def _returns(self) -> values.Returns:
        """Only this annotation is read, since a parameter's may name what only a type checker imports."""
        try:
            annotation = {"return": self._signature.return_annotation}
            names = inspect.unwrap(self._function).__globals__
            kind = typing.get_type_hints(type("", (), {"__annotations__": annotation}), names, {}, True)
        except Exception:
            return values.annotated(Any)
        return values.annotated(Any if kind["return"] is inspect.Signature.empty else kind["return"])

    def call(self, run: Run, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
        function, name = self._function, self._function.__name__
        call = Call(Kind.TOOL, name, name, partial(function, *arguments, **keywords), is_async=self.is_async)
        call.retries, call.keeps_errors, call.cleans_up, call.saved = self._retries, True, True, run.durable
        if not call.saved:  # in a turn or a Direct API call
            return call
        given = self._signature.bind(*arguments, **keywords).arguments
        call.tool = f"{function.__module__}.{function.__qualname__}"
        call.codec, call.writes = values.Values(name, self._returns), True
        call.counted, call.effect, call.arguments = True, self._once, identity.shown(given)

        def keys(given: dict[str, Any], earlier: bool = False) -> list[str]:
            reader = identity.Reader(run.host.pins, str(run.context.tmp), earlier)
            # A replay skips a finished step with the calls inside it, so each step counts its own.
            return [f"tool:{call.tool}:{each}" for each in reader.digests(given | self._bound, here().within)]

        with run.strictly():
            call.content, call.key = keys(given)
            if self._once and (usual := [name for name in given if self._is_default(name, given[name])]):
                call.content = keys({name: given[name] for name in given if name not in usual})[0]
        if run.ledger.has_earlier_keys:
            call.former_key = keys(given, earlier=True)[1]
        return call

    def _is_default(self, name: str, value: object) -> bool:
        """A model that tries a call again may spell out what it left out before."""
        default = self._signature.parameters[name].default
        return value is default or (isinstance(value, identity.SCALARS) and repr(value) == repr(default))
