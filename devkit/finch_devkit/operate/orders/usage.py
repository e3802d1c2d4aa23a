"""Tokens and dollars, from what the runtime stores or logs for a model call."""

from collections.abc import Iterable
from typing import NamedTuple

from finch_agent.adapters.models import prices
from finch_agent.adapters.models.apis import APIS
from finch_agent.durable import row
from finch_agent.protocol.documents import Document

UNPRICED = "Give the model's price with Agent(prices=), or add genai-prices to agent/requirements.in."


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    model_calls: int = 0
    estimated_calls: int = 0  # their replies gave no count, so the tokens come from the length of the text
    unpriced_calls: int = 0  # `usd` leaves them out


def total(usages: Iterable[Usage]) -> Usage:
    usage = Usage._make(map(sum, zip(Usage(), *usages, strict=True)))
    return usage._replace(usd=round(usage.usd, 9))


def usage_of(used: row.Usage, at: float | None) -> Usage:
    """Of a model call or a `spend` that was made at that time."""
    if not used.api:
        return Usage(usd=used.usd or 0.0)
    read, written = (round((used.tokens or {}).get(unit, 0)) for unit in prices.TOTALS)
    usd = _published(used, at) if used.usd is None else used.usd
    return Usage(read, written, usd or 0.0, 1, int(used.estimated), int(usd is None))


def logged_usage(line: Document) -> Usage:
    fields = {name: line[name] for name in ("usd", "model", "api", "estimated") if name in line}
    tokens = {unit: line.get(unit, 0) for unit in prices.TOTALS}
    is_free = line.get("error") and not any(tokens.values())
    return usage_of(row.Usage(tokens={} if is_free else tokens, **fields), line.get("started_at"))


def dollars(usd: float) -> str:
    """With enough places to show a cheap call."""
    places = 2 if abs(usd) >= 1 or round(usd, 2) == round(usd, 4) else 4
    return "<$0.0001" if 0 < usd < 0.00005 else f"{'-' if usd < 0 else ''}${abs(usd):,.{places}f}"


def usage_text(usage: Usage) -> str:
    if not usage.model_calls:
        return dollars(usage.usd)
    about, cost = "about " if usage.estimated_calls else "", dollars(usage.usd)
    if usage.unpriced_calls:
        cost = f"at least {cost}" if usage.usd else "no price"
    return f"{about}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, {cost}"


def _published(used: row.Usage, at: float | None) -> float | None:
    """The runtime prices a call only when it has a budget to keep, or was given the price."""
    provider = used.provider or next((api.provider for api in APIS if api.name == used.api), "")
    try:
        return sum(prices.published(*each, at) for each in prices.sellers(used._replace(provider=provider)))
    except prices.Unpriced:
        return None
