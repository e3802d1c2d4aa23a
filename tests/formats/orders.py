"""The orders that freeze_orders.py wrote down, and what a buyer and an operator see of one."""

import hashlib
import json
import sys
from contextlib import contextmanager
from pathlib import Path

from finch_devkit.testing.loading import imported
from tests.formats.account import read
from tests.formats.ending import see_through
from tests.formats.thaw import read_frozen

CODE = "code-7-12"  # the alias of the worker that ran them
ORDERS = {
    f"{path.parts[-3]}/{path.stem}": path for path in sorted(Path(__file__).parent.glob("*/orders/*.json"))
}
# `key` and `within` are names in storage, which a later release may choose anew.
UNSHOWN = ("key", "within", "log")


def folder_of(name):
    return ORDERS[name].parents[1]


def read_order(name):
    order = read_frozen(ORDERS[name])
    files = {key: folder_of(name) / "objects" / key for key in order["objects"]}
    return order | {"objects": {key: path.read_bytes().decode("latin-1") for key, path in files.items()}}


@contextmanager
def agent_of(folder):
    """The agent and its effects. It is imported as on Lambda, since a tool is known by its module."""
    with imported(folder / "agent" / "app.py") as app:
        yield app.agent, sys.modules["effects"]


def ending(world, effects, order):
    """A task's next poll, how the order ends, and what it does or pays for on the way."""
    polled = world.poll(order["task_id"]).json if order["task_id"] else None
    ended = see_through(world, effects, order)
    return {"polled": polled, "replies": ended["replies"], "work": sorted(ended["work"])}


def shown(order):
    """What `tasks show --json` prints."""
    return _brief(read("tasks", "show", order["task_id"] or order["requests"][0]["invocation_id"]))


def _brief(value):
    if isinstance(value, dict):
        return {name: _brief(each) for name, each in value.items() if name not in UNSHOWN}
    if isinstance(value, list):
        return list(map(_brief, value))
    if isinstance(value, str) and len(value) > 10_000:
        return f"sha256:{hashlib.sha256(value.encode()).hexdigest()}"
    return value


def known_part(now, then):
    """`now`, less the fields that a later release has added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: known_part(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def read_releases(folder):
    return json.loads((folder / "releases.json").read_text())
