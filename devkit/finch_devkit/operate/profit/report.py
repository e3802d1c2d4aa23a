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
        offer = listing.find(sale.mode, sale.offer_id)
        name = (
            offer.name if offer else sale.offer_id or ("Direct API" if sale.mode == "direct" else "unknown")
        )
        by_offer[name, sale.mode, offer.id if offer else sale.offer_id].append(sale)
        by_day[int(sale.at // DAY)].append(sale)
    offers = [
        {"name": name, "mode": mode, "offer_id": offer_id or None, **_figures(sold, listing)}
        for (name, mode, offer_id), sold in sorted(
            by_offer.items(), key=lambda each: (-len(each[1]), each[0])
        )
    ]
    days = [
        {"day": write_time(day * DAY)[:10], **_figures(by_day[day], listing)}
        for day in range(int(since // DAY), int(until // DAY) + 1)
    ]
    usage = total(sale.usage for sale in sales)
    return {
        "total": _figures(sales, listing),
        "offers": offers,
        "days": days,
        "estimates": [INCOME, COST, *_guessed(usage)],
        "left_out": list(_missing(usage, [each["name"] for each in offers if each["income_usd"] is None])),
    }


def _figures(sales: Sequence[Sale], listing: Listing) -> Document:
    statuses, usage = Counter(sale.status for sale in sales), total(sale.usage for sale in sales)
    seconds = sorted(
        sale.seconds for sale in sales if sale.status == "completed" and sale.seconds is not None
    )
    incomes = [each for sale in sales if (each := _income(sale, listing)) is not None]
    income = float(sum(incomes)) if incomes else None
    return {
        "orders": len(sales),
        **{status: statuses[status] for status in ENDINGS},
        "open": len(sales) - sum(statuses[status] for status in ENDINGS),
        "failures": dict(Counter(sale.cause for sale in sales if sale.cause).most_common()),
        "median_seconds": round(median(seconds), 3) if seconds else None,
        "p95_seconds": round(seconds[math.ceil(0.95 * len(seconds)) - 1], 3) if seconds else None,
        "usage": usage._asdict(),
        "income_usd": income,
        "margin_usd": None if income is None else round(income - usage.usd, 9),
    }


def _income(sale: Sale, listing: Listing) -> Decimal | None:
    """None if the listing has no price for it."""
    offer = listing.direct if sale.mode == "direct" else listing.find(sale.mode, sale.offer_id)
    if offer is None:
        return None
    return offer.price * sale.quantity * (sale.status == "completed" and not sale.contract_test)


def _guessed(usage: Usage) -> Iterator[str]:
    if usage.estimated_calls:
        yield f"Tokens of {_calls(usage.estimated_calls)} whose reply gave no count: from the text's length."


def _missing(usage: Usage, unlisted: list[str]) -> Iterator[str]:
    if unlisted:
        yield f"The income of {', '.join(dict.fromkeys(unlisted))}: listing.toml has no price for that."
    if usage.unpriced_calls:
        yield f"The cost of {_calls(usage.unpriced_calls)}, so the margin is too high. {UNPRICED}"
    if not usage.model_calls:
        yield UNMETERED


def _calls(count: int) -> str:
    return f"{count:,} model call{'s' * (count != 1)}"
