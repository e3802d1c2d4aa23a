import json
import re
from decimal import Decimal

import pytest

from finch_devkit.operate.orders.usage import Usage, logged_usage
from finch_devkit.operate.profit import sales
from finch_devkit.operate.profit.report import DAY, summarise
from finch_devkit.operate.profit.sales import Sale
from finch_devkit.operate.profit.text import report_text
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing, Offer

LISTING = Listing((Offer(name="Essay", mode="task", id="a", price=Decimal("2")),))


@pytest.fixture(scope="module")
def report(shop):
    return json.loads(shop.run("report", "--json").stdout)


def test_the_report_agrees_with_the_models_own_count(shop, report):
    read, written = map(sum, zip(*shop.counted, strict=True))
    usage = report["total"]["usage"]
    assert (usage["model_calls"], usage["input_tokens"], usage["output_tokens"]) == (
        len(shop.counted),
        read,
        written,
    )
    assert usage["usd"] == pytest.approx(read / 1000 + written / 200 + 0.05)
    assert sum(day["usage"]["input_tokens"] for day in report["days"]) == read


def test_each_offer_has_its_orders_failures_and_income(report):
    names = ("name", "orders", "completed", "canceled", "failures", "income_usd")
    assert [tuple(offer[name] for name in names) for offer in report["offers"]] == [
        (
            "Count",
            9,
            3,
            1,
            {"agent_error": 4, "off_topic": 1},
            4.5,
        ),  # a quantity of 2, a 1, and a contract test
        ("Chat", 2, 1, 0, {"off_topic": 1}, 0.5),
        ("Direct API", 2, 1, 0, {"agent_error": 1}, 0.25),
    ]
    for offer in report["offers"]:
        assert offer["margin_usd"] == pytest.approx(offer["income_usd"] - offer["usage"]["usd"])
        assert 0 < offer["median_seconds"] <= offer["p95_seconds"]


def test_the_text_says_what_is_estimated_and_left_out(shop):
    text = shop.run("report", "--since", "60d").stdout
    assert "~$4.50" in text and "Income and margin:" in text and "AWS's bill" in text
    assert "RetentionDays is 30" in text
    assert "Direct API  " in shop.run("report", "--since", "1900-01-01").stdout
    assert "later than" in shop.run("report", "--since", "2999-01-01").stderr


def cut_short(*_):
    return [], True


def refused(*_):
    raise Problem("No right to read the log.")


@pytest.mark.parametrize(
    ("search", "since", "notes"),
    [
        (sales.search, "2d", []),
        (sales.search, "60d", ["RetentionDays is 30"]),
        (cut_short, "2d", ["the log is too long"]),
        (refused, "2d", ["No right to read the log"]),
    ],
)
def test_an_empty_report_says_where_it_could_not_look(shop, monkeypatch, search, since, notes):
    monkeypatch.setattr(sales, "search", search)
    first, *rest = shop.run("report", "--since", since, "--until", "1d").stdout.splitlines()
    assert "No order was found" in first
    assert len(rest) == len(notes) and all(map(str.__contains__, rest, notes))


def test_the_chart_has_each_day_and_the_notes_name_what_is_unknown():
    sold = [
        *[Sale("task", "a", "completed", None, 10, 4, Usage(10, 5, 0.5, 1))] * 3,
        Sale("task", "a", "failed", "\x1b[2Jodd", 20, 1, Usage(10, 5, 0.5, 1, estimated_calls=1)),
        Sale("generation", "b", "completed", None, 2 * DAY, 9, Usage(10, 5, 0, 1, unpriced_calls=1)),
    ]
    report = summarise(sold, LISTING, 0, 2 * DAY)
    text = report_text(report)
    days = [line for line in text.splitlines() if line.startswith("  1970")]
    assert [tuple(map(line.count, "█░▒")) for line in days] == [(18, 6, 24), (0, 0, 0), (6, 0, 0)]
    assert "~$4.00 (67%)" in text and "no price" in text and "\x1b" not in text
    assert [note.split(",")[0].split(":")[0] for note in report["left_out"]] == [
        "The income of b",
        "The cost of 1 model call",
    ]
    assert "1 model call whose reply gave no count" in report["estimates"][-1]


def test_a_call_that_nobody_has_a_price_for_is_counted_as_such():
    line = {
        "model": "no-such-model",
        "api": "chat",
        "estimated": False,
        "input_tokens": 9,
        "output_tokens": 2,
    }
    assert logged_usage(line) == Usage(9, 2, 0, 1, unpriced_calls=1)
    assert logged_usage(line | {"input_tokens": 0, "output_tokens": 0, "error": "HTTP 500"}) == Usage(
        model_calls=1
    )


def sale(usd, status="completed", unpriced=0, **terms):
    return Sale("task", "a", status, None, 10, 4, Usage(10, 5, usd, 1, unpriced_calls=unpriced), **terms)


def priced(sold):
    """The Offer's figures, and the cells of its line under Price."""
    report = json.loads(json.dumps(summarise(sold, LISTING, 0, DAY)))
    lines = report_text(report).partition("\nPrice, in USDC")[2].splitlines()
    return report["offers"][0]["pricing"], lines and re.split(r"  +", lines[2].strip())[1:]


@pytest.mark.parametrize(
    ("sold", "cost", "price"),
    [
        ([sale(n / 100) for n in range(100, 0, -1)], 0.95, 0.95),
        ([sale(1)] * 19 + [sale(9)], 1, 1),
        ([sale(1)] * 18 + [sale(9)], 9, 9),
        ([sale(3, quantity=10), sale(0.5)], 3, 0.5),
        ([sale(1, quantity=3)], 1, 0.333334),
        ([sale(0.000000001)], 0.000000001, 0.000001),
        ([sale(0.07), sale(2.007)], 2.007, 2.007),
        ([sale(1), sale(9, "running"), sale(9, "input_required"), sale(9, contract_test=True)], 1, 1),
        ([sale(1)] + [sale(0.01, "failed")] * 99, 1, 1),
        ([sale(1), sale(5, "expired")], 5, 5),
        ([sale(1, "canceled")], 1, 1),
    ],
    ids=[
        *(
            "a hundred",
            "one in twenty",
            "under twenty",
            "per unit",
            "rounded up",
            "tiny",
            "not past its digits",
        ),
        *("open and tests", "cheap refusals", "a dear failure", "none completed"),
    ],
)
def test_the_lowest_price_covers_the_95th_percentile_of_cost(sold, cost, price):
    pricing, cells = priced(sold)
    assert (pricing["p95_cost_usd"], pricing["lowest_price_usdc"]) == (cost, price)
    assert (float(cells[2].removeprefix("~")), "too low" in cells) == (price, price > 2)


def test_a_price_that_rests_on_a_missing_cost_says_so():
    pricing, cells = priced([sale(0.5), sale(0.25, unpriced=1)])
    assert (pricing["is_lower_bound"], cells) == (True, ["2", "at least $0.50", "at least 0.50", "2.00"])
    assert priced([sale(0, unpriced=1)])[1] == ["1", "none counted", "-", "2.00"]
    assert not priced([sale(0.5), sale(0, "running", unpriced=1)])[0]["is_lower_bound"]
    assert priced([sale(1, "running"), sale(1, contract_test=True)]) == (None, [])


def test_each_offer_of_a_stack_has_its_lowest_price(shop, report):
    count, chat, direct = (offer["pricing"] for offer in report["offers"])
    assert [(each["orders"], each["listed_price_usdc"]) for each in (count, chat, direct)] == [
        (8, 1.5),
        (2, 0.5),
        (2, 0.25),
    ]
    assert count["p95_cost_usd"] == shop.show(shop.ids["loop"])["usage"]["usd"]  # the dearest, of three units
    assert count["p95_cost_usd"] / 3 <= count["lowest_price_usdc"] < count["p95_cost_usd"]
