"""What a model's tokens cost: from `Agent(prices=)`, or else from genai-prices."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from finch_agent.durable.row import Tokens, Usage
from finch_agent.errors import Misuse

TOTALS = ("input_tokens", "output_tokens")
SEARCH_USD = 0.01  # for a hosted web search that has no price of its own. OpenAI and Anthropic charge this
# A reply that names none of these has none. genai-prices will not assume so.
OVERLAPS = {"cache_audio_read_tokens": 0, "cache_image_read_tokens": 0}


class Seller(NamedTuple):
    """Who was asked for what. One model has different prices at different providers."""

    model: str
    url: str
    provider: str  # whose API the URL copies
    tier: str | None = None


class Unpriced(Misuse):
    """Says how to give the price."""


class Uncountable(Unpriced):
    """No price would help, so it says how to count by hand."""


def listed(price: tuple[float, float], tokens: Tokens | None) -> float | None:
    """None if the reply does not say what it used, or says it in seconds or characters."""
    if tokens is None or (tokens and not tokens.keys() & TOTALS):
        return None if any(price) else 0.0
    usd = sum(tokens.get(unit, 0) * each for unit, each in zip(TOTALS, price, strict=True)) / 1e6
    return usd + SEARCH_USD * tokens.get("web_searches", 0) * any(price)


def sellers(usage: Usage) -> list[tuple[Seller, Tokens | None]]:
    """Of a stored call, with what each is owed for."""
    charges = (each for each in usage.charged() if each.tokens != {})
    return [(Seller(model, usage.origin + "/", usage.provider, tier), used) for model, tier, used in charges]


def published(seller: Seller, tokens: Tokens | None, at: float | None = None) -> float:
    """Raises Unpriced, even for no tokens, so it can tell before a call whether that could be priced.

    `at` is the time of the call. DeepSeek's prices change with the hour.
    """
    library, (provider, name) = _library(seller.model), _listing(seller)
    if tokens is None:
        raise by_hand(seller.model, "its replies do not say what they used")
    terms: dict[str, Any] = {"genai_request_timestamp": at and datetime.fromtimestamp(at, UTC)}
    if seller.tier:
        terms["price_context"] = {"service_tier": seller.tier, "speed": seller.tier}

    def calculate(units: Tokens) -> Any:
        return library.calc_price(library.Usage(**units), name, provider_id=provider, **terms)

    try:
        result = calculate(OVERLAPS | tokens)
    except ValueError:  # parts that exceed their total
        whole = {unit: count for unit, count in tokens.items() if not unit.endswith("_tokens")}
        result = calculate(whole | {unit: tokens.get(unit, 0) for unit in TOTALS})
    if any(tokens.values()) and not result.total_price and any(vars(result.model_price).values()):
        raise by_hand(seller.model, "its replies do not report the units that it is priced in")
    searches = 0 if vars(result.model_price).get("web_searches_kcount") else tokens.get("web_searches", 0)
    return float(result.total_price) + SEARCH_USD * searches


def by_hand(model: str, why: str) -> Unpriced:
    return Uncountable(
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
def _listing(seller: Seller) -> tuple[str, str]:
    """Its provider in genai-prices, and its name there.

    By its host if that is known. A gateway's is not, and it may offer any model through any API.
    """
    library, short = _library(seller.model), seller.model.rpartition("/")[2]
    host, own, by_name = {"provider_api_url": seller.url}, {"provider_id": seller.provider}, dict[str, str]()
    # OpenAI's decisions have prices of their own, and its other APIs say nothing of whose model it is.
    orders = {"openai-decisions": [own, host, by_name], "openai": [host, by_name, own]}
    # By its name, a GLM model is looked for only at Zhipu, whose list lacks some of Z.ai's.
    hints = [*orders.get(seller.provider, [host, own, by_name]), {"provider_id": "zai"}]
    tries = [(short, hint) for hint in hints]
    if short != seller.model and not seller.model.startswith(("arn:", "models/")):  # it is "vendor/model"
        tries[:0] = [(seller.model, hint) for hint in (*hints, {"provider_id": "openrouter"})]
    for name, hint in tries:
        with suppress(LookupError):
            return str(library.calc_price(library.Usage(), name, **hint).provider.id), name
    raise Unpriced(f"genai-prices has no price for {seller.model!r}. Upgrade it, or {_give(seller.model)}")


def _give(model: str) -> str:
    return f"write Agent(prices={{{model!r}: (input, output)}}), in dollars for a million tokens."
