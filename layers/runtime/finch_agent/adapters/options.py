"""What an agent says about its calls: the keywords of `Agent(...)`, `autosave=` and `budget=`."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from finch_agent.errors import Misuse

Prices = Mapping[str, tuple[float, float]]


class Address(NamedTuple):
    """A host, the start of a path, or both."""

    host: str
    port: int | None
    path: str

    def covers(self, host: str, port: int | None, path: str) -> bool:
        is_host = self.host in ("", host) or (self.host.startswith("*.") and host.endswith(self.host[1:]))
        return is_host and self.port in (None, port) and f"{path}/".startswith(f"{self.path}/")


class Options(NamedTuple):
    autosave: bool = False
    budget: float | None = None
    prices: Prices = MappingProxyType({})
    reads: tuple[Address, ...] = ()
    unsaved: tuple[Address, ...] = ()
    mcp_rebuild: Mapping[str, frozenset[str]] = MappingProxyType({})


def read_budget(budget: object) -> float | None:
    dollars = None if budget is None else read_dollars(budget, "budget")
    if dollars == 0:
        raise Misuse("A budget of 0 would refuse every model call. For no limit, leave budget= out.")
    return dollars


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


def read_addresses(addresses: object, what: str) -> tuple[Address, ...]:
    advice = f'Write {what}=["api.example.com", "example.com/search", "/search"]: hosts, paths or both.'
    found = []
    for text in _texts(addresses, advice):
        try:
            url = urlsplit(text if "://" in text or text.startswith("/") else f"//{text}")
            host, path = (url.hostname or "").encode("idna").decode(), unquote(url.path).rstrip("/")
            found.append(Address(host, url.port, path))
        except ValueError:
            raise Misuse(advice) from None
        if not (host or path) or url.query or " " in host or "*" in host.removeprefix("*.") + path:
            raise Misuse(f"{advice} Leave out any query. Only a host may have a `*`, as in *.example.com.")
    return tuple(found)


def read_rebuilds(servers: object) -> Mapping[str, frozenset[str]]:
    advice = 'Write mcp_rebuild={"basket": ["add"]}: a list of tools for the name of each MCP server.'
    if not isinstance(servers, Mapping):
        raise Misuse(advice)
    names = _texts(list(servers), advice)
    return {
        name: frozenset(_texts(tools, advice)) for name, tools in zip(names, servers.values(), strict=True)
    }


def _texts(values: object, advice: str) -> list[str]:
    if not isinstance(values, list | tuple | set | frozenset) or not all(
        isinstance(each, str) for each in values
    ):
        raise Misuse(advice)
    return [each.strip().strip("\ufeff\u200b") for each in values]
