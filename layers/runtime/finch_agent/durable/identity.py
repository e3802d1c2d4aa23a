"""The digest of a call's arguments, by which a @saved function's calls are told apart.

It must be equal for the same call in a later run, in another process, or the call is paid for again. It must
differ between two calls that mean different things, or they could get each other's results. So data counts by
its content, and never by an address or the order of a set or a dict. What shows no content is refused.

- A framework's context object holds run IDs, times and usage. Only the part that the agent put there counts.
- An object counts by its public attributes. One that can be closed is a client, which changes as it is used,
  so only its text and numbers count. The same goes for another package's object that an object holds.
- Those two and a method's `self` may be changed by the calls that a replay skips, as a counter is. So each
  counts as it was when the order first saw it.
"""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from typing import Any

from finch_agent.durable.codecs.classes import name_of
from finch_agent.durable.codecs.exact import COLLECTIONS, fields_of
from finch_agent.errors import Misuse
from finch_agent.protocol.content import FilePart

SCALARS = (str, int, float, bool)
# Those of pydantic-ai, OpenAI Agents, Strands, Google's ADK and LangGraph.
CONTEXTS = {"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Runtime"}
# The modules whose values say all that they hold in their text.
PRINTED = {"datetime", "decimal", "fractions", "ipaddress", "uuid", "pydantic", "pydantic_core"}
CLIENT_METHODS = ("close", "aclose", "__enter__", "__aenter__")
DEEP = 8  # below this a mapping stands as its hash, since each level doubles the escapes in its text
MAX_SHOWN, MAX_SHOWN_LENGTH = 6, 80

Path = tuple[int, ...]  # the IDs of the values that one is inside


def digest(content: object, folder: str = "") -> str:
    """`folder` is this run's own, which has another name in the next."""
    text = json.dumps(content, sort_keys=True).replace(json.dumps(folder)[1:-1], "")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def bound(function: Any) -> dict[str, Any]:
    """What tells apart the functions that one factory makes, or one method of two objects."""
    found = {"self": function.__self__} if hasattr(function, "__func__") else {}
    for index, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # not yet assigned
            if isinstance(cell.cell_contents, SCALARS):
                found[f"closure {index}"] = cell.cell_contents
    return found


def shown(arguments: Mapping[str, Any]) -> str:
    """For the operator. A text is shown whole or not at all, since half a secret could not be redacted."""
    pairs = (
        f"{name}={value!r}" if _is_brief(value) else f"{name}=<{type(value).__name__}>"
        for name, value in list(arguments.items())[:MAX_SHOWN]
    )
    return ", ".join(pairs)


def _is_brief(value: object) -> bool:
    return len(value) <= MAX_SHOWN_LENGTH if type(value) is str else value is None or type(value) in SCALARS


class Reader:
    """With `earlier` it sees only what release 690d5f3 saw, so that the rows of that release are found."""

    def __init__(self, pins: dict[object, tuple[object, Any]], folder: str, earlier: bool = False) -> None:
        self._pins, self._earlier, self._hash = pins, earlier, partial(digest, folder=folder)

    def digests(self, arguments: Mapping[str, Any], within: tuple[str, ...]) -> tuple[str, str]:
        """Of the arguments alone, and with the steps that the call is inside."""
        content = {
            name: self._pinned(value, ()) if name in ("self", "cls") else self._content(value, ())
            for name, value in arguments.items()
        }
        alone = self._hash(content)
        return alone, self._hash(content | {"in steps": self._content(within, ())}) if within else alone

    def _content(self, value: Any, above: Path, holder: object = None) -> Any:
        if isinstance(value, Enum):
            return [name_of(type(value)), value.name]
        if value is None or isinstance(value, SCALARS):
            return value
        if id(value) in above:
            return "itself"
        if any(kind.__name__ in CONTEXTS for kind in type(value).__mro__):
            own = value.deps if hasattr(value, "deps") else getattr(value, "context", None)
            return self._pinned(own, (*above, id(value)), value)
        if data := self._data(value, above, holder):
            return data
        if holder is not None:
            return self._object(value, above, _package(holder) == _package(value))
        if not self._earlier and _is_opaque(value):
            raise Misuse(
                f"A @saved function cannot be given a {type(value).__name__}: two of them cannot be told "
                "apart, so a replay could mix up their results. Pass its data, or use task.step."
            )
        return self._pinned(value, above)

    def _pinned(self, value: Any, above: Path, holder: object = None) -> Any:
        if value is None or isinstance(value, SCALARS):
            return value
        if (key := (id(value), self._earlier)) not in self._pins:
            content = self._data(value, above, holder or type(value)) or self._object(value, above, True)
            self._pins.setdefault(key, (value, content))  # with the value, so that its ID is not used again
        return self._pins[key][1]

    def _object(self, value: Any, above: Path, whole: bool) -> Any:
        whole = whole and not (self._earlier or _is_client(value))
        held = [(name, each) for name, each in _public(value) if whole or isinstance(each, SCALARS)]
        inner = (*above, id(value))
        return [name_of(type(value)), [(name, self._content(each, inner, value)) for name, each in held]]

    def _data(self, value: Any, above: Path, holder: object) -> Any:
        """None for what is not data."""
        kind, above = type(value), (*above, id(value))
        if (fields := fields_of(value)) is not None:
            if kind.__module__.startswith("langchain_core."):
                fields.pop("id", None)  # LangGraph gives each message a random one
            return [name_of(kind), self._data(fields, above, holder)]
        if isinstance(value, Mapping):
            if "configurable" in value and "callbacks" in value:
                return "LangChain's RunnableConfig"
            pairs = sorted(json.dumps(self._content(pair, above, holder)) for pair in value.items())
            return {"pairs": self._hash(pairs) if len(above) > DEEP and not self._earlier else pairs}
        if isinstance(value, set | frozenset):
            return {"members": sorted(json.dumps(self._content(each, above, holder)) for each in value)}
        if isinstance(value, (*COLLECTIONS, range)):
            return {"items": [self._content(each, above, holder) for each in value]}
        if not self._earlier and (parts := _parts(value)):
            return [name_of(kind), self._content(parts, above, holder)]
        if isinstance(value, bytes | bytearray | memoryview) or hasattr(kind, "tobytes"):
            data = value if isinstance(value, bytes | bytearray) else value.tobytes()
            return {"sha256": hashlib.sha256(data).hexdigest()}
        if hasattr(kind, "get_secret_value"):
            return {"secret": self._content(value.get_secret_value(), above, holder)}
        if hasattr(value, "__qualname__") and not isinstance(value, Iterator):  # a class or a function
            return {"name": name_of(value)}
        if hasattr(kind, "__fspath__") or _package(value) in PRINTED:
            return {"text": str(value)}
        if isinstance(part := getattr(value, "_part", None), FilePart):  # one of the buyer's files
            return {"asset": part.asset_id}
        return None


def _parts(value: Any) -> list[Any] | None:
    """Of the kinds of data whose attributes or bytes are not all that they hold."""
    if isinstance(value, type):
        return None
    if _package(value) == "pandas" and hasattr(value, "to_csv"):
        return [value.to_csv(), str(value.dtypes)]
    if hasattr(value, "__array__"):  # the bytes of an array of text are addresses
        array = value.__array__()
        items = array.tolist() if array.dtype.hasobject else array.tobytes()
        return [array.shape, str(array.dtype), items, getattr(value, "columns", None)]
    if hasattr(value, "getpalette"):  # one of Pillow's images
        return [value.size, value.mode, value.getpalette(), value.tobytes()]
    if any(kind.__name__ == "BaseCallbackManager" for kind in type(value).__mro__):
        return ["LangChain's, which has run IDs"]
    if isinstance(value, io.IOBase):
        return [value.getvalue() if hasattr(value, "getvalue") else getattr(value, "name", None)]
    if (code := getattr(value, "__code__", None)) and (code.co_name == "<lambda>" or bound(value)):
        return [name_of(value), code.co_name == "<lambda>" and code.co_firstlineno, bound(value)]
    return [value.pattern, value.flags] if _package(value) == "re" and hasattr(value, "flags") else None


def _public(value: object) -> list[tuple[str, Any]]:
    """Less what a cached property has put there, which depends on what has run."""
    kind, names = type(value), set(getattr(value, "__dict__", ()))
    names |= {name for each in kind.__mro__ for name in getattr(each, "__slots__", ())}
    held = [(name, getattr(value, name, None)) for name in sorted(names) if not name.startswith("_")]
    return [each for each in held if not isinstance(getattr(kind, each[0], None), cached_property)]


def _is_client(value: object) -> bool:
    return any(hasattr(type(value), name) for name in CLIENT_METHODS) and not isinstance(value, Iterator)


def _is_opaque(value: object) -> bool:
    """It holds something, and shows none of it."""
    is_empty = not getattr(value, "__dict__", True) and type(value).__new__ is object.__new__
    return not (_public(value) or _is_client(value) or is_empty)


def _package(value: object) -> str:
    return str((value if isinstance(value, type) else type(value)).__module__).partition(".")[0]
