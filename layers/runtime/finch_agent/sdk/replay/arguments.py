"""The digest of a call's arguments, by which a @saved function's calls are told apart.

It must be equal for the same call in a later run, in another process, or the call is paid for again. It must
differ between two calls that mean different things, or parallel branches could get each other's results. So
data counts by its content, and never by an address or the order of a set or a dict. Three things are no data:

- A framework's context object holds run IDs, times and usage. Only the part that the agent put there counts.
- Any other object, such as a client, counts by its class and its public text and numbers.
- Those two and a method's `self` may be changed by the calls that a replay skips, as a counter is. So each
  counts as it was when the run first saw it.
"""

import hashlib
import json
from collections.abc import Mapping
from enum import Enum
from typing import Any

from finch_agent.protocol.content import FilePart
from finch_agent.sdk.replay.classes import name_of
from finch_agent.sdk.replay.exact import COLLECTIONS, fields_of
from finch_agent.sdk.replay.state import Run

SCALARS = (str, int, float, bool)
# Those of pydantic-ai, OpenAI Agents, Strands, Google's ADK and LangGraph.
CONTEXTS = {"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Runtime"}
# The modules whose values say all that they hold in their text.
PRINTED = {"datetime", "decimal", "fractions", "ipaddress", "uuid", "pydantic", "pydantic_core"}

MAX_SHOWN, MAX_SHOWN_LENGTH = 6, 80


def digest(arguments: Mapping[str, Any], folder: str) -> str:
    """`folder` is this run's own, which has another name in the next."""
    content = {
        name: _pinned(value, ()) if name in ("self", "cls") else _content(value, ())
        for name, value in arguments.items()
    }
    text = json.dumps(content, sort_keys=True).replace(json.dumps(folder)[1:-1], "")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def shown(arguments: Mapping[str, Any]) -> str:
    """For the operator. A text is shown whole or not at all, since half a secret could not be redacted."""
    pairs = (
        f"{name}={value!r}" if _is_brief(value) else f"{name}=<{type(value).__name__}>"
        for name, value in list(arguments.items())[:MAX_SHOWN]
    )
    return ", ".join(pairs)


def _is_brief(value: object) -> bool:
    return len(value) <= MAX_SHOWN_LENGTH if type(value) is str else value is None or type(value) in SCALARS


def _content(value: Any, above: tuple[int, ...]) -> Any:
    if isinstance(value, Enum):
        return [name_of(type(value)), value.name]
    if value is None or isinstance(value, SCALARS):
        return value
    if id(value) in above:
        return "itself"
    if any(kind.__name__ in CONTEXTS for kind in type(value).__mro__):
        own = value.deps if hasattr(value, "deps") else getattr(value, "context", None)
        return _pinned(own, (*above, id(value)))
    return _data(value, above) or _pinned(value, above)


def _data(value: Any, above: tuple[int, ...]) -> Any:
    kind, above = type(value), (*above, id(value))
    if (fields := fields_of(value)) is not None:
        if kind.__module__.startswith("langchain_core."):
            fields.pop("id", None)  # LangGraph gives each message a random one
        return [name_of(kind), _data(fields, above)]
    if isinstance(value, Mapping):
        if "configurable" in value and "callbacks" in value:
            return "LangChain's RunnableConfig"
        return {"pairs": sorted(json.dumps(_content(pair, above)) for pair in value.items())}
    if isinstance(value, set | frozenset):
        return {"members": sorted(json.dumps(_content(each, above)) for each in value)}
    if isinstance(value, (*COLLECTIONS, range)):
        return {"items": [_content(each, above) for each in value]}
    if isinstance(value, bytes | bytearray | memoryview) or hasattr(kind, "tobytes"):  # an array or an image
        data = value if isinstance(value, bytes | bytearray) else value.tobytes()
        return {"sha256": hashlib.sha256(data).hexdigest()}
    if hasattr(kind, "get_secret_value"):
        return {"secret": _content(value.get_secret_value(), above)}
    if hasattr(value, "__qualname__"):  # a class or a function
        return {"name": name_of(value)}
    if hasattr(kind, "__fspath__") or kind.__module__.partition(".")[0] in PRINTED:
        return {"text": str(value)}
    if isinstance(part := getattr(value, "_part", None), FilePart):  # one of the buyer's files
        return {"asset": part.asset_id}
    return None


def _pinned(value: Any, above: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, SCALARS):
        return value
    pins = Run.active.host.pins if Run.active else {}
    if id(value) not in pins:  # which holds the value too, so that its ID is not used again
        pins.setdefault(id(value), (value, _data(value, above) or [name_of(type(value)), _public(value)]))
    return pins[id(value)][1]


def _public(value: object) -> list[tuple[str, Any]]:
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    names = sorted(name for name in {*getattr(value, "__dict__", ()), *slots} if not name.startswith("_"))
    return [(name, held) for name in names if isinstance(held := getattr(value, name, None), SCALARS)]
