"""A model call as a person reads it, whichever API it went through.

The APIs put the same few things under different names: words, a call to a tool, and a tool's result. So
this looks for those names, and a shape that it does not know is shown as JSON.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from finch_agent.adapters.models.events import aws_events, dig, json_events, server_sent_events
from finch_agent.adapters.models.exchange import Reply
from finch_agent.protocol.documents import Document

SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
HISTORY = ("messages", "contents", "input", "prompt")
ROLES = {"model": "assistant", "function_call": "assistant", "reasoning": "assistant"}
TOOL_RESULTS = ("tool_result", "function_call_output")
# What holds words, or more parts, in a message or a piece of a stream.
HOLDERS = (
    *("text", "content", "parts", "refusal", "output", "partial_json", "tool_calls"),
    *("function", "toolUse", "functionCall", "toolResult", "functionResponse"),
)
ARGUMENTS = ("arguments", "input", "args")
REPLIES = (
    "choices.0.message",
    "choices.0.text",
    "output.message",
    "output",
    "content",
    "candidates.0.content",
)
PIECES = ("choices.0.delta", "choices.0.text", "candidates.0.content", "content_block", "start", "delta")
LONGEST_JSON = 2000  # an embedding or an image is no use to a reader


class Message(NamedTuple):
    role: str
    text: str


def read_message(item: Any, field: str) -> Message:
    """`item` is one of a request's history, or the whole of the body's `field`."""
    return (
        Message("system", _words(item))
        if field in SYSTEM
        else Message(_role(item), _words(item) or _json(item))
    )


def read_reply(reply: Reply) -> str:
    media_type = reply.headers.get("content-type", "")
    if "amazon.eventstream" in media_type:
        events = list(aws_events(reply.body))
    elif "event-stream" in media_type or reply.body.startswith((b"data:", b"event:")):
        events = list(server_sent_events(reply.body))
    else:
        events = json_events(reply.body)
    if not events:
        is_text = media_type.startswith("text/") or reply.status >= 300
        return reply.body.decode(errors="replace") if is_text else f"[{len(reply.body):,} bytes]"
    if error := next(filter(None, (event.get("error") for event in events)), None):
        return str(dig(error, "message") or _json(error))
    # The Responses API ends its stream with the whole reply.
    whole = events[0] if len(events) == 1 else dig(events[-1], "response")
    pieces = [_first(whole, REPLIES)] if whole else [_first(event, PIECES) for event in events]
    return "".join(text for piece in pieces for text in _texts(piece)).strip() or _json(events[0])


def _role(item: Any) -> str:
    parts = (item.get("content") or item.get("parts")) if isinstance(item, dict) else None
    first = parts[0] if isinstance(parts, list) and parts else None
    is_result = dig(first, "toolResult") or dig(first, "functionResponse")
    if is_result or dig(item, "type") in TOOL_RESULTS or dig(first, "type") in TOOL_RESULTS:
        return "tool"
    role = str(dig(item, "role") or ROLES.get(str(dig(item, "type")), "user"))
    return ROLES.get(role, role)


def _words(value: Any) -> str:
    return "".join(_texts(value)).strip()


def _texts(value: Any) -> Iterator[str]:
    """Joined with nothing between them, these are the text, so that a stream's pieces join up too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for index, each in enumerate(value):
            text = "".join(_texts(each))
            yield f"\n{text}" if index and text and not text.startswith("\n") else text
    elif isinstance(value, dict):
        yield from _texts_in(value)


def _texts_in(part: Document) -> Iterator[str]:
    arguments = next((part[name] for name in ARGUMENTS if name in part), None)
    if "response" in part or "json" in part:  # a tool's result, at Gemini or Bedrock
        yield _json(part.get("response", part.get("json")))
    elif arguments is not None or (part.get("name") and "role" not in part):
        yield f"\n→ {part['name']} " if part.get("name") else ""
        yield arguments if isinstance(arguments, str) else _json(arguments) if arguments else ""
    elif held := [part[name] for name in HOLDERS if name in part]:
        for each in held:
            yield from _texts(each)
    elif media := next(
        (name for name in ("image_url", "source", "image", "inlineData") if name in part), None
    ):
        yield f"[{part.get('type', media)}]"


def _first(document: Document, paths: tuple[str, ...]) -> Any:
    return next(filter(None, (dig(document, path) for path in paths)), None)


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    # It is cut at a space, so that no half of a secret gets past the redactor.
    return text if len(text) <= LONGEST_JSON else f"{text[:LONGEST_JSON].rpartition(' ')[0]} …"
