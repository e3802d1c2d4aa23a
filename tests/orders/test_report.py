import json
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
