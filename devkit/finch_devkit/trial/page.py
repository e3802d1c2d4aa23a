"""The trial as one HTML file, with no script and nothing to fetch."""

import base64
import mimetypes
import os
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from finch_agent.protocol.documents import MIB, Document
from finch_devkit.operate.orders.usage import dollars
from finch_devkit.operate.terminal import duration
from finch_devkit.problem import Problem
from finch_devkit.stack.display import harmless
from finch_devkit.trial.news import How

MAX_FILE_BYTES = 25 * MIB
PREVIEW_CHARACTERS = 20_000
# An SVG runs no script inside an <img>.
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")


def claim_page(path: Path) -> None:
    """Before anything is paid for. Only its owner can read it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        raise Problem(f"{path} is there already. Name a new file with --to, or delete that one.") from None
    except OSError as error:
        raise Problem(f"Could not write {path}: {error.strerror}.") from None


def write_page(path: Path, trial: Document) -> None:
    """Piece by piece, so that only one file is in memory at a time."""
    pages = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "cost": cost,
        "dollars": _dollars,
        "duration": _duration,
        "plain": plain,
        "embedded": _embedded,
    }
    pieces = pages.get_template("page.html").generate(trial, SAME=How.SAME)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as page:
        page.writelines(pieces)


def plain(text: str) -> str:
    """With what would reorder or hide its neighbours spelled out."""
    return harmless(text.replace("\r\n", "\n"))


def cost(side: Document) -> str:
    """Of one side of an order or an Offer."""
    usage = side["usage"]
    return ("at least " if usage["unpriced_calls"] else "about " * bool(usage["estimated_calls"])) + dollars(
        side["usd"]
    )


def signed(usd: float) -> str:
    return "+" * (usd > 0) + dollars(usd)


def _dollars(usd: float | None, with_sign: bool = False) -> str:
    return "-" if usd is None else signed(usd) if with_sign else dollars(usd)


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)


def _embedded(file: Document) -> dict[str, Any]:
    shown: dict[str, Any] = {"base64": None, "media_type": "", "text": "", "is_cut": False}
    if file["bytes"] is None or file["bytes"] > MAX_FILE_BYTES:
        return shown
    content, media_type = file["path"].read_bytes(), mimetypes.guess_type(file["name"])[0] or ""
    shown["base64"] = base64.b64encode(content).decode()
    if media_type in PICTURES or media_type.startswith(("audio/", "video/")):
        return shown | {"media_type": media_type}
    try:
        text = "" if b"\0" in content else content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = ""
    return shown | {"text": text[:PREVIEW_CHARACTERS], "is_cut": len(text) > PREVIEW_CHARACTERS}
