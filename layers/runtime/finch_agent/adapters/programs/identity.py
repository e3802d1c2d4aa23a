"""What makes a request of Claude Code's this one and no other.

Only what the program itself adds is left out: its cache marks and billing line, the order in which parallel
tools finished, the date in its reminders, and the times and IDs in what its own tools return. The prompt, the
model's words, the results of MCP tools, and the files that it reads all count to the letter.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from finch_agent.adapters.models.events import json_events
from finch_agent.protocol.documents import Document, encode

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
IN_A_REMINDER = re.compile(
    r"(?:(?<=Today's date is )|(?<=Today's date: ))\d{4}-\d\d-\d\d|(?<=OS Version: ).*|(?<=<duration_ms>)\d+"
)
IN_A_DESCRIPTION = re.compile(rf"(?<=current month is ){MONTH} \d{{4}}")
IN_A_RESULT = re.compile(
    "|".join(
        [
            rf"\b\d{{4}}-\d\d-\d\d[T ]{CLOCK}",  # a moment. A day alone is more often data
            # As `date` and `ls -l` write it.
            rf"(?:\b[A-Z][a-z]{{2}},? +)?(?:\b{MONTH} +\d\d?|\b\d\d? {MONTH} \d{{4}}) {CLOCK}"
            r"(?: [A-Z+-]\w{1,4} \d{4}\b)?",
            r"\b\d\d:\d\d:\d\d(?:[.,]\d+)?",
            r"(?<=duration_ms: )\d+|\b(?:\d+m)?\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds)\b",
            rf"\b{UUID}\b|\btmp\.?[A-Za-z0-9_]{{8,10}}\b|(?<=\b0x)[0-9a-f]{{8,}}",
        ]
    )
)
# Whole reminders that come with the passing of time.
PASSING = re.compile(
    r"(?m)\n{0,2}(?:<system-reminder>\s*)?^(?:The user hasn't heard from you|The date has changed).*"
    r"(?:\s*</system-reminder>)?"
)
BILLING = "x-anthropic-billing-header:"
TO_THE_LETTER = re.compile(r"mcp__.*|Read|Grep|Glob|Edit|Write|AskUserQuestion|\w*McpResource\w*")
SIGNED = ("thinking", "redacted_thinking", "thinking_delta", "signature_delta", "base64")


def comparable(content: bytes) -> bytes:
    if not isinstance((body := next(iter(json_events(content)), {})).get("messages"), list):
        return content
    tools = {each.get("id"): each.get("name") for _, each in blocks(body) if each.get("type") == "tool_use"}

    def steady(role: str, given: Any) -> list[Document]:
        kept = []
        for block in map(_unmarked, _listed(given)):
            if is_reminder(role, block):
                block["text"] = IN_A_REMINDER.sub("…", PASSING.sub("", block["text"])).strip()
                if not block["text"] or block["text"].startswith(BILLING):
                    continue
            elif not TO_THE_LETTER.fullmatch(tools.get(block.get("tool_use_id")) or "mcp__"):
                block["content"] = _masked(block.get("content"), IN_A_RESULT)
            kept.append(block)
        return sorted(kept, key=lambda block: ("tool_use_id" not in block, block.get("tool_use_id", "")))

    messages = (
        each | {"content": steady(each.get("role"), each.get("content"))} for each in body["messages"]
    )
    body["messages"] = [each for each in messages if each["content"]]
    if "system" in body:
        body["system"] = steady("system", body["system"])
    if "tools" in body:
        body["tools"] = [_masked(_unmarked(each), IN_A_DESCRIPTION) for each in body["tools"]]
    return encode(body)


def blocks(body: Document) -> Iterator[tuple[str, Document]]:
    """Each with its message's role."""
    for message in [{"role": "system", "content": body.get("system")}, *body.get("messages", ())]:
        yield from ((str(message.get("role")), block) for block in _listed(message.get("content")))


def is_reminder(role: str, block: Document) -> bool:
    return "text" in block and (role == "system" or block["text"].startswith("<system-reminder>"))


def texts(content: Any) -> Iterator[str]:
    return (block["text"] for block in _listed(content) if "text" in block)


def rewritten(value: Any, change: Callable[[str], str]) -> Any:
    """Every string in it, but for what a signature covers."""
    if isinstance(value, dict) and value.get("type") not in SIGNED:
        return {name: rewritten(each, change) for name, each in value.items()}
    if isinstance(value, list):
        return [rewritten(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _listed(content: Any) -> list[Document]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _unmarked(block: Document) -> Document:
    return {name: value for name, value in block.items() if name != "cache_control"}


def _masked(value: Any, pattern: re.Pattern[str]) -> Any:
    return rewritten(value, partial(pattern.sub, "…"))
