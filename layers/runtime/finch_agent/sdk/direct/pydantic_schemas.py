"""A pydantic model's schema, corrected where pydantic's own is tighter than the model."""

from enum import Flag
from typing import Any

import pydantic
from jsonschema import Draft202012Validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, SkipJsonSchema

from finch_agent.errors import Misuse
from finch_agent.protocol.documents import Document
from finch_agent.protocol.schema_loosening import loosen


def schema_of(model: Any, mode: JsonSchemaMode) -> Document:
    if tuple(map(int, pydantic.VERSION.split(".")[:2])) < (2, 11):
        raise Misuse(
            f"A model in the Direct API needs pydantic 2.11 or later, not {pydantic.VERSION}. "
            "Put pydantic>=2.11 in agent/requirements.in, and run `make lock-agent`."
        )
    return loosen(model.model_json_schema(mode=mode, schema_generator=_Generator))


def is_authors(function: Any) -> bool:
    """Whether a validator or serializer is the model's own, and not part of one of pydantic's types."""
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return module.partition(".")[0] != "pydantic"


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Document:
        return {}

    def str_schema(self, schema: Any) -> Document:
        # The model measures the text after it has stripped it.
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        return _without(super().str_schema(schema), *["maxLength"] * (strips and self.mode == "validation"))

    def bytes_schema(self, schema: Any) -> Document:
        # The model counts bytes, and a schema counts the characters that stand for them.
        return _without(super().bytes_schema(schema), "minLength", "maxLength")

    def set_schema(self, schema: Any) -> Document:
        return self._taking_repeats(super().set_schema(schema))

    def frozenset_schema(self, schema: Any) -> Document:
        return self._taking_repeats(super().frozenset_schema(schema))

    def _taking_repeats(self, written: Document) -> Document:
        return _without(written, "uniqueItems", *["maxItems"] * (self.mode == "validation"))

    def generate_inner(self, schema: Any) -> Document:
        written = super().generate_inner(schema)
        # A secret is written as stars, and the length of base64 is not that of its content.
        masked = written.get("writeOnly") and self.mode == "serialization"
        if masked or written.get("format") in ("binary", "base64", "base64url"):
            return _without(written, "minLength", "maxLength")
        return written

    def default_schema(self, schema: Any) -> Document:
        written = super().default_schema(schema)
        if self.mode == "validation" or "default" not in written:
            return written
        # A default is never validated, so `name: str = None` is written as null.
        default, rules = written["default"], _without(written, "default")
        if "'$ref'" in str(rules):  # it cannot be followed yet
            fits = default is not None or {"type": "null"} in rules.get("anyOf", ())
        else:
            fits = Draft202012Validator(loosen(rules)).is_valid(default)
        return written if fits else {"anyOf": [rules, {"const": default}], "default": default}

    def enum_schema(self, schema: Any) -> Document:
        # Flags can be combined into values that are not listed.
        return _without(super().enum_schema(schema), *["enum"] * issubclass(schema["cls"], Flag))

    def model_schema(self, schema: Any) -> Document:
        written, fields = super().model_schema(schema), schema["cls"].model_fields.values()
        if any(isinstance(note, SkipJsonSchema) for field in fields for note in field.metadata):  # type: ignore[misc]
            return _without(written, "additionalProperties")
        return written

    def ser_schema(self, schema: Any) -> Document | None:
        # With no return annotation, pydantic supposes that a serializer keeps the field's type.
        if "function" in schema and "return_schema" not in schema and is_authors(schema["function"]):
            return {}
        return super().ser_schema(schema)

    def _named_required_fields_schema(self, named_required_fields: Any) -> Document:
        written = super()._named_required_fields_schema(named_required_fields)
        for name, _, field in named_required_fields:
            if self.mode == "validation" and (alias := field.get("validation_alias")):
                self._take_every_name(written, self._get_alias_name(field, name), self._paths(name, alias))
        return written

    def _paths(self, name: str, alias: Any) -> list[list[Any]]:
        paths = [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
        config = self._config.config_dict
        by_name = config.get("validate_by_name") or config.get("populate_by_name")
        return (paths if config.get("validate_by_alias", True) else []) + [[name]] * bool(by_name)

    def _take_every_name(self, written: Document, shown: str, paths: list[list[Any]]) -> None:
        """Pydantic shows one name for a field, though the model may read it from several, or from a path."""
        names, properties = list(dict.fromkeys(path[0] for path in paths)), written["properties"]
        if names == [shown] == paths[0] or shown not in properties:
            return
        field = properties[shown] if [shown] in paths else properties.pop(shown)
        for name in names if self._config.extra == "forbid" or shown not in properties else ():
            properties.setdefault(name, field if [name] in paths else {})
        if shown in written.get("required", ()):
            written["required"].remove(shown)
            either = [{"properties": {name: {}}, "required": [name]} for name in names]
            written.setdefault("allOf", []).append({"anyOf": either})


def _without(schema: Document, *keywords: str) -> Document:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}
