"""A step's result, to and from the bytes that are saved.

The encoding is "bytes", "json" or "exact". A typed result is saved as its type's JSON only if that loads as
the value which was returned. Otherwise exact.py saves it field by field.
"""

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from finch_agent.durable.call import Codec, Result
from finch_agent.durable.codecs.classes import is_model
from finch_agent.durable.row import Row
from finch_agent.errors import Misuse
from finch_agent.protocol.documents import MIB, encode

MAX_STEP_BYTES = 64 * MIB


class Returns(NamedTuple):
    """What a step is said to return."""

    kind: Any
    adapter: Any  # pydantic's, if the type needs one
    insisted: bool  # it is `returns=`. An annotation that is wrong fails no order

    def __str__(self) -> str:
        return self.kind.__name__ if isinstance(self.kind, type) else str(self.kind)


def declared(kind: Any) -> Returns | None:
    """From `returns=`."""
    if kind is None:
        return None
    try:
        return Returns(kind, _adapter(kind), insisted=True)
    except ImportError:
        raise Misuse("returns= needs pydantic. Add it to agent/requirements.in.") from None
    except Exception as error:
        raise Misuse(
            f"returns= takes a type that pydantic can adapt, such as a model, a dataclass or list[Model], "
            f"not {kind!r:.80}. JSON and bytes need no returns=."
        ) from error


def annotated(kind: Any) -> Returns:
    if kind not in (Any, None, type(None), str, bytes, int, float, bool, dict, list):
        with suppress(Exception):
            return Returns(kind, _adapter(kind), insisted=False)
    return Returns(kind, None, insisted=False)


class Values(Codec):
    def __init__(self, step: str, returns: Returns | None = None) -> None:
        self._step, self._returns = step, returns

    def dump(self, result: Result) -> tuple[str, bytes]:
        value = result.value
        try:
            encoding, data = _plain(value) if self._returns is None else _typed(value, self._returns)
        except (TypeError, ValueError, RecursionError) as error:
            raise Misuse(
                f"The result of the step {self._step!r} cannot be saved ({error}). "
                f"To mend it, {_mend(value, self._returns, error)}."
            ) from None
        if len(data) > MAX_STEP_BYTES:
            raise Misuse(
                f"The result of the step {self._step!r} has {len(data):,} bytes, but the limit is 64 MiB. "
                "Attach it inside the step, or store it yourself and return its key."
            )
        return encoding, data

    def load(self, row: Row, data: bytes) -> Any:
        try:
            return _load(row.encoding, data, self._returns)
        except ValueError as error:
            raise Misuse(
                f"The saved result of the step {self._step!r} does not load as {self._returns or 'it was'}. "
                "If a deploy changed the model, give its new fields defaults, or rename the step."
            ) from error


def _load(encoding: str, data: bytes, returns: Returns | None) -> Any:
    if encoding == "bytes":
        return data
    if encoding == "exact":
        from finch_agent.durable.codecs import exact

        return exact.read(json.loads(data))
    if returns and returns.adapter:
        return returns.adapter.validate_json(data, by_alias=False, by_name=True)
    return json.loads(data)


def _plain(result: Any) -> tuple[str, bytes]:
    if isinstance(result, bytes | bytearray):
        return "bytes", bytes(result)
    return "json", json.dumps(result, separators=(",", ":"), allow_nan=False, default=_number).encode()


def _number(value: Any) -> Any:
    """The sum of a column is numpy's int64 or its float64, as the buyer's file has it. Only one is JSON."""
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return value.item()
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _typed(result: Any, returns: Returns) -> tuple[str, bytes]:
    from finch_agent.durable.codecs import exact

    if adapter := returns.adapter:
        try:
            result = adapter.validate_python(result)  # an instance passes as it is, and a dict becomes one
        except ValueError:
            if returns.insisted:
                raise
    if isinstance(result, bytes | bytearray):
        return _plain(result)
    with suppress(Exception):  # a validator may raise anything at its own result
        # By field name, since a model may read one alias and write another.
        options = {"by_alias": False, "round_trip": True, "warnings": False}
        data = adapter.dump_json(result, **options) if adapter else encode(result)
        if exact.same(result, _load("json", data, returns)):
            return "json", data
    _load("exact", data := encode(exact.write(result)), returns)  # now, or a replay could not
    return "exact", data


def _mend(result: Any, returns: Returns | None, error: Exception) -> str:
    from dataclasses import is_dataclass

    from finch_agent.durable.codecs.exact import Unfit

    if isinstance(error, Unfit):
        return "put plain data there, or leave the field out with Field(exclude=True)"
    if returns is not None:
        return f"return a {returns}, or change returns="
    if is_model(type(result)) or is_dataclass(result):
        return f"pass returns={type(result).__name__}"
    return "return JSON values or bytes, or name the result's type in returns="


def _adapter(kind: Any) -> Any:
    try:
        hash(kind)
    except TypeError:  # Annotated, with a list in it
        return _cached_adapter.__wrapped__(kind, "")
    return _cached_adapter(kind, repr(kind))  # A | B equals B | A, but they read JSON differently


@lru_cache(256)
def _cached_adapter(kind: Any, _spelling: str) -> Any:
    from pydantic import TypeAdapter

    if isinstance(kind, str) or (not isinstance(kind, type) and type(kind).__name__ == "function"):
        raise TypeError("not a type")
    return TypeAdapter(kind)
