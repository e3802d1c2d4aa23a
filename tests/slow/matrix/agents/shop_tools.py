"""Plain functions that call the shop, each through another client."""

import json
import os
from urllib.request import urlopen

import httpx
import requests

SHOP = os.environ["SHOP_URL"]


def quote(item: str) -> str:
    """Look up a price.

    Args:
        item: What to buy.
    """
    with urlopen(f"{SHOP}/quote?item={item}") as reply:
        return json.dumps(json.load(reply))


def reserve(item: str) -> str:
    """Reserve an item.

    Args:
        item: What to buy.
    """
    return httpx.post(f"{SHOP}/reservation", json={"item": item}, timeout=120).text


def pay(reservation: str) -> str:
    """Pay for a reservation.

    Args:
        reservation: Its number.
    """
    return requests.post(f"{SHOP}/receipt", json={"reservation": reservation}, timeout=120).text
