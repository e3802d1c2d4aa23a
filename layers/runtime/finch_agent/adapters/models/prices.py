"""What a model's tokens cost: from `Agent(prices=)`, or else from genai-prices."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from finch_agent.adapters.models.verdicts import Tokens
from finch_agent.errors import Misuse

TOTALS = ("input_tokens", "output_tokens")


class Seller(NamedTuple):
    """Who was asked for what. One model has different prices at different providers."""

    model: str
    url: str
    provider: str  # whose API the URL copies
    tier: str | None = None


class Unpriced(Misuse):
    """Says how to give the price."""


def listed(price: tuple[float, float], tokens: Tokens | None) -> float | None:
    """None if the reply does not say what it used, or says it in seconds or characters."""
    if tokens is None or (tokens and not tokens.keys() & TOTALS):
        return None if any(price) else 0.0
    return sum(tokens.get(unit, 0) * each for unit, each in zip(TOTALS, price, strict=True)) / 1e6


def published(seller: Seller, tokens: Tokens | None) -> float:
    """Raises Unpriced, even for no tokens, so it can tell before a call whether that could be priced."""
    library, provider = _library(seller.model), _provider(seller)
    if tokens is None:
        raise by_hand(seller.model, "its replies do not say what they used")
    tier = {"price_context": {"service_tier": seller.tier}} if seller.tier else {}

    def calculate(units: Tokens) -> Any:
        return library.calc_price(library.Usage(**units), _name(seller), provider_id=provider, **tier)

    try:
        result = calculate(tokens)
    except ValueError:  # parts that overlap, such as cached audio, or that exceed their total
        result = calculate({unit: tokens.get(unit, 0) for unit in TOTALS})
    if any(tokens.values()) and not result.total_price and any(vars(result.model_price).values()):
        raise by_hand(seller.model, "its replies do not report the units that it is priced in")
    return float(result.total_price)


def by_hand(model: str, why: str) -> Unpriced:
    return Unpriced(
        f"The cost of {model!r} cannot be counted, because {why}. Write Agent(prices={{{model!r}: (0, 0)}}), "
        "and count each call yourself with spend(usd, label)."
    )


def _library(model: str) -> Any:
    try:
        return import_module("genai_prices")
    except ImportError:
        raise Unpriced(
            f"The price of {model!r} is not known. Add genai-prices to agent/requirements.in and run "
            f"`make lock-agent`, or {_give(model)}"
        ) from None


@cache
def _provider(seller: Seller) -> str:
    library = _library(seller.model)
    for hint in ({"provider_api_url": seller.url}, {}, {"provider_id": seller.provider}):
        if hint or seller.provider == "openai":  # a gateway offers every maker's models through this API
            with suppress(LookupError):
                return str(library.calc_price(library.Usage(), _name(seller), **hint).provider.id)
    raise Unpriced(f"genai-prices has no price for {seller.model!r}. Upgrade it, or {_give(seller.model)}")


def _name(seller: Seller) -> str:
    is_path = seller.model.startswith(("arn:", "models/"))
    return seller.model.rpartition("/")[2] if is_path else seller.model


def _give(model: str) -> str:
    return f"write Agent(prices={{{model!r}: (input, output)}}), in dollars for a million tokens."
