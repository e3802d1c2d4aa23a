"""The report's figures: for each Offer, for each day, and in all."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from statistics import median

from finch_agent.clock import Clock
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import write_time
from finch_agent.redaction import redacted
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.orders.usage import UNPRICED, Usage, total
from finch_devkit.operate.profit.sales import Sale, logged_sales, stored_sales
from finch_devkit.operate.records import Records
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing

DAY = 86400
ENDINGS = ("completed", "failed", "canceled", "expired")
INCOME = (
    "Income and margin: today's price in listing.toml, times the quantity, for each completed order that was "
    "no contract test. Finch does not tell an agent what was paid, so its free calls count too."
)
COST = "Cost: tokens at list prices, plus what the agent counted with spend(). Your model's bill decides."
PRICE = (
    "Lowest price: what covers the cost of 95% of an Offer's orders, for a quantity of one, rounded up to a "
    "millionth of a USDC. It leaves nothing for unpaid orders, AWS, Finch or you. Open orders and contract "
    "tests do not count. With fewer than 20 orders, it is what covers the dearest."
)
LEFT_OUT = (
    "AWS's bill, and whatever Finch keeps.",
    "Model calls that were cut off by a cancel, a deadline or a crash, whose tokens nobody was told.",
)
UNMETERED = (
    "Model calls, unless the agent has budget=, prices=, or a task or generation without autosave=False. "
    "None was counted."
)


def read_report(stack: Deployment, clock: Clock, listing: Listing, since: float, until: float) -> Document:
    sales, left_out = stored_sales(Records(stack, clock), since, until), list(LEFT_OUT)
    try:
        logged, more = logged_sales(stack, since, until)
        sales += logged
        if more:
            left_out.append("Some turns and Direct API calls: the log is too long. Pass a shorter period.")
    except Problem as problem:
        left_out.append(f"Turns and Direct API calls, which are only in the log. {problem}")
    days = int(stack.parameters["RetentionDays"])
    if since < (kept := clock.now() - days * DAY):
        left_out.append(f"Orders from before {write_time(kept)[:10]}, since RetentionDays is {days}.")
    report = summarise(sales, listing, max(since, min([kept, *(sale.at for sale in sales)])), until)
    report["left_out"] += left_out
    return dict(
        redacted(
            {"format": 1, "since": write_time(since), "until": write_time(until), **report}, stack.redact
        )
    )


def unsearched(report: Document) -> list[str]:
    """The notes of an empty report that say where orders may still be."""
    return [note for note in report["left_out"] if note not in (*LEFT_OUT, UNMETERED)]


def summarise(sales: Sequence[Sale], listing: Listing, since: float, until: float) -> Document:
    by_offer, by_day = defaultdict[tuple[str, str, str], list[Sale]](list), defaultdict[int, list[Sale]](list)
    for sale in sales:
        by_offer[offer_of(sale, listing)].append(sale)
        by_day[int(sale.at // DAY)].append(sale)
    offers = [
        {
            "name": name,
            "mode": mode,
            "offer_id": offer_id or None,
            **figures(sold, listing),
            "pricing": _pricing(sold, listing),
        }
        for (name, mode, offer_id), sold in sorted(
            by_offer.items(), key=lambda each: (-len(each[1]), each[0])
        )
    ]
    days = [
        {"day": write_time(day * DAY)[:10], **figures(by_day[day], listing)}
        for day in range(int(since // DAY), int(until // DAY) + 1)
    ]
    usage = total(sale.usage for sale in sales)
    return {
        "total": figures(sales, listing),
        "offers": offers,
        "days": days,
        "estimates": [INCOME, COST, PRICE, *_guessed(usage)],
        "left_out": list(_missing(usage, [each["name"] for each in offers if each["income_usd"] is None])),
    }


def offer_of(sale: Sale, listing: Listing) -> tuple[str, str, str]:
    """The name, mode and ID that it is added up under."""
    if offer := listing.find(sale.mode, sale.offer_id):
        return offer.name, sale.mode, offer.id
    return sale.offer_id or ("Direct API" if sale.mode == "direct" else "unknown"), sale.mode, sale.offer_id


def figures(sales: Sequence[Sale], listing: Listing) -> Document:
    statuses, usage = Counter(sale.status for sale in sales), total(sale.usage for sale in sales)
    seconds = [sale.seconds for sale in sales if sale.status == "completed" and sale.seconds is not None]
    incomes = [each for sale in sales if (each := _income(sale, listing)) is not None]
    income = float(sum(incomes)) if incomes else None
    return {
        "orders": len(sales),
        **{status: statuses[status] for status in ENDINGS},
        "open": len(sales) - sum(statuses[status] for status in ENDINGS),
        "failures": dict(Counter(sale.cause for sale in sales if sale.cause).most_common()),
        "median_seconds": round(median(seconds), 3) if seconds else None,
        "p95_seconds": round(_p95(seconds), 3) if seconds else None,
        "usage": usage._asdict(),
        "income_usd": income,
        "margin_usd": None if income is None else round(income - usage.usd, 9),
    }


def _pricing(sales: Sequence[Sale], listing: Listing) -> Document | None:
    """Of one Offer. None until a buyer's order has ended."""
    ended = [sale for sale in sales if sale.status in ENDINGS and not sale.contract_test]
    if not ended:
        return None
    # An order that was refused or cut short cost little, and must not lower the price of those that were not.
    groups = [ended, [sale for sale in ended if sale.status == "completed"] or ended]
    cost = max(_p95([sale.usage.usd for sale in each]) for each in groups)
    price = max(_p95([_millionths_to_cover(sale) for sale in each]) for each in groups)
    listed = _price(ended[0], listing)
    return {
        "orders": len(ended),
        "p95_cost_usd": cost,
        "lowest_price_usdc": max(1, price) / 10**6,  # Finch takes no price of 0
        "listed_price_usdc": None if listed is None else float(listed),
        "is_lower_bound": any(sale.usage.unpriced_calls for sale in ended),
    }


def _millionths_to_cover(sale: Sale) -> int:
    """By its digits, since the float 0.1 is a little more than a tenth."""
    return math.ceil(Decimal(f"{sale.usage.usd:.9f}").scaleb(6) / sale.quantity)


def _p95(values: Sequence[float]) -> float:
    """The least of them that 95% are no more than."""
    return sorted(values)[math.ceil(95 * len(values) / 100) - 1]


def _price(sale: Sale, listing: Listing) -> Decimal | None:
    offer = listing.direct if sale.mode == "direct" else listing.find(sale.mode, sale.offer_id)
    return offer.price if offer else None


def _income(sale: Sale, listing: Listing) -> Decimal | None:
    """None if the listing has no price for it."""
    if (price := _price(sale, listing)) is None:
        return None
    return price * sale.quantity * (sale.status == "completed" and not sale.contract_test)


def _guessed(usage: Usage) -> Iterator[str]:
    if usage.estimated_calls:
        yield f"Tokens of {_calls(usage.estimated_calls)} whose reply gave no count: from the text's length."


def _missing(usage: Usage, unlisted: list[str]) -> Iterator[str]:
    if unlisted:
        yield f"The income of {', '.join(dict.fromkeys(unlisted))}: listing.toml has no price for that."
    if usage.unpriced_calls:
        calls = _calls(usage.unpriced_calls)
        yield f"The cost of {calls}, so the margin is too high and the lowest price too low. {UNPRICED}"
    if not usage.model_calls:
        yield UNMETERED


def _calls(count: int) -> str:
    return f"{count:,} model call{'s' * (count != 1)}"
