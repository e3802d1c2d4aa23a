"""What a try used: as its reply reports it, or else by an estimate from its text."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from finch_agent.adapters.models.events import dig
from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.adapters.models.makers import MAKERS, words
from finch_agent.durable.row import Charge, Tokens
from finch_agent.protocol.documents import Document

PLACES = words("usage")
# Each count's unit, the fields that add up to it, and the name that the first of those begins with.
SPELLINGS = [
    (unit, each.split("+"), re.split("[.+]", each)[0])
    for maker in MAKERS
    for unit, all in maker.counts.items()
    for each in all.split()
]
METRIC_HEADERS = {
    "inputTokenCount": "x-amzn-bedrock-input-token-count",
    "outputTokenCount": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokenCount": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokenCount": "x-amzn-bedrock-cache-write-input-token-count",
}
TIERS = ("service_tier", "response.service_tier", "interaction.service_tier", "serviceTier.type")
LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "parameters.max_tokens"),
    *("generationConfig.maxOutputTokens", "generation_config.max_output_tokens", "inferenceConfig.maxTokens"),
)
WRITING = {"content", "text", "delta", "arguments", "partial_json", "input", "thinking", "reasoning_content"}
# An English letter is a quarter of a token, and each further byte of UTF-8 adds this. So a Chinese character
# is 0.65 of one, where DeepSeek, Qwen and Kimi publish 0.5 to 0.67.
LETTER, FURTHER_BYTE = 0.25, 0.2
BLOB_TOKENS = 1000  # about what an image costs, however long its base64 is


def reported(request: Request, reply: Reply, events: list[Document]) -> list[Charge] | None:
    """One for each model that worked. Its tokens are None if we cannot read them. None if nothing is said."""
    ends = events[:3] + events[3:][-5:]
    usage = (usage_in(ends) or usage_in(events)) | {
        name: int(count)
        for name, header in METRIC_HEADERS.items()
        if (count := reply.headers.get(header, "")).isdecimal()
    }
    tokens, tier = _tokens(usage), _tier(request, ends, usage)
    if request.api.name == "images" and "output_tokens" in tokens:
        tokens.setdefault("output_image_tokens", tokens["output_tokens"])
    if any(request.body.get(f"{each}_annotation_format") for each in ("document", "bbox")):
        tokens["input_annotated_document_pages"] = tokens.get("input_document_pages", 0)
    if not tokens and request.api.name == "speech" and reply.body and not reply.lost:
        tokens = {"input_characters": len(str(request.body.get("input", "")))}
    charges = list(_rounds(request, usage, tier)) or [Charge(request.model, tier, tokens)] * bool(tokens)
    if not charges:
        return [Charge(request.model, tier, None)] if any(map(_number, usage.values())) else None
    tools, images = _hosted_tools(request, events)
    searches = {unit: count for unit, count in (tokens | tools).items() if unit.endswith("_searches")}
    return [charges[0]._replace(tokens=(charges[0].tokens or {}) | searches), *charges[1:], *images]


def usage_in(events: list[Document]) -> Document:
    """A stream's later counts replace its earlier ones."""
    usage: Document = {}
    for event in events:
        for found in (dig(event, place) for place in PLACES):
            if isinstance(found, Mapping):
                usage |= {name: count for name, count in found.items() if count or name not in usage}
        if models := dig(event, "bot_usage.model_usage"):
            usage["models"] = models
    return usage


def read(request: Request) -> int:
    """The tokens that can be seen in a request."""
    texts = _strings(request.body, None)
    return math.ceil(sum(BLOB_TOKENS if _is_blob(text) else _size(text) for text in texts))


def written(events: list[Document]) -> int:
    # Each of DashScope's events may repeat all the text so far, but it has a count of that too.
    counted = (dig(event, "usage.output_tokens") for event in events if isinstance(event.get("output"), dict))
    return math.ceil(max(map(_number, counted), default=0) or sum(map(_size, _strings(events, WRITING))))


def is_charged(event: Document) -> bool:
    return bool(_tokens(usage_in([event])))


def limit(request: Request) -> float:
    """The most tokens that the request lets a model write."""
    return next(filter(None, (_number(dig(request.body, name)) for name in LIMITS)), math.inf)


def _tokens(usage: Any) -> Tokens:
    """Some services give one count under two names, so the greatest is taken and not their sum."""
    tokens: Tokens = {}
    for unit, fields, top in SPELLINGS if isinstance(usage, dict) else ():
        is_given = top in usage and dig(usage, fields[0]) is not None
        if is_given and (count := sum(_number(dig(usage, each)) for each in fields)):
            tokens[unit] = max(tokens.get(unit, 0), count)
    # Embeddings may give only a total, and some services leave a model's thinking out of its output.
    if (rest := tokens.pop("total_tokens", 0) - tokens.get("input_tokens", 0)) > 0:
        unit = "output_tokens" if tokens.keys() & {"input_tokens", "output_tokens"} else "input_tokens"
        tokens[unit] = max(tokens.get(unit, 0), rest)
    return tokens


def _rounds(request: Request, usage: Document, tier: str | None) -> Iterator[Charge]:
    """Anthropic's totals leave out a compaction and an advisor. A hosted app lists each of its models."""
    rounds = usage.get("iterations") or usage.get("models")
    for each in rounds if isinstance(rounds, list) else ():
        if tokens := _tokens(each):
            model = each.get("model") or each.get("model_id") or each.get("name")
            is_other = model and each.get("type") != "message"
            yield Charge(str(model), None, tokens) if is_other else Charge(request.model, tier, tokens)


def _tier(request: Request, events: list[Document], usage: Document) -> str | None:
    """The reply's word comes first: an account has a default tier, and a busy one falls back to another."""
    if (usage["speed"] if "speed" in usage else request.body.get("speed")) == "fast":
        return "fast"
    named = [dig(event, place) for event in reversed(events) for place in TIERS]
    named += [usage.get(name) for name in ("service_tier", "serviceTier", "trafficType")]
    tier = next(filter(None, [*named, request.body.get("service_tier")]), None)
    return tier and str(tier).lower().removeprefix("on_demand_")


def _hosted_tools(request: Request, events: list[Document]) -> tuple[Tokens, list[Charge]]:
    """The searches and images that the maker's own tools made, which a reply's usage leaves out."""
    if request.api.name == "gemini":
        found = (dig(event, "candidates.0.groundingMetadata.webSearchQueries") for event in events)
        queries = len({str(query) for each in found if isinstance(each, list) for query in each if query})
        # Gemini 2 charges for a prompt that searched, and later models for each query.
        return {"web_searches": 1 if "gemini-2" in request.model else queries} if queries else {}, []
    last = (events[-1].get("response") or events[-1]) if events and request.api.name == "responses" else {}
    items = dig(last, "output") or [each.get("item") for each in events if last and _is_item(each)]
    items = items if isinstance(items, list) else []
    kinds = [(dig(item, "type"), dig(item, "action.type")) for item in items]
    billed = dig(last, "tool_usage.web_search.num_requests")
    seen = sum(kind == "web_search_call" and action in ("search", None) for kind, action in kinds)
    tools = {
        "web_searches": seen if billed is None else _number(billed),
        "storage_searches": sum(kind == "file_search_call" for kind, _ in kinds),
    }
    drawn = _tokens(dig(last, "tool_usage.image_gen"))
    drawn = drawn and {"output_image_tokens": drawn.get("output_tokens", 0)} | drawn
    model = str(dig(request.body, "tools.image_generation.model") or "gpt-image-1")
    has_image = drawn or ("image_generation_call", None) in kinds
    images = [Charge(model, None, drawn or None)] if has_image else []
    return {unit: count for unit, count in tools.items() if count}, images


def _is_item(event: Document) -> bool:
    return event.get("type") == "response.output_item.done"


def _number(value: Any) -> float:
    return value if type(value) in (int, float) and 0 < value < 1e15 else 0


def _size(text: str) -> float:
    further = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return len(text) * LETTER + further * FURTHER_BYTE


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
    return len(text) > 4 * BLOB_TOKENS and text.isascii() and " " not in text
