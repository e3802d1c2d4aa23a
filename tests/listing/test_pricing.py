"""Prices become one unit price, and whole units for each Offer."""

import re

import pytest

from finch_devkit.problem import Problem
from finch_devkit.project.listing import read_listing
from finch_devkit.project.listing.pricing import in_units, usdc


@pytest.fixture
def offers(tmp_path):
    """Each is a price, or a price and its units. They are named A, B and so on."""

    def read(*terms):
        text = ""
        for name, each in zip("ABC", terms, strict=False):
            price, _, units = each.partition(" in ")
            text += f'[[offer]]\nname = "{name}"\nmode = "task"\nprice = {price}\n'
            text += f"units = {units}\n" if units else ""
        (tmp_path / "listing.toml").write_text(text)
        return read_listing(tmp_path).offers

    return read


@pytest.mark.parametrize(
    ("terms", "unit", "units"),
    [
        (["0.05", "0.50", "0.10"], "0.05", [1, 10, 2]),
        (["0.20", "0.25", "0.50"], "0.05", [4, 5, 10]),
        (["10"], "10.00", [1]),
        (["0.29", "0.58", "4.35"], "0.29", [1, 2, 15]),  # none is exact as a float
        (["1.001", "2.002"], "1.001", [1, 2]),
        (["0.000001", "999999999.999999"], "0.000001", [1, 999_999_999_999_999]),
        (["0.05 in 1", "0.50 in 10"], "0.05", [1, 10]),
        (["0.50 in 1", "0.50 in 1"], "0.50", [1, 1]),
        (["0.05", "0.50 in 50", "0.10"], "0.01", [5, 50, 10]),
        (["1 in 8"], "0.125", [8]),
    ],
)
def test_each_price_is_exactly_its_units_times_the_unit_price(offers, terms, unit, units):
    millionths, found = in_units(offers(*terms))
    assert (usdc(millionths), found) == (unit, units)


@pytest.mark.parametrize(
    ("terms", "right", "unit"),
    [
        (["0.05 in 1", "0.50 in 1", "0.10 in 1"], [1, 10, 2], "0.05"),
        (["0.05", "0.50 in 1"], [1, 10], "0.05"),
        (["0.20 in 2", "0.25"], [4, 5], "0.05"),
        (["1 in 3"], [1], "1.00"),
        (["0.000001 in 2"], [1], "0.000001"),
        (["0.000001 in 1", "10 in 1"], [1, 10_000_000], "0.000001"),
    ],
)
def test_units_that_disagree_are_refused_with_what_to_write(offers, terms, right, unit):
    listed = offers(*terms)  # The file is still read, so tests, deploys and reports go on.
    with pytest.raises(Problem, match=re.escape(f"The unit price is then {unit}.")) as caught:
        in_units(listed)
    told = re.findall(r"units = (\d+) for '\w'", str(caught.value))
    mended = [f"{offer.price} in {units}" for offer, units in zip(listed, told, strict=True)]
    assert in_units(offers(*mended))[1] == right


@pytest.mark.parametrize("terms", [["0"], ["0.0", "0.50"], ["0 in 1"]])
def test_a_free_offer_is_read_but_cannot_be_entered(offers, terms):
    listed = offers(*terms)
    with pytest.raises(Problem, match=r"'A' has price = 0, .* price = 0\.01"):
        in_units(listed)
