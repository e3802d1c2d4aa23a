"""A reply's body as a list of JSON events: one for a plain reply, many for a stream."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from finch_agent.protocol.documents import Document

DONE: Document = {"type": "[DONE]"}


def dig(value: Any, path: str) -> Any:
    """What is at "a.b.c", or None. In a list, a name picks the item of that modality, or else the first."""
    for name in path.split("."):
        if isinstance(value, list):
            items = (item for item in value if isinstance(item, dict))
            value = next((item for item in items if name in ("0", item.get("modality"))), None)
        else:
            value = value.get(name) if isinstance(value, dict) else None
    return value


def json_events(data: bytes) -> list[Document]:
    """Empty unless it is JSON. Gemini streams a JSON list to a client that does not ask for events."""
    with suppress(ValueError):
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
    """A frame is its length, its headers' length, a checksum, the headers, the payload and a checksum."""
    start = 0
    while start + 16 <= len(body):
        length, head = struct.unpack_from(">II", body, start)
        if length < 16 or start + length > len(body):
            return
        headers, payload = body[start + 12 : start + 12 + head], body[start + 12 + head : start + length - 4]
        start += length
        event = next(iter(json_events(payload)), {})
        if error := _aws_header(headers, b":exception-type") or _aws_header(headers, b":error-code"):
            yield {"error": {**event, "type": error}}
        elif "bytes" in event:  # InvokeModel wraps the model's own events
            yield from json_events(base64.b64decode(event["bytes"]))
        else:
            yield {**event, "type": _aws_header(headers, b":event-type")}


def _aws_header(headers: bytes, name: bytes) -> str:
    _, _, rest = headers.partition(name + b"\x07")  # 7 marks a string, whose length takes two bytes
    return rest[2 : 2 + int.from_bytes(rest[:2])].decode(errors="replace")
