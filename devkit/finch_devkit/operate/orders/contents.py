"""What a row's value holds: a step's result, a buyer's answer, or a model call's messages and reply."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from finch_agent.protocol.content import read_content
from finch_agent.protocol.documents import MAX_DEPTH, Document, depth
from finch_agent.adapters.models.records import load_reply, load_request
from finch_agent.durable.codecs.exact import TAG
from finch_agent.durable.ports import Entry
from finch_devkit.operate.orders.dialogue import Message, read_messages, read_reply
from finch_devkit.operate.orders.steps import Step

COMPARED = 8  # earlier calls, to find the one that a call goes on from. Parallel branches take turns


class Contents:
    def __init__(self, entries: Mapping[str, Entry], steps: Sequence[Step]) -> None:
        self._entries = entries
        self._calls = [step.key for step in steps if step.kind == "model"]
        self._messages = cache(lambda key: read_messages(load_request(entries, key)["body"]))

    def of(self, step: Step) -> Document:
        """The fields that `Step.document` lacks."""
        entry = self._entries[step.key]
        match step.kind:
            case "model":
                return {**self._new_messages(step.key), "reply": read_reply(load_reply(entry.value()))}
            case "question":
                asked = json.loads(entry.asked())["questions"] if entry.asked else []
                answer = {} if step.facts["timed_out"] else {"answer": as_text(json.loads(entry.value()))}
                return {"question": "\n".join(each["question"] for each in asked), **answer}
            case "diverged":
                found = json.loads(entry.value())
                return {"value": {name: found[name] for name in ("where", "before", "now")}}
            case "file":
                return {"bytes": step.facts["artifact"]["bytes"]}
        if step.kind not in ("step", "tool") or step.state != "done":
            return {}
        if step.facts["encoding"] == "bytes":
            return {"bytes": len(entry.value())}
        value = json.loads(entry.value())
        if depth(value) > MAX_DEPTH:
            return {"value": entry.value().decode()}
        return {"value": _plain(value) if step.facts["encoding"] == "exact" else value}

    def _new_messages(self, key: str) -> Document:
        """Each request repeats the whole history, and a reader has seen that in the calls above."""
        messages, seen = self._messages(key), 0
        for other in self._calls[: self._calls.index(key)][-COMPARED:]:
            seen = max(seen, _repeated(self._messages(other), messages))
        seen = min(seen, max(0, len(messages) - 1))
        return {"earlier_messages": seen, "messages": [each._asdict() for each in messages[seen:]]}


def as_text(parts: list[Document]) -> str:
    text, data, files = read_content(parts)
    others = [json.dumps(each, ensure_ascii=False) for each in data]
    others += [f"[{file.media_type}, {file.size:,} bytes]" for file in files]
    return "\n".join(filter(None, [text, *others]))


def _repeated(earlier: list[Message], messages: list[Message]) -> int:
    same = next(
        (n for n, pair in enumerate(zip(earlier, messages, strict=False)) if pair[0] != pair[1]), None
    )
    if same is not None:
        return same
    count = min(len(earlier), len(messages))
    while count < len(messages) and messages[count].role == "assistant":  # that call's own reply
        count += 1
    return count


def _plain(value: Any) -> Any:
    """A typed result that was saved field by field, without the names of its classes."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, dict):
        return value
    if TAG not in value:
        return {name: _plain(each) for name, each in value.items()}
    how, inside = next(each for each in value.items() if each[0] not in (TAG, "set"))
    return "[secret]" if how == "secret" else _plain(inside)
