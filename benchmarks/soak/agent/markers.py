"""Leaves an order's marker wherever a careless agent keeps things, and looks there for earlier orders'."""

import os
import re
import tempfile
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import httpx

memory: list[str] = []  # the agent quotes this in its prompts, its MCP calls, its files and its ending
_buyer = ContextVar("buyer", default="")


class _Notebook:
    pages: ClassVar[list[str]] = []


def find(text: str | bytes) -> list[str]:
    return sorted(set(re.findall(r"marker-\d{4}", text if isinstance(text, str) else text.decode("latin-1"))))


def plant(marker: str, client: httpx.Client) -> None:
    """It writes over no other, so that one which has leaked also goes out with this order's requests."""
    for kept in _lists().values():
        kept.append(marker)
    os.environ[marker] = client.headers[marker] = client.cookies[marker] = "1"
    _buyer.set(f"{_buyer.get()} {marker}")
    for path in _files().values():
        with path.open("a") as notes:
            notes.write(f"{marker}\n")
    assert all(marker in found for found in look(client).values()), "a look would miss it"


def look(client: httpx.Client) -> dict[str, list[str]]:
    """The markers in each place."""
    places = {
        **_lists(),
        "os.environ": list(os.environ),
        "context-variable": _buyer.get(),
        "headers": client.headers,
        "cookies": client.cookies,
        **{place: path.exists() and path.read_text() for place, path in _files().items()},
    }
    return {place: find(str(kept)) for place, kept in places.items()}


def _lists(default: list[str] = []) -> dict[str, list[str]]:  # noqa: B006
    return {"global": memory, "class": _Notebook.pages, "default-argument": default, "lru_cache": _cached()}


@lru_cache
def _cached() -> list[str]:
    return []


def _files() -> dict[str, Path]:
    folders = {"working-folder": Path.cwd(), "HOME": Path.home(), "temp-folder": Path(tempfile.gettempdir())}
    return {place: folder / "notes.txt" for place, folder in folders.items()}
