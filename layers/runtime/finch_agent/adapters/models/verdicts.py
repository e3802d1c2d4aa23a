"""Did a try succeed, and is another worth making?

A status of 200 proves little. It is sent before the model has written a word, so a reply may still stop
short or end in an error, and most SDKs would hand the agent half an answer as if it were whole. Nor does 429
tell a limit for this minute from an empty account. So the words of makers.py have the last say.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from finch_agent.adapters.models.counts import is_charged, written
from finch_agent.adapters.models.events import DONE, GARBLED, dig
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.adapters.models.makers import MAKERS, METRICS, words
from finch_agent.durable import symptoms
from finch_agent.durable.notices import warn_once
from finch_agent.protocol.documents import Document

LAST_EVENTS, ANSWERS, FAILURES = (frozenset(words(column)) for column in ("last", "answers", "failures"))
LAST_FIELDS = ("promptFeedback.blockReason", METRICS)
UNENDED = ("", "none", "null", "finish_reason_unspecified")
ENDINGS = ("stop_reason", "stopReason", "finish_reason")  # of a reply that has no choices
STATUSES = ("status", "response.status", "interaction.status", "choices.0.native_finish_reason")
ERRORS = ("error", "response.error", "choices.0.error", "errors.0", "x_groq.error", "delta.error")
FLAT_ERROR = {"code", "message", "msg", "request_id", "success"}
CHOICES = ("n", "parameters.n", "generationConfig.candidateCount")
REFUSED = (
    "(?i)invalid|validation|policy|filter|authentication|permission|not_found|context_length|unsupported"
    "|too_(?!many_requests)"
)
READ_BYTES = 10_000  # of an error


class Verdict(NamedTuple):
    error: str = ""  # empty for a success
    transient: bool = False
    cut_short: bool = False  # the model may have worked, and an SDK might pass the reply off as whole
    hidden: Document | None = None  # an error inside a 200, which an SDK might not raise


def judge(request: Request, reply: Reply, events: list[Document], is_stream: bool) -> Verdict:
    if reply.status >= 300:
        said = f"{reply.status} {_text(events) or reply.body[:READ_BYTES].decode(errors='replace')}"
        may_pass = _may_pass(f"{said} {reply.headers.get('x-amzn-errortype')}", _is_transient(reply.status))
        return Verdict(f"HTTP {reply.status}", may_pass and reply.headers.get("x-should-retry") != "false")
    for event in reversed(events):
        if error := _error(event):
            cut_short = written(events) > 0 or is_charged(event)
            is_raised = is_stream and not cut_short and (event.get("error") or event.get("type") == "error")
            fields = error if isinstance(error, dict) else {"message": str(error)}
            return _reported(error)._replace(cut_short=cut_short, hidden=None if is_raised else fields)
    choices = _choices(events)
    if failure := _failure(request, events, choices):
        return Verdict(f"the reply ended in {failure}", True, True)
    if is_stream:
        is_whole = _has_ended(request, events, choices)
    elif request.api.text or "json" in reply.headers.get("content-type", ""):
        is_whole = bool(events) and reply.headers.get("x-dashscope-partialresponse") != "true"
    else:
        is_whole = bool(reply.body) or request.api.name in ("transcription", "translation")
    if reply.lost and not (is_whole and events):
        return Verdict("timed out" if reply.lost == "timeout" else "connection lost", True, True)
    return Verdict() if is_whole else Verdict("the reply was cut short", True, True)


def retry_after(reply: Reply) -> float | None:
    """The seconds that the service asked us to wait."""
    gemini = re.search(rb'"retryDelay": *"([\d.]+)s"', reply.body[:READ_BYTES])
    return symptoms.retry_after({"retry-after": gemini[1].decode()} if gemini else reply.headers)


def _choices(events: list[Document]) -> dict[str, str]:
    """Each one's ending, by its index. It is empty until that has come."""
    found: dict[str, str] = {}
    for event in events:
        output = event.get("output")
        listed = event.get("choices") or event.get("candidates") or dig(output, "choices")
        listed = listed or [output] * (isinstance(output, dict) and "finish_reason" in output)
        for number, choice in enumerate(listed if isinstance(listed, list) else ()):
            ending = str(dig(choice, "finish_reason") or dig(choice, "finishReason")).lower()
            index = str(number if dig(choice, "index") is None else choice["index"])
            if found.setdefault(index, "") not in FAILURES and ending not in UNENDED:
                found[index] = ending
    return found


def _failure(request: Request, events: list[Document], choices: dict[str, str]) -> str:
    """A maker's word for one, if the reply has it. An ending that is in no table is taken for an answer."""
    endings = {*choices.values(), *_found(events, [*ENDINGS, *(f"delta.{each}" for each in ENDINGS)])}
    for ending in endings - ANSWERS - FAILURES - {*UNENDED}:
        shown = re.sub(r"[^\w.-]", "?", ending[:40], flags=re.ASCII)
        warn_once(
            f"A reply from {request.model!r} has an ending that is not known, and is passed on: {shown}"
        )
    return min(FAILURES & {*endings, *_found(events, STATUSES)}, default="")


def _found(events: list[Document], places: Any) -> Iterator[str]:
    values = (dig(event, place) for event in events[-5:] for place in places)
    return (value.lower() for value in values if isinstance(value, str))


def _has_ended(request: Request, events: list[Document], choices: dict[str, str]) -> bool:
    if GARBLED in events[-1:]:
        return False
    if any(choices.values()):
        asked = max(each if isinstance(each := dig(request.body, name), int) else 1 for name in CHOICES)
        if asked == 1 and "tool_calls" in choices.values() and DONE in events:
            return True  # some gateways give one choice's words and its tool calls different indexes
        return all(choices.values()) and (len(choices) >= asked or DONE in events)
    # Some services name no ending for any choice, and only say that they are done.
    return DONE in events or any(map(_is_last, reversed(events)))


def _is_last(event: Document) -> bool:
    kind = str(event.get("type") or event.get("event_type"))
    is_hop = event.get("status") == "requires_continuation"  # Gemini's SDK then asks for the rest
    return kind in LAST_EVENTS or is_hop or any(dig(event, field) for field in LAST_FIELDS)


def _error(event: Document) -> Any:
    if (kind := event.get("type")) == "image_generation.partial_failed":  # one image of several
        return None
    if error := next(filter(None, (dig(event, place) for place in ERRORS)), None):
        return error
    if dig(event, "base_resp.status_code"):
        return event["base_resp"]
    is_flat = event.get("code") and {name for name, value in event.items() if value} <= FLAT_ERROR
    return event if is_flat or kind in ("error", "response.failed") else None


def _reported(error: Any) -> Verdict:
    """Only an error's codes are quoted. Its message may repeat the buyer's words."""
    codes = [str(code) for name in ("type", "code", "status", "status_code") if (code := dig(error, name))]
    kind = " ".join(codes)[:100]
    is_refused = any(re.fullmatch(r"4\d\d", code) and not _is_transient(int(code)) for code in codes)
    may_pass = _may_pass(_text(error), not (is_refused or re.search(REFUSED, kind)))
    return Verdict(f"the reply ended in an error {kind}".strip(), may_pass)


def _is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _may_pass(said: str, otherwise: bool) -> bool:
    def has(column: str) -> bool:
        patterns = filter(None, (getattr(maker, column) for maker in MAKERS))
        return any(re.search(pattern, said, re.IGNORECASE | re.DOTALL) for pattern in patterns)

    return has("passing") or (otherwise and not has("lasting"))


def _text(error: Any) -> str:
    """With Chinese as characters, however the service wrote it."""
    return json.dumps(error, ensure_ascii=False)[:READ_BYTES] if error else ""
