"""Direct API values, read and written through the pydantic model that the handler declares.

The declared model decides what a buyer sees, whatever the handler returns. A subclass may hold a cost or a
key, so it may hide or mask a declared field, but can never add one.

A returned dict is validated into the model. A returned instance is validated again, unless its model has code
of its own, which could convert a value a second time: that one is held only to the schema. A computed field
or serializer that is annotated with a model must return an instance of it.

An input must pass the schema and then the model. So a `before` validator that takes other types than its
field's has to name them, with pydantic's `json_schema_input_type`.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from finch_agent.protocol.documents import encode
from finch_agent.protocol.mismatches import Fault, Mismatch, Place, refuse
from finch_agent.sdk.direct.pydantic_nested import LISTS, Unfit, with_models
from finch_agent.sdk.direct.pydantic_schemas import is_authors

# A schema says these better, and in a union they are mostly about a member that the sender did not mean.
STRUCTURAL = re.compile(r".*_type|missing.*|extra_forbidden|literal_error|enum|union_tag_.*|none_required")
# In the serializer's warnings: a value that may hold fields, and a line about a list that can hold none.
MISPLACED = re.compile(r"input_type=(\w*[dD]ict|list|tuple)\b")
FOR_SCALARS = re.compile(r"Expected `(list|tuple|set|frozenset)\[(str|int|float|bool|, |\.\.\.)+\]`.*")
A_DICT = re.compile(r"input_type=\w*[dD]ict\b|input_value=[\[(]+\{")
FROM_A_VALIDATOR = ("value_error", "assertion_error")


def read(model: Any, data: Any, known: list[Fault]) -> Any:
    """`known` is what the schema found. The model adds what a schema cannot say, such as a pattern."""
    try:
        value = model.model_validate_json(encode(data))
    except ValidationError as error:
        refuse([*known, *_faults(error.errors(), data, known)])
        raise
    except Exception:
        refuse(known)  # a validator may trip over input of the wrong type
        raise
    refuse(known)
    return value


def write(model: Any, value: Any) -> Any:
    instance = _with_models(model, value if isinstance(value, model) else _build(model, value))
    data = _write_declared(model, instance)
    usual = type(instance).model_dump is BaseModel.model_dump
    if usual and type(instance) is model:
        return data
    try:
        own = instance.model_dump(mode="json", by_alias=True, **{"warnings": False} if usual else {})
    except ValueError:  # one of a subclass's further fields need not be JSON
        return data
    return own if type(instance) is model else _shown_by_both(data, own)


def as_input(model: Any, example: Any, faults: Callable[[Any], list[Fault]]) -> Any:
    """What a buyer would send for this value. A model may read other names and forms than it writes."""
    if isinstance(example, BaseModel):
        declared = model if isinstance(example, model) else type(example)
        with contextlib.suppress(ValueError):
            written = declared.__pydantic_serializer__.to_python(
                example, mode="json", by_alias=False, round_trip=True, warnings=False
            )
            data = to_jsonable_python(_as_read(example, written, declared))
            read(model, data, faults(data))
            return data
    # Without the model's serializers, whose result it may not be able to read.
    return to_jsonable_python(_as_read(example, example), serialize_unknown=True)


def _build(model: Any, value: Any) -> Any:
    if isinstance(value, BaseModel):
        value = _with_models(type(value), value).model_dump(mode="json", by_alias=True)
    try:
        return model.model_validate(value, by_name=True)
    except ValidationError as error:
        # A strict model takes a date as text only from JSON.
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            return model.model_validate_json(encode(value), by_name=True)
        refuse(_faults(error.errors(), value, []))
        raise


def _with_models(model: Any, instance: Any) -> Any:
    try:
        return with_models(model, instance)
    except Unfit as unfit:
        faults = _faults(unfit.error.errors(), unfit.value, [])
        refuse(each._replace(place=(*unfit.place, *each.place)) for each in faults)
        raise
    except RecursionError:
        raise Mismatch(f"cannot be written as a {model.__name__}: it is nested too deeply") from None


def _write_declared(model: Any, instance: Any) -> Any:
    # The author's code may turn dollars into cents, so what it makes of its own result is never sent.
    can_repeat = not _has_authors_code(model.__pydantic_core_schema__)
    checked = _check_again(model, instance) if can_repeat else None
    to_json = partial(model.__pydantic_serializer__.to_json, by_alias=True)
    try:
        try:
            return json.loads(to_json(instance, warnings="error"))
        except ValueError as warning:
            data = json.loads(to_json(instance if checked is None else checked, warnings=False))
            # A value of another type than its field's writes itself. That is harmless in `url: Url = "..."`,
            # but a dict or a list would show all that it holds.
            if checked is not None or not MISPLACED.search(FOR_SCALARS.sub("", str(warning))):
                return data
            # A validated copy says which fields may show. Its values are not used.
            if can_repeat or (shape := _check_again(model, instance)) is None:
                raise
            try:
                to_json(shape := _with_models(model, shape), warnings="error")
            except ValueError as again:
                if A_DICT.search(str(again)):  # a computed field or a serializer gave it, as it was written
                    raise
            return _shown_by_both(json.loads(to_json(shape, warnings=False)), data)
    except ValueError as error:
        cause = " ".join(str(error).partition("input_value=")[0].split()).rstrip(",")
        raise Mismatch(f"cannot be written as a {model.__name__}: {cause[:300]}") from None


def _shown_by_both(declared: Any, own: Any) -> Any:
    """A subclass can add no field, but what it leaves out or masks stays hidden."""
    if isinstance(declared, dict) and isinstance(own, dict):
        return {name: _shown_by_both(each, own[name]) for name, each in declared.items() if name in own}
    if isinstance(declared, list) and isinstance(own, list):
        return list(map(_shown_by_both, declared, own))
    return declared if isinstance(own, dict | list) else own


def _check_again(model: Any, instance: Any) -> Any:
    """An instance may have been changed since it was validated, or made with `model_construct`.

    Returns the copy that was validated, if there is one.
    """
    try:
        data = model.__pydantic_serializer__.to_python(
            instance, by_alias=False, round_trip=True, exclude_defaults=True, warnings=False
        )
        return model.model_validate(data, strict=False, by_alias=False, by_name=True)
    except ValidationError as error:
        # Defaults, which are never validated, and excluded fields are not in `data`.
        if not any(each["type"] in ("missing", "union_tag_not_found") for each in error.errors()):
            refuse(_faults(error.errors(), data, []))
    except (TypeError, ValueError):  # it cannot be written at all, and the next step says why
        pass
    return None


def _has_authors_code(schema: Any) -> bool:
    """A validator, a serializer, a computed field, or what runs as an instance is made."""
    if isinstance(schema, dict):
        function = schema.get("function")
        function = function.get("function") if isinstance(function, dict) else function
        if schema.get("post_init") and isinstance(kind := schema.get("cls"), type):
            function = getattr(kind, "__post_init__", None) or getattr(kind, "model_post_init", None)
        if schema.get("custom_init") is True or schema.get("type") == "computed-field":
            return True
        if callable(function) and is_authors(function):
            return True
        schema = [value for key, value in schema.items() if key != "function" or function is None]
    return isinstance(schema, list | tuple) and any(map(_has_authors_code, schema))


def _faults(errors: list[ErrorDetails], data: Any, known: list[Fault]) -> Iterator[Fault]:
    telling = [error for error in errors if not STRUCTURAL.fullmatch(error["type"])]
    named = {fault.place for fault in known}
    for error in telling or ([] if known else errors):
        if (place := _place(error, data)) not in named:
            named.add(place)
            yield Fault(place, _phrase(error))


def _place(error: ErrorDetails, data: Any) -> Place:
    """Pydantic's location also names the members of a union, which the sender never wrote."""
    place = []
    for step in error["loc"]:
        if isinstance(data, dict | list | tuple):
            with contextlib.suppress(LookupError, TypeError):
                data = data[step]  # type: ignore[index]
                place.append(step)
    return (*place, *(error["loc"][-1:] if error["type"] == "missing" else ()))


def _phrase(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return "is missing"
    if error["type"] not in FROM_A_VALIDATOR and (should := re.match(r"\w+( input)? should ", error["msg"])):
        return "must " + error["msg"][should.end() :].partition(" after validation")[0]
    return f"is refused ({re.sub('^(Value error|Assertion failed), ', '', error['msg'])})"


def _as_read(value: Any, written: Any, declared: Any = None) -> Any:
    """`written`, which is `value` or its dump, with each field under the name that its model reads."""
    if isinstance(value, RootModel):
        return _as_read(value.root, value.root if written is value else written)
    if isinstance(value, BaseModel) and isinstance(written, BaseModel | dict):
        return _fields_as_read(value, dict(written), declared or type(value))
    if isinstance(value, Mapping) and isinstance(written, Mapping) and len(value) == len(written):
        return dict(zip(written, map(_as_read, value.values(), written.values()), strict=True))
    if isinstance(value, LISTS) and isinstance(written, LISTS) and len(value) == len(written):
        return list(map(_as_read, value, written))
    return written


def _fields_as_read(value: BaseModel, written: dict[str, Any], declared: Any) -> dict[str, Any]:
    data = dict(value.model_extra or {})
    for name, field in declared.model_fields.items():
        held = getattr(value, name)
        if held is None and name not in value.model_fields_set:
            continue
        each = _as_read(held, written.get(name, held))
        alias = field.validation_alias or name
        alias = alias.choices[0] if isinstance(alias, AliasChoices) else alias
        _put(data, alias.path if isinstance(alias, AliasPath) else [alias], each)
    return data


def _put(holder: Any, path: list[str | int], value: Any) -> None:
    step, *rest = path
    if isinstance(step, int):
        holder += [None] * (max(step + 1, -step) - len(holder))
    else:
        holder.setdefault(step, None)
    if not rest:
        holder[step] = value
        return
    holder[step] = holder[step] or ([] if isinstance(rest[0], int) else {})
    _put(holder[step], rest, value)
