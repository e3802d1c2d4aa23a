"""A Direct API handler with its two contracts.

jsonschema and pydantic are slow to import, and a turn or a task needs neither. So they are imported on first
use.
"""

import inspect
import json
import typing
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from finch_agent.durable.codecs.classes import is_model
from finch_agent.errors import Misuse
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.schema_policy import BadSchema, check_policy, export

if TYPE_CHECKING:
    from finch_agent.protocol.direct import Contract


class Side:
    """The input or the output: a schema, a pydantic model, or both."""

    def __init__(self, name: str, schema: Document | None, model: Any) -> None:
        self._name, self._written, self.model = name, schema, model
        if schema is None and model is None:
            raise Misuse(
                f"@agent.direct needs {name}_schema=, or a pydantic model as the {name}'s annotation."
            )
        if schema is not None:
            self._obey(lambda: check_policy(schema))

    @cached_property
    def schema(self) -> Document:
        """What Finch is given."""
        if self._written is not None:
            schema: Document = export(self._written)
        else:
            from finch_agent.sdk.direct.pydantic_schemas import schema_of

            schema = schema_of(self.model, "validation" if self._name == "input" else "serialization")
        self._obey(lambda: check_policy(schema))
        return schema

    @cached_property
    def contract(self) -> "Contract":
        from finch_agent.protocol.direct import Contract

        contract = Contract(self.schema)
        self._obey(contract.check_schema)
        return contract

    def _obey(self, check: Callable[[], None]) -> None:
        try:
            check()
        except BadSchema as error:
            raise Misuse(f"The Direct API's {self._name} schema {error}.") from None


class DirectApi:
    def __init__(
        self,
        handler: Callable[..., Any],
        input_schema: Document | None,
        output_schema: Document | None,
        example: Any,
    ) -> None:
        self.handler, self._example = handler, example
        takes, gives = _input_annotation(handler), inspect.signature(handler).return_annotation
        self.input = Side("input", input_schema, _model(handler, takes, needed=input_schema is None))
        self.output = Side("output", output_schema, _model(handler, gives, needed=output_schema is None))

    @cached_property
    def example(self) -> Any:
        """The test input, as a buyer would send it."""
        model = self.input.model or (type(self._example) if is_model(type(self._example)) else None)
        if model is None or self._example is None:
            return self._example
        from finch_agent.sdk.direct.pydantic_values import as_input

        return as_input(model, self._example, self.input.contract.faults)

    def argument(self, function: Callable[..., Any], data: Any) -> Any:
        """Check the input, and give it as `function` is annotated. Raises Mismatch."""
        parsed = self._read(self.input.model, data)
        if function is self.handler:
            return parsed
        model = _model(function, _input_annotation(function), needed=False)
        if model is None:
            return data
        return parsed if model is self.input.model else self._read(model, data)

    def result(self, value: Any) -> Any:
        """The handler's result as JSON values that Finch will take. Raises Mismatch."""
        from finch_agent.protocol.direct import Mismatch, check_useful

        if model := self.output.model or (type(value) if is_model(type(value)) else None):
            from finch_agent.sdk.direct.pydantic_values import write

            value = write(model, value)
        try:
            data = json.loads(encode(value))
        except (TypeError, ValueError, RecursionError) as error:
            raise Mismatch(f"is not JSON ({error})") from None
        self.output.contract.check(data)
        check_useful(data)
        return data

    def verify(self) -> None:
        """Check the schemas and the example, which would slow every import."""
        from finch_agent.protocol.direct import Mismatch

        _ = self.input.contract, self.output.contract
        try:
            if self.example is not None:
                self.argument(self.handler, self.example)
        except Mismatch as error:
            raise Misuse(f"The Direct API's example {error}.") from None

    def _read(self, model: Any, data: Any) -> Any:
        if model is None:
            self.input.contract.check(data)
            return data
        from finch_agent.sdk.direct.pydantic_values import read

        return read(model, data, self.input.contract.faults(data))


def _input_annotation(function: Callable[..., Any]) -> Any:
    for parameter in inspect.signature(function).parameters.values():
        return parameter.annotation
    raise Misuse("A Direct API handler takes one argument: the input.")


def _model(function: Callable[..., Any], annotation: Any, needed: bool) -> Any:
    """Resolves this annotation alone. Any may name what is imported only for a type checker."""
    alone = SimpleNamespace(__annotations__={"value": annotation})
    try:
        found = typing.get_type_hints(alone, getattr(inspect.unwrap(function), "__globals__", {}))["value"]
    except Exception as error:
        if needed:
            raise Misuse(
                f"@agent.direct cannot read the annotation {annotation!r} ({error}). Define or import the "
                "model above the handler, at the top level of its file and not under TYPE_CHECKING."
            ) from None
        return None
    return found if is_model(found) else None
