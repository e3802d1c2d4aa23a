"""The modules that an order had to import, which the imported process then loads for all later orders.

Libraries import much of themselves on first use, and each fork would pay for that again.
"""

import os
import sys
from collections.abc import Sequence
from types import ModuleType

from finch_agent.layer import is_the_agents

KNOWN = sys.stdlib_module_names | {"finch_agent"}


class Lesson:
    """Make it before the order's work. It notes each name as its import begins, to keep their order."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._surroundings, self._undisturbed = _surroundings(), True
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        # A handler that sets a variable first may do so for a library that reads it as it is imported.
        self._undisturbed = self._undisturbed and _surroundings() == self._surroundings
        if self._undisturbed or name.partition(".")[0] in KNOWN:
            self._names.setdefault(name)

    def modules(self) -> list[str]:
        """Not the agent's own: one of those may do work as it is imported, and need the order for it."""
        specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in list(self._names)}
        return [name for name, spec in specs.items() if spec and not _is_own(spec)]


def _is_own(spec: object) -> bool:
    places = [getattr(spec, "origin", None), *(getattr(spec, "submodule_search_locations", None) or ())]
    return any(map(is_the_agents, places))


def _surroundings() -> tuple[object, ...]:
    return dict(os.environ._data), list(sys.path)  # type: ignore[attr-defined]
