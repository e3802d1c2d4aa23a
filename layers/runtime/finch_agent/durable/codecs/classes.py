"""A class's name as it is saved, the class that has that name now, and whether it is pydantic's."""

from contextlib import suppress
from functools import reduce
from importlib import import_module
from typing import Any


def name_of(kind: Any) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "model_validate_json")


def find(name: str, base: type = object) -> type | None:
    name = name.replace("finch_agent.sdk.errors:", "finch_agent.errors:")  # as release 690d5f3 named it
    module, _, path = name.partition(":")
    with suppress(ImportError, AttributeError):
        found: object = reduce(getattr, path.split("."), import_module(module))
        if isinstance(found, type) and issubclass(found, base):
            return found
    # One that is made inside a function is made again in each run, and the newest is this run's.
    kinds = [base]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return next((kind for kind in reversed(kinds) if name_of(kind) == name), None)
