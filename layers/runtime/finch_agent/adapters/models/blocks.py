"""A large text, a block at a time. A request may carry a picture, and each whole copy of it costs memory."""

import json
from collections.abc import Iterator
from typing import Any

BLOCK = 256 * 1024  # characters
LARGE = 2**20  # below this, whole copies are cheap and far quicker


def of_text(text: str) -> Iterator[str]:
    return (text[start : start + BLOCK] for start in range(0, len(text), BLOCK))


def of_json(value: Any) -> Iterator[str]:
    """What `json.dumps` gives with sorted keys and no spaces."""
    if isinstance(value, str) and len(value) > BLOCK:
        yield '"'
        yield from (json.dumps(block)[1:-1] for block in of_text(value))
        yield '"'
    elif isinstance(value, dict) and value:
        for number, name in enumerate(sorted(value)):
            yield f"{',' if number else '{'}{json.dumps(name)}:"
            yield from of_json(value[name])
        yield "}"
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:  # as token IDs are
        for number, item in enumerate(value):
            yield "," if number else "["
            yield from of_json(item)
        yield "]"
    else:
        yield json.dumps(value, separators=(",", ":"))
