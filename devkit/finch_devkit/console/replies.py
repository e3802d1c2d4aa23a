"""What any of the console's pages is sent: its own files, and the feed."""

import json
from pathlib import Path

from finch_devkit.console.feed import Feed, Item
from finch_devkit.console.guard import Refusal
from finch_devkit.stack import Reply

STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
FEED_SECONDS = 25


def static(name: str) -> Reply:
    path = STATIC[name]
    return Reply(200, (("Content-Type", f"{TYPES[path.suffix]}; charset=utf-8"),), path.read_bytes())


def as_json(document: Item) -> Reply:
    return Reply(200, (("Content-Type", "application/json"),), json.dumps(document).encode())


def news(feed: Feed, query: dict[str, str]) -> Reply:
    try:
        version = int(query.get("version", 0))
    except ValueError:
        raise Refusal(400, "The version must be a whole number.") from None
    return as_json(feed.since(query.get("session", ""), version, 0 if "now" in query else FEED_SECONDS))
