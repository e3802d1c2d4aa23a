"""A value that its type's own JSON would change, saved field by field.

A model's JSON is meant for others: it masks secrets, and reading it runs the validators again, which may turn
dollars into cents a second time. Here each object is written as its class's name and its fields, and is put
together again without calling its constructor or a validator. Unlike pickle, loading calls no function that
the saved data names.
"""

import base64
import dataclasses
import math
from collections import deque
from collections.abc import Mapping
from enum import Enum
from importlib import import_module
from typing import Any

from finch_agent.durable.codecs.classes import find, is_model, name_of

TAG = "$class"
COLLECTIONS = (list, tuple, set, frozenset, deque)


class Unfit(ValueError):
    """Its text names the field."""


def fields_of(value: Any) -> dict[str, Any] | None:
    """Those of a pydantic model or a dataclass, but for private and excluded ones."""
    kind = type(value)
    if is_model(kind):
        names = [name for name, field in kind.model_fields.items() if not field.exclude]
        return {name: vars(value)[name] for name in names if name in vars(value)} | (value.model_extra or {})
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return None


def is_numpy(value: object) -> bool:
    """An array or a number."""
    return type(value).__module__ == "numpy" and hasattr(value, "tolist")


def same(returned: Any, loaded: Any) -> bool:
    if isinstance(returned, list | tuple) and type(returned) is type(loaded):
        return len(returned) == len(loaded) and all(map(same, returned, loaded))
    if isinstance(returned, Mapping) and isinstance(loaded, Mapping):
        return same(list(returned.items()), list(loaded.items()))
    if type(returned) is not type(loaded):
        return {type(returned), type(loaded)} == {int, float} and returned == loaded
    if (fields := fields_of(returned)) is not None:
        # The models of an API's SDK take extra fields, and send back only those that were set.
        sent_back = getattr(returned, "__pydantic_extra__", None) is not None
        as_set = not sent_back or returned.model_fields_set == loaded.model_fields_set
        return as_set and same(fields, fields_of(loaded))
    kind: Any = type(returned)
    if kind.__eq__ is object.__eq__ and not isinstance(returned, Enum):
        return True  # the model's own serializer wrote it, and it has no way to be compared
    return (returned == loaded) is not False  # an array has no single answer


def write(value: Any, place: str = "result") -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [write(each, f"{place}[{index}]") for index, each in enumerate(value)]
    if kind is dict and TAG not in value and all(type(key) is str for key in value):
        return {key: write(each, f"{place}.{key}") for key, each in value.items()}
    return {TAG: name_of(kind), **_inside(value, place)}


def _inside(value: Any, place: str) -> dict[str, Any]:
    if (fields := fields_of(value)) is not None:
        given = {"set": sorted(value.model_fields_set)} if is_model(type(value)) else {}
        return {"fields": write(fields, place), **given}
    if isinstance(value, Enum):
        return {"member": write(value.value, place)}
    if hasattr(value, "get_secret_value"):
        return {"secret": write(value.get_secret_value(), place)}
    if isinstance(value, bytes | bytearray):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {"pairs": [[write(key, place), write(each, f"{place}.{key}")] for key, each in value.items()]}
    if isinstance(value, COLLECTIONS):
        return {"items": write(list(value), place)}
    if is_numpy(value):
        return {"array": write(value.tolist(), place), "dtype": str(value.dtype), "shape": list(value.shape)}
    if isinstance(value, float):
        return {"number": repr(float(value))}
    try:
        adapter = _adapter(type(value))
        written = adapter.dump_python(value, mode="json")
        if adapter.validate_python(written) == value:
            return {"json": written}
    except (ImportError, TypeError, ValueError, RuntimeError):
        pass
    raise Unfit(f"{place} is a {type(value).__name__}, which would not come back as it is")


def read(data: Any) -> Any:
    """Raises ValueError if a class has gone, or has gained a field that has no default."""
    if isinstance(data, list):
        return list(map(read, data))
    if not isinstance(data, dict):
        return data
    if TAG not in data:
        return {key: read(each) for key, each in data.items()}
    if (kind := find(data[TAG])) is None:
        raise ValueError(f"there is no class {data[TAG]}")
    return _build(kind, data)


def _build(kind: Any, data: dict[str, Any]) -> Any:
    match data:
        case {"fields": fields, "set": given} if is_model(kind):
            return _model(kind, read(fields), set(given))
        case {"fields": fields} if dataclasses.is_dataclass(kind):
            return _dataclass(kind, read(fields))
        case {"member": member} if issubclass(kind, Enum):
            return kind(read(member))
        case {"secret": secret} if hasattr(kind, "get_secret_value"):
            return kind(read(secret))
        case {"base64": text} if issubclass(kind, bytes | bytearray):
            return kind(base64.b64decode(text))
        case {"pairs": pairs} if issubclass(kind, dict):
            (mapping := kind()).update(dict(read(pairs)))
            return mapping
        case {"items": items} if issubclass(kind, COLLECTIONS):
            return getattr(kind, "_make", kind)(read(items))
        case {"array": items, "dtype": dtype, "shape": shape} if kind.__module__ == "numpy":
            array = import_module("numpy").array(read(items), dtype).reshape(shape)
            return array if isinstance(array, kind) else array[()]
        case {"number": text} if issubclass(kind, float):
            return kind(text)
        case {"json": written}:
            return _adapter(kind).validate_python(written)
    raise ValueError(f"{kind.__name__} is another kind of class now")


def _model(kind: Any, fields: dict[str, Any], given: set[str]) -> Any:
    extra = {name: fields.pop(name) for name in list(fields) if name not in kind.model_fields}
    held = {}
    for name, field in kind.model_fields.items():
        if name in fields:
            held[name] = fields[name]
        elif not field.is_required():
            held[name] = field.get_default(call_default_factory=True, validated_data=held)
        elif not field.exclude:
            raise ValueError(f"{kind.__name__}.{name} is missing")
    model = kind.__new__(kind)
    allowed = kind.model_config.get("extra") == "allow"
    state = {"__dict__": held, "__pydantic_fields_set__": given, "__pydantic_private__": None}
    for name, value in (state | {"__pydantic_extra__": extra if allowed else None}).items():
        object.__setattr__(model, name, value)
    if kind.__pydantic_post_init__:  # for its private attributes. It has had its say on the fields
        before = dict(held)
        model.model_post_init(None)
        vars(model).update(before)
    return model


def _dataclass(kind: Any, fields: dict[str, Any]) -> Any:
    made = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        if (value := fields.get(field.name, field.default)) is not dataclasses.MISSING:
            object.__setattr__(made, field.name, value)
        elif field.init:
            raise ValueError(f"{kind.__name__}.{field.name} is missing")
    return made


def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
