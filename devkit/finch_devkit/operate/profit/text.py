"""The report, for a terminal."""

import textwrap

from finch_agent.protocol.documents import Document
from finch_devkit.operate.orders.usage import dollars
from finch_devkit.operate.terminal import columns, duration
from finch_devkit.project.listing.pricing import usdc
from finch_devkit.stack.display import harmless

BAR = 24
WIDTH = 110
COUNTS = ("orders", "completed", "failed", "canceled", "expired", "open")


def report_text(report: Document) -> str:
    offers = report["offers"]
    rows = [*offers, *([{**report["total"], "name": "All", "mode": ""}] if len(offers) > 1 else [])]
    failures = [(count, code, each["name"]) for each in offers for code, count in each["failures"].items()]
    sections = {
        "Orders": columns(
            [("OFFER", "MODE", *map(str.upper, COUNTS), "MEDIAN", "P95"), *map(_orders, rows)], "  "
        ),
        "Money (~ marks an estimate)": columns(
            [("OFFER", "CALLS", "TOKENS IN", "OUT", "COST", "EACH", "INCOME", "MARGIN"), *map(_money, rows)],
            "  ",
        ),
        "Price, in USDC for a quantity of one": _prices([each for each in offers if each["pricing"]]),
        "Failures by cause": columns(sorted(failures, key=lambda each: -each[0]), "  "),
        "By day, in UTC (█ completed, ░ other orders)": _chart(report["days"]),
        "Estimates": _list(report["estimates"]),
        "Left out": _list(report["left_out"]),
    }
    return "\n\n".join(f"{title}\n{body}" for title, body in sections.items() if body)


def _orders(row: Document) -> list[str]:
    times = ["-" if row[name] is None else duration(row[name]) for name in ("median_seconds", "p95_seconds")]
    return [row["name"], row["mode"], *(f"{row[name]:,}" for name in COUNTS), *times]


def _money(row: Document) -> list[str]:
    usage, income, margin = row["usage"], row["income_usd"], row["margin_usd"]
    about = "~" if usage["estimated_calls"] else ""
    tokens = [f"{about}{usage[name]:,}" for name in ("input_tokens", "output_tokens")]
    unknown = usage["unpriced_calls"] and not usage["usd"]
    costs = (
        ["no price", "-"]
        if unknown
        else [f"~{dollars(usage['usd'] / count)}" for count in (1, row["orders"])]
    )
    share = f" ({margin / income:.0%})" if income else ""
    earned = ["-", "-"] if income is None else [f"~{dollars(income)}", f"~{dollars(margin)}{share}"]
    return [row["name"], f"{usage['model_calls']:,}", *tokens, *costs, *earned]


def _prices(offers: list[Document]) -> str:
    def cells(name: str, pricing: Document) -> list[str]:
        cost, lowest, listed = (
            pricing[each] for each in ("p95_cost_usd", "lowest_price_usdc", "listed_price_usdc")
        )
        about = "at least " if pricing["is_lower_bound"] else "~"
        # With no cost, any price would seem to do. Most likely the cost was not counted.
        needed = (
            [about + dollars(cost), about + usdc(round(lowest * 10**6))] if cost else ["none counted", "-"]
        )
        verdict = "too low" if cost and listed is not None and listed < lowest else ""
        return [
            name,
            f"{pricing['orders']:,}",
            *needed,
            "-" if listed is None else usdc(round(listed * 10**6)),
            verdict,
        ]

    head = "OFFER", "ENDED", "P95 COST OF AN ORDER", "LOWEST PRICE", "LISTED", ""
    return columns([head, *(cells(each["name"], each["pricing"]) for each in offers)], "  ") if offers else ""


def _chart(days: list[Document]) -> str:
    most, dearest = max(day["orders"] for day in days), max(day["usage"]["usd"] for day in days)

    def line(day: Document) -> str:
        usd, others = day["usage"]["usd"], day["orders"] - day["completed"]
        orders = _bar("█", day["completed"], most) + _bar("░", others, most)
        count = f"{day['orders']:>{len(f'{most:,}')},}"
        cost = f"{dollars(usd):>9} {_bar('▒', usd, dearest)}"
        return f"  {day['day']}  {count} {orders:<{BAR + 2}} {cost}".rstrip()

    return "\n".join(map(line, days))


def _bar(character: str, value: float, largest: float) -> str:
    """Anything more than nothing shows."""
    return character * max(1, round(BAR * value / largest)) if value else ""


def _list(notes: list[str]) -> str:
    return "\n".join(
        textwrap.fill(harmless(note), WIDTH, initial_indent="  - ", subsequent_indent="    ")
        for note in notes
    )
