"""What an agent says about its model calls: `autosave=`, `budget=` and `prices=`."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from finch_agent.errors import Misuse

Prices = Mapping[str, tuple[float, float]]


class Spending(NamedTuple):
    autosave: bool = False
    budget: float | None = None
    prices: Prices = MappingProxyType({})


def read_spending(autosave: object, budget: object) -> Spending:
    if not isinstance(autosave, bool):
        raise Misuse(f"autosave is True or False, not {autosave!r:.60}")
    dollars = None if budget is None else read_dollars(budget, "budget")
    if dollars == 0:
        raise Misuse("A budget of 0 would refuse every model call. For no limit, leave budget= out.")
    return Spending(autosave, dollars)


def read_prices(prices: object) -> Prices:
    if not isinstance(prices, Mapping) or not all(
        isinstance(model, str) and isinstance(pair, tuple | list) and len(pair) == 2
        for model, pair in prices.items()
    ):
        raise Misuse('Write prices={"model": (input, output)}, in US dollars for a million tokens.')
    return {
        model.strip(): (read_dollars(read, f"{model}'s price"), read_dollars(written, f"{model}'s price"))
        for model, (read, written) in prices.items()
    }


def read_dollars(value: object, what: str) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__") or not 0 <= float(value) < math.inf:
        raise Misuse(f"{what} must be a number of US dollars, such as 0.40, not {value!r:.60}")
    return float(value)
