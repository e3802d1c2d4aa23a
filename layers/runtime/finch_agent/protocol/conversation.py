"""A P1 request's history, and which round of its invocation it is."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from finch_agent.protocol.content import FilePart, input_parts, usable_files
from finch_agent.protocol.documents import Document


class Conversation(NamedTuple):
    conversation_id: str
    messages: list[dict[str, str]]
    round: str
    may_ask: bool
    earlier_files: list[FilePart]
    is_taken_over: bool = False  # from a copy of this turn that died


def read_conversation(document: Document) -> Conversation:
    conversation = document.get("conversation") or {}
    history, content = conversation.get("messages") or [], input_parts(document)
    return Conversation(
        conversation_id=conversation.get("conversation_id") or document["invocation_id"],
        messages=_messages(history, content),
        round=_round(conversation.get("turn_id"), history, content),
        may_ask=document.get("task_completed") is not True,
        earlier_files=_earlier_files(history, content),
    )


def _earlier_files(history: list[Document], content: list[Document]) -> list[FilePart]:
    """Each once, oldest first, with the newest URL that it has. The history may repeat the current input."""
    parts = (part for message in history for part in message.get("content") or [])
    files = {file.asset_id: file for file in usable_files(parts)}
    current = {file.asset_id for file in usable_files(content)}
    return [file for file in files.values() if file.asset_id not in current]


def _messages(history: list[Document], content: list[Document]) -> list[dict[str, str]]:
    roles = {"user": "user", "agent": "assistant"}
    messages = [
        {"role": roles[message["role"]], "content": _as_text(message["content"])}
        for message in history
        if message["role"] in roles and message.get("content")
    ]
    # The legacy wire does not promise that the history ends with the current input.
    current = {"role": "user", "content": _as_text(content)}
    return messages if messages[-1:] == [current] else [*messages, current]


def _as_text(parts: Sequence[object]) -> str:
    return "\n".join(_part_as_text(part) for part in parts if isinstance(part, dict))


def _part_as_text(part: Document) -> str:
    if part.get("type") == "text":
        return str(part.get("text") or "")
    if part.get("type") == "json":
        return json.dumps(part.get("json"), ensure_ascii=False, sort_keys=True)
    return f"[attached: {part.get('media_type') or 'file'}]"


def _round(turn_id: object, history: list[Document], content: list[Document]) -> str:
    """Equal for a retry, whose URLs may be newly signed; different for the buyer's next message."""
    last = history[-1] if history else {}
    assets = [part.get("asset_id") for part in content]
    said = [_as_text(last.get("content") or []), _as_text(content), assets]
    identity = json.dumps([turn_id, last.get("message_id"), len(history), said])
    return hashlib.sha256(identity.encode()).hexdigest()[:32]
