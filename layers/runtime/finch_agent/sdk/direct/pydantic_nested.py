"""Turns each dict that stands in a model's place, at any depth, into that model.

`model_copy(update=...)`, `model_construct`, a default and an assignment all put a dict there unchecked, and
pydantic then writes all that it holds, excluded fields included. Validating the whole result again is no
cure, since a validator would convert its own output. So this walks the result beside its core schema, and
validates only those dicts. What holds one is copied: the handler's own objects never change.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator, core_schema

from finch_agent.protocol.mismatches import Place

ANY = {"type": "any"}
CLASSES = ("model", "dataclass")
UNIONS = ("union", "tagged-union")
LISTS = (list, tuple, set, frozenset, deque)
LIST_TYPES = {kind.__name__: kind for kind in LISTS}


class Unfit(Exception):
    """A dict that the model in its place refuses."""

    def __init__(self, place: Place, value: Any, error: ValidationError) -> None:
        self.place, self.value, self.error = place, value, error


def with_models(model: Any, instance: Any) -> Any:
    """Raises Unfit."""
    return _Walk().visit(model.__pydantic_core_schema__, instance, ())


class _Walk:
    def __init__(self) -> None:
        self._definitions: dict[str, Any] = {}
        self._unions: dict[int, dict[str, Any]] = {}
        self._validators: dict[int, SchemaValidator] = {}
        self._visited: dict[tuple[int, int], tuple[Any, Any]] = {}  # with the value, so that its id lasts

    def visit(self, schema: Any, value: Any, place: Place) -> Any:
        if not (isinstance(value, (Mapping, *LISTS)) or _is_instance(value)):
            return value
        if (key := (id(schema), id(value))) not in self._visited:
            self._visited[key] = value, value  # it may hold itself
            self._visited[key] = value, self._mended(schema, value, place)
        return self._visited[key][1]

    def _mended(self, outer: Any, value: Any, place: Place) -> Any:
        layers = list(self._layers(outer))
        schema = layers[-1]
        if schema["type"] in UNIONS:
            union, schema = schema, self._members(schema)
            if schema["classes"] and (dicts := _count_dicts(value)):
                chosen = self._validated(union, value, place)
                value = chosen if _count_dicts(chosen) < dicts else value  # a member may be a plain dict
        elif schema["type"] in CLASSES and isinstance(
            value, (Mapping, *LISTS) if schema.get("root_model") else Mapping
        ):
            # The layer with the class's ref has the class's own validators, and none of the field's.
            own = next((each for each in reversed(layers) if "ref" in each), schema)
            value = self._validated(own, value, place)
        if _is_instance(value):
            return self._instance(schema.get("classes", {}).get(type(value), schema), value, place)
        if isinstance(value, Mapping):
            return self._mapping(schema, value, place)
        return self._list(schema, value, place) if isinstance(value, LISTS) else value

    def _instance(self, schema: Any, value: Any, place: Place) -> Any:
        is_model = isinstance(value, BaseModel)
        *_, own = self._layers(getattr(type(value), "__pydantic_core_schema__", ANY))
        # The instance's own class counts where its place names none, and for what a subclass adds.
        declared = self._fields(schema if schema["type"] in CLASSES else own)
        fields, changes = self._fields(own) | declared, {}
        names = vars(value) if is_model else [each.name for each in dataclasses.fields(value)]
        for name in names:
            field = fields.get(name, ANY)
            if field.get("serialization_exclude") or (is_model and name not in fields):
                continue
            held = vars(value)[name] if is_model else getattr(value, name, None)
            try:
                mended = self.visit(field, held, place if own.get("root_model") else (*place, name))
            except Unfit:
                if declared and name not in declared:  # a subclass's further field is not written
                    continue
                raise
            if mended is not held:
                changes[name] = mended
        if is_model and (extra := value.model_extra):
            *_, inside = self._layers(own.get("schema", ANY))
            mended = self._mapping({"values_schema": inside.get("extras_schema", ANY)}, extra, place)
            changes |= {} if mended is extra else {"__pydantic_extra__": mended}
        value = copy.copy(value) if changes else value
        for name, mended in changes.items():
            if is_model and name in fields:
                vars(value)[name] = mended
            else:
                object.__setattr__(value, name, mended)
        return value

    def _mapping(self, schema: Any, value: Mapping[Any, Any], place: Place) -> Any:
        fields = schema["fields"] if schema.get("type") == "typed-dict" else {}
        rest = schema.get("values_schema") or schema.get("extras_schema") or ANY
        mended = {key: self.visit(fields.get(key, rest), each, (*place, key)) for key, each in value.items()}
        if all(mended[key] is each for key, each in value.items()):
            return value
        result = copy.copy(value) if isinstance(value, dict) else {}
        result.update(mended)
        return result

    def _list(self, schema: Any, value: Any, place: Place) -> Any:
        items = schema.get("items_schema", ANY)
        if schema["type"] in ("call", "named-tuple"):  # a NamedTuple, before and since pydantic 2.14
            items = schema.get("fields") or schema["arguments_schema"]["arguments_schema"]
        items = (items or [ANY]) if isinstance(items, list) else [items]
        pairs = zip(chain(items, repeat(items[-1])), value, strict=False)
        mended = [self.visit(item, each, (*place, n)) for n, (item, each) in enumerate(pairs)]
        if all(new is old for new, old in zip(mended, value, strict=True)):
            return value
        return getattr(value, "_make", LIST_TYPES.get(schema["type"], type(value)))(mended)

    def _fields(self, schema: Any) -> dict[str, Any]:
        if schema["type"] not in CLASSES:
            return {}
        if schema.get("root_model"):
            return {"root": schema["schema"]}
        *_, inside = self._layers(schema["schema"])
        fields = inside.get("fields", {})
        return fields if isinstance(fields, dict) else {each["name"]: each for each in fields}

    def _layers(self, schema: Any) -> Iterator[Any]:
        """From a schema, through its validators, defaults and references, to the type that it stands for."""
        while schema:
            yield schema
            if schema.get("type") in CLASSES:
                return
            self._definitions |= {each["ref"]: each for each in schema.get("definitions", ())}
            schema = (
                self._definitions.get(schema.get("schema_ref"))
                or schema.get("schema")
                or schema.get("json_schema")
                or schema.get("lax_schema")
                # SkipValidation and PlainValidator keep the type only for writing.
                or (
                    schema["type"] in ("any", "function-plain")
                    and schema.get("serialization", {}).get("schema")
                )
            )

    def _members(self, union: Any) -> dict[str, Any]:
        """Stands for whichever member was chosen: any list or dict, with the union's classes inside."""
        if id(union) not in self._unions:
            classes = {each.get("generic_origin", each["cls"]): each for each in self._classes(union, set())}
            members = self._unions[id(union)] = {"type": "any", "classes": classes}
            members |= {"items_schema": members, "values_schema": members}
        return self._unions[id(union)]

    def _classes(self, schema: Any, seen: set[int]) -> Iterator[Any]:
        if id(schema) in seen or not isinstance(schema, dict | list | tuple):
            return
        seen.add(id(schema))
        if isinstance(schema, dict):
            if schema.get("type") in CLASSES and "cls" in schema:
                yield schema
                return
            is_ref = schema.get("type") == "definition-ref"
            schema = [self._definitions[schema["schema_ref"]]] if is_ref else schema.values()
        for each in schema:
            yield from self._classes(each, seen)

    def _validated(self, schema: Any, value: Any, place: Place) -> Any:
        if id(schema) not in self._validators:
            if (ref := schema.get("ref")) in self._definitions:
                whole = core_schema.definition_reference_schema(ref)
            else:
                whole = schema
            definitions = list(self._definitions.values())
            self._validators[id(schema)] = SchemaValidator(core_schema.definitions_schema(whole, definitions))
        try:
            return self._validators[id(schema)].validate_python(value, strict=False, by_name=True)
        except ValidationError as error:
            raise Unfit(place, value, error) from None


def _is_instance(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def _count_dicts(value: Any) -> int:
    """Those inside a model's instance do not count."""
    if isinstance(value, Mapping):
        return 1 + sum(map(_count_dicts, value.values()))
    return sum(map(_count_dicts, value)) if isinstance(value, LISTS) else 0
