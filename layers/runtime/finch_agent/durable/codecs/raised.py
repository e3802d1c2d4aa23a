"""An error that is a step's result, to and from the bytes that are saved.

A model is told of a tool's error, so its next request holds the error's text, and a framework may act on the
error's type. Both must be the same in every run, so the first run raises the rebuilt error too. What is kept
is the class's name, the text, and those arguments and attributes that are JSON. An attribute that is a
named tuple or another error is kept as one too, since a client's error reads its properties from those.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from finch_agent.durable.codecs.classes import find, name_of
from finch_agent.protocol.documents import Document, encode

MAX_SUMMARY_LENGTH = 8000  # the function redacts it before it is cut again, so no secret is left in half
MAX_PART_BYTES = 100_000
MAX_DEPTH = 2  # of errors inside an error


def summary(error: BaseException) -> str:
    """For the operator."""
    return f"{type(error).__name__}: {_shown(str, error)}".removesuffix(": ")[:MAX_SUMMARY_LENGTH]


def dump(error: Exception) -> bytes:
    return encode(_described(error, MAX_DEPTH))


def load(data: bytes) -> Exception:
    return _rebuilt(json.loads(data))


def _described(error: Exception, depth: int) -> Document:
    arguments = list(error.__reduce__()[1] if isinstance(error, OSError) else error.args)  # with its filename
    saved: Document = {
        "classes": [name_of(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)],
        "name": type(error).__name__,
        "str": _shown(str, error),
        "repr": _shown(repr, error),
        "arguments": arguments if _fits(arguments) else [_shown(str, error)],
        "attributes": {name: value for name, value in vars(error).items() if _fits(value)},
    }
    if type(error).__module__.startswith("pydantic_core") and hasattr(error, "title"):
        invalid: Any = error  # a ValidationError, which only pydantic can make
        with suppress(ValueError):
            saved["validation"] = [invalid.title, json.loads(invalid.json())]
    if isinstance(error, OSError) and error.errno and _fits(system := [error.errno, error.strerror]):
        saved["system"] = system  # a subclass may keep these out of its arguments
    if parts := {name: part for name, value in vars(error).items() if (part := _part(value, depth))}:
        saved["parts"] = parts
    return saved


def _part(value: object, depth: int) -> Document | None:
    part: Document | None = None
    if isinstance(value, Exception) and depth:
        with suppress(Exception):
            part = _described(value, depth - 1)
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        # Beside a live object there may be its password, as in aiohttp's key of a connection to a proxy.
        plain = [each if isinstance(each, str | int | float) else None for each in value]
        part = {"tuple": name_of(type(value)), "fields": value if _fits(value) else plain}
    return part if _fits(part) else None


def _rebuilt(saved: Document) -> Exception:
    attributes = dict(saved["attributes"])
    for name, part in saved.get("parts", {}).items():
        with suppress(Exception):  # its class has gone, or has other fields now
            kind: Any = "tuple" in part and find(part["tuple"], tuple)
            attributes[name] = kind._make(part["fields"]) if "tuple" in part else _rebuilt(part)
    for make in _ways(saved):
        with suppress(Exception):
            error = make()
            vars(error).update(attributes)
            if isinstance(error, OSError) and "system" in saved:
                error.errno, error.strerror = saved["system"]
            getattr(error, "__notes__", None)  # as a traceback will. urllib's error asks its lost response
            if "validation" in saved or (str(error), repr(error)) == (saved["str"], saved["repr"]):
                return error
    return _with_text(Exception, saved)


def of_class(name: str, text: str) -> Exception:
    """For an error whose own text was not kept."""
    short = name.partition(":")[2]
    texts = {"str": text, "repr": f"{short}({text!r})", "arguments": [text]}
    return load(encode({"classes": [name], "name": short, "attributes": {}, **texts}))


def _ways(saved: Document) -> Iterator[Callable[[], Exception]]:
    """From the most faithful. A class that has gone leaves its nearest base to stand in."""
    for depth, name in enumerate(saved["classes"]):
        kind: Any = find(name, Exception)
        if kind and depth == 0:
            if "validation" in saved:
                yield partial(kind.from_exception_data, *saved["validation"])
            else:
                yield partial(kind, *saved["arguments"])
                yield partial(_bare, kind, saved)
        if kind:
            yield partial(_with_text, kind, saved)


def _bare(kind: type[Exception], saved: Document) -> Exception:
    """An SDK's error wants a live response in its constructor."""
    error = kind.__new__(kind)
    error.args = tuple(saved["arguments"])
    return error


def _with_text(kind: type[Exception], saved: Document) -> Exception:
    texts = {"__str__": lambda _: saved["str"], "__repr__": lambda _: saved["repr"]}
    members = {**texts, "__getattr__": object.__getattribute__, "__module__": __name__}
    return _bare(type(saved["name"], (kind,), members), saved)


def _fits(value: object) -> bool:
    try:
        return len(encode(value)) <= MAX_PART_BYTES
    except (TypeError, ValueError, RecursionError):
        return False


def _shown(show: Callable[[object], str], error: BaseException) -> str:
    try:
        return show(error)
    except Exception:
        return type(error).__name__
