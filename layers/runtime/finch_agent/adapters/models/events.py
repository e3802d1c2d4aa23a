"""A reply's body as a list of JSON events: one for a plain reply, many for a stream."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from finch_agent.protocol.documents import Document

DONE: Document = {"type": "[DONE]"}
GARBLED: Document = {"type": "[GARBLED]"}
LABELS = ("modality", "ttl", "type")
BLOCK_BYTES = 64 * 1024  # botocore copies all that it holds for each frame


def read_events(media_type: str, body: bytes) -> tuple[list[Document], bool]:
    """Its events, and whether it is a stream. There are none unless it is JSON."""
    if "amazon.eventstream" in media_type:
        return list(aws_events(body)), True
    if "event-stream" in media_type or body.startswith((b"data:", b"event:", b"id:")):
        return list(server_sent_events(body)), True
    if any(each in media_type for each in ("ndjson", "jsonl", "stream+json")):
        return [event for line in body.splitlines() for event in json_events(line)], True
    return json_events(body), False


def dig(value: Any, path: str) -> Any:
    """What is at "a.b.c", or None. In a list, a name picks the item that it labels, and 0 the first."""
    for name in path.split("."):
        if isinstance(value, dict):
            value = value.get(name)
        elif isinstance(value, list):
            items = (item for item in value if isinstance(item, dict))
            value = next((item for item in items if name in ("0", *map(item.get, LABELS))), None)
        else:
            return None
    return value


def json_events(data: bytes) -> list[Document]:
    """Empty unless it is JSON. Gemini streams a JSON list to a client that does not ask for events."""
    with suppress(ValueError, RecursionError):
        value = json.loads(data)
        return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
    return []


def server_sent_events(body: bytes) -> Iterator[Document]:
    for block in re.split(rb"\n\n+", body.replace(b"\r\n", b"\n")):
        lines = [line[5:] for line in block.split(b"\n") if line.startswith(b"data:")]
        if lines and lines[0].strip() == b"[DONE]":
            yield DONE
        elif not lines:  # Gemini reports an error in mid-stream as bare JSON
            yield from json_events(block)
        else:  # some services leave no blank line between events
            yield from json_events(b"\n".join(lines)) or (
                each for line in lines for each in json_events(line)
            )


def aws_events(body: bytes) -> Iterator[Document]:
    library = import_module("botocore.eventstream")
    frames = library.EventStreamBuffer()
    try:
        for start in range(0, len(body), BLOCK_BYTES):
            frames.add_data(body[start : start + BLOCK_BYTES])
            for frame in frames:
                event = next(iter(json_events(frame.payload)), {})
                if error := frame.headers.get(":exception-type") or frame.headers.get(":error-code"):
                    yield {"error": {**event, "type": error}}
                elif "bytes" in event:  # InvokeModel wraps the model's own events
                    yield from json_events(base64.b64decode(event["bytes"]))
                else:
                    yield {**event, "type": frame.headers.get(":event-type", "")}
    except library.ParserError:
        yield GARBLED
