"""What the change does to each Offer, over the orders that can be compared."""

from collections import defaultdict
from statistics import mean

from finch_agent.protocol.documents import Document
from finch_devkit.operate.orders.usage import Usage
from finch_devkit.operate.profit.report import figures, offer_of
from finch_devkit.operate.profit.sales import Sale
from finch_devkit.project.listing import Listing

SIDES = ("before", "after")
# A cancel was the buyer's doing, and a stopped order has only part of its cost.
COMPARABLE = ("completed", "failed", "expired")


def by_offer(orders: list[Document], listing: Listing) -> list[Document]:
    grouped = defaultdict[tuple[str, str, str], list[Document]](list)
    for order in orders:
        grouped[offer_of(_sale(order, "before"), listing)].append(order)
    return [
        {"name": name, "mode": mode, "offer_id": offer_id or None, **_change(tried, listing)}
        for (name, mode, offer_id), tried in sorted(grouped.items())
    ]


def _change(tried: list[Document], listing: Listing) -> Document:
    orders = [order for order in tried if all(order[side]["status"] in COMPARABLE for side in SIDES)]
    scored = [order for order in orders if all(order[side]["score"] is not None for side in SIDES)]
    sides = {}
    for side in SIDES:
        found = figures([_sale(order, side) for order in orders], listing)
        sides[side] = {
            **{name: found[name] for name in ("completed", "median_seconds", "income_usd", "margin_usd")},
            "usd": found["usage"]["usd"],
            "usage": found["usage"],
            "score": mean(order[side]["score"] for order in scored) if scored else None,
        }
    before, after = (sides[side]["margin_usd"] for side in SIDES)
    is_known = before is not None and not any(sides[side]["usage"]["unpriced_calls"] for side in SIDES)
    change = round(after - before, 9) if is_known else None
    return {"orders": len(tried), "compared": len(orders), **sides, "margin_change_usd": change}


def _sale(order: Document, side: str) -> Sale:
    result = order[side]
    head = order["mode"], order["offer_id"], result["status"], None, 0, result["seconds"]
    return Sale(*head, Usage(**result["usage"]), order["quantity"], order["contract_test"])
