"""Prices as Finch takes them: one unit price for a Version, and a whole number of units for each Offer.

Only Finch's forms need this. So a listing that cannot be entered stops `listing`, and no test or deploy.
"""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from math import gcd

from finch_devkit.problem import Problem
from finch_devkit.project.listing.offers import Offer


def millionths(price: Decimal, what: str) -> int:
    if not price:
        raise Problem(
            f"In listing.toml, {what} has price = 0, but Finch takes only a price above 0. "
            "Write one such as price = 0.01. Finch itself gives buyers some free calls."
        )
    return int(price.scaleb(6))


def in_units(offers: Sequence[Offer]) -> tuple[int, list[int]]:
    """The unit price in millionths, and each Offer's units. Unless `units` fix it, it is the largest."""
    prices = [millionths(offer.price, repr(offer.name)) for offer in offers]
    largest = gcd(*prices)
    fixed = {Fraction(price, offer.units) for offer, price in zip(offers, prices, strict=True) if offer.units}
    unit = min(fixed, default=Fraction(largest))
    if len(fixed) > 1 or unit.denominator > 1 or largest % unit:
        right = ", ".join(
            f"units = {price // largest} for {offer.name!r}"
            for offer, price in zip(offers, prices, strict=True)
        )
        raise Problem(
            "In listing.toml, the units disagree with the prices. On Finch, each price is the Offer's units "
            "times one unit price, which all Offers share and which has at most six decimals. "
            f"Remove every units line, or write {right}. The unit price is then {usdc(largest)}."
        )
    return int(unit), [price // int(unit) for price in prices]


def usdc(amount: int) -> str:
    """An amount in millionths, with two decimals, or more where it has them."""
    whole, part = divmod(amount, 10**6)
    return f"{whole}.{f'{part:06}'.rstrip('0'):0<2}"
