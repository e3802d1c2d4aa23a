"""Did a try succeed, is another worth making, and what did it use?

A status of 200 proves little. It is sent before the model has written a word, so a stream may still stop
short or end in an error, and most SDKs would hand the agent half an answer as if it were whole.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from finch_agent.adapters.models.events import DONE, aws_events, dig, json_events, server_sent_events
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.durable import symptoms
from finch_agent.protocol.documents import Document

Tokens = dict[str, float]

LAST_EVENTS = {
    DONE["type"],
    "response.completed",
    "response.incomplete",  # it reached max_output_tokens, which is an answer
    "image_generation.completed",
    "image_edit.completed",
    "transcript.text.done",
    "speech.audio.done",
    "message_stop",
    "messageStop",
    "interaction.completed",
}
METRICS = "amazon-bedrock-invocationMetrics"
LAST_FIELDS = ("choices.0.finish_reason", "candidates.0.finishReason", "promptFeedback.blockReason", METRICS)
USAGE = (
    "message.usage",
    "response.usage",
    "interaction.usage",
    "x_groq.usage",
    "usage",
    "usageMetadata",
    METRICS,
)
METRIC_HEADERS = {
    "inputTokenCount": "x-amzn-bedrock-input-token-count",
    "outputTokenCount": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokenCount": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokenCount": "x-amzn-bedrock-cache-write-input-token-count",
}
WRITING = {"content", "text", "delta", "arguments", "partial_json", "input", "thinking", "reasoning_content"}
CHARACTERS_IN_A_TOKEN = 4
EMPTY_ACCOUNT = re.compile("insufficient_quota|insufficient.balance|billing_|spend_limit", re.IGNORECASE)
REFUSED = re.compile(
    "invalid|validation|policy|filter|authentication|permission|not_found|context_length|too_|unsupported",
    re.IGNORECASE,
)


class Verdict(NamedTuple):
    error: str = ""  # empty for a success
    transient: bool = False
    cut_short: bool = False  # nothing in the reply would tell an SDK that it failed
    tokens: Tokens | None = None  # None when the reply does not say, and they cannot be estimated
    estimated: bool = False


def judge(request: Request, reply: Reply) -> Verdict:
    if reply.status >= 300:
        said = reply.body.decode(errors="replace")
        transient = _transient(reply.status) and reply.headers.get("x-should-retry") != "false"
        return Verdict(f"HTTP {reply.status}", transient and not EMPTY_ACCOUNT.search(said), tokens={})
    events, whole = _read(request, reply)
    if error := next(filter(None, map(_error, reversed(events))), None):
        verdict = _reported(error)
    elif reply.lost and not (whole and events):
        verdict = Verdict("timed out" if reply.lost == "timeout" else "connection lost", True, True)
    else:
        verdict = Verdict() if whole else Verdict("the reply was cut short", True, True)
    if (tokens := _tokens(request, reply, events)) is not None:
        return verdict._replace(tokens=tokens)
    written = sum(map(len, _strings(events, WRITING)))
    if verdict.error and not written:
        return verdict._replace(tokens={})
    if not request.api.text:
        return verdict
    read = sum(len(text) for text in _strings(request.body, None) if not _is_blob(text))
    sizes = {"input_tokens": read, "output_tokens": written}
    tokens = {unit: math.ceil(size / CHARACTERS_IN_A_TOKEN) for unit, size in sizes.items()}
    return verdict._replace(tokens=tokens, estimated=True)


def retry_after(reply: Reply) -> float | None:
    """The seconds that the service asked us to wait."""
    gemini = re.search(rb'"retryDelay": *"([\d.]+)s"', reply.body[:10_000])
    return symptoms.retry_after({"retry-after": gemini[1].decode()} if gemini else reply.headers)


def _transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _read(request: Request, reply: Reply) -> tuple[list[Document], bool]:
    """The events, and whether they are all there."""
    media_type = reply.headers.get("content-type", "")
    if "amazon.eventstream" in media_type:
        events = list(aws_events(reply.body))
    elif "event-stream" in media_type or (request.streamed and reply.body.startswith((b"data:", b"event:"))):
        events = list(server_sent_events(reply.body))
    elif request.api.text or "json" in media_type:
        events = json_events(reply.body)
        return events, bool(events)
    else:
        return [], bool(reply.body) or request.api.name in ("transcription", "translation")
    return events, any(map(_is_last, reversed(events)))


def _is_last(event: Document) -> bool:
    kind = str(event.get("type") or event.get("event_type"))
    return kind in LAST_EVENTS or any(dig(event, field) for field in LAST_FIELDS)


def _error(event: Document) -> Any:
    if error := event.get("error") or dig(event, "response.error") or dig(event, "choices.0.error"):
        return error
    return event if event.get("type") in ("error", "response.failed") else None


def _reported(error: Any) -> Verdict:
    """Only an error's codes are quoted. Its message may repeat the buyer's words."""
    codes = [str(code) for name in ("type", "code", "status") if (code := dig(error, name))]
    kind = " ".join(codes)[:100]
    refused = any(re.fullmatch(r"4\d\d", code) and not _transient(int(code)) for code in codes)
    hopeless = refused or REFUSED.search(kind) or EMPTY_ACCOUNT.search(kind)
    return Verdict(f"the reply ended in an error {kind}".strip(), not hopeless)


def _tokens(request: Request, reply: Reply, events: list[Document]) -> Tokens | None:
    usage: Document = {
        name: int(count)
        for name, header in METRIC_HEADERS.items()
        if (count := reply.headers.get(header, "")).isdecimal()
    }
    for event in events[:3] + events[-3:]:  # a stream's later counts replace its earlier ones
        for found in (dig(event, place) for place in USAGE):
            if isinstance(found, Mapping):
                usage |= {name: count for name, count in found.items() if count}
    tokens: Tokens = {}
    for unit, fields in (request.api.units or {}).items():
        counts = (dig(usage, field) for field in fields.split())
        if total := sum(count for count in counts if isinstance(count, int | float) and 0 < count < math.inf):
            tokens[unit] = total
    # Some copies of Chat Completions leave a model's thinking out of completion_tokens.
    if "prompt_tokens" in usage and tokens and isinstance(total := usage.get("total_tokens", 0), int):
        tokens["output_tokens"] = max(tokens.get("output_tokens", 0), total - tokens.get("input_tokens", 0))
    if not tokens and request.api.name == "speech" and reply.body:
        return {"input_characters": len(str(request.body.get("input", "")))}
    return tokens or None


def _strings(value: Any, under: set[str] | None, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, under, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, under, name)
    elif isinstance(value, str) and (under is None or name in under):
        yield value


def _is_blob(text: str) -> bool:
    """An image in base64 costs far fewer tokens than its length suggests."""
    return len(text) > 1000 and text.isascii() and " " not in text
