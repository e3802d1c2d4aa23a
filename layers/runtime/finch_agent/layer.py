"""The agent's layer, as the build describes it."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

MANIFEST = "finch_agent_layer.json"  # the build writes it, so there is none under `dev`


def find_layer() -> str | None:
    return next((folder for folder in sys.path if Path(folder, MANIFEST).is_file()), None)


def read_manifest(layer: str) -> dict[str, Any]:
    return dict(json.loads(Path(layer, MANIFEST).read_bytes()))


def is_the_agents(file: str | None) -> bool:
    """Whether a module's file is the agent's own, and not a package's. On Lambda they share a folder."""
    app = getattr(sys.modules.get("app"), "__file__", None)
    if not (file and app and Path(file).is_relative_to(folder := Path(app).parent)):
        return False
    parts, own = Path(file).relative_to(folder).parts, _own_entries()
    return "site-packages" not in parts if own is None else parts[0] in own


@cache
def _own_entries() -> list[str] | None:
    return read_manifest(layer)["own"] if (layer := find_layer()) else None
