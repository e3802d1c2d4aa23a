"""Whether the functions' processes grow as they serve one task after another."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from finch_agent.durable.folder import PREFIX

Sizes = dict[str, float]

MOST_GROWTH_MB = 5
FEWEST_TASKS = 200  # with fewer, a process may still be loading things for their first use


def largest(stack_folder: Path) -> Sizes:
    """The MB of the largest process of each kind, which is its busiest. Empty where there is no /proc."""
    sizes: Sizes = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # it has ended, or is none of the stack's
            home, *deeper = (process / "cwd").readlink().relative_to(stack_folder).parts
            if home.startswith(PREFIX):  # an order's process, which ends with its run
                continue
            kind = home.partition("-")[0] + ("'s agent" if deeper else "")
            (kilobytes,) = re.findall(r"RssAnon:\s+(\d+)", (process / "status").read_text())
            sizes[kind] = max(sizes.get(kind, 0), int(kilobytes) * 1024 / 1e6)
    return sizes


def problems(before: Sizes, after: Sizes) -> Iterator[str]:
    for kind, size in before.items():
        if kind not in after:
            yield f"Memory cannot be judged: no {kind} was left at the end"
        elif after[kind] > size + MOST_GROWTH_MB:
            yield f"Memory is not level: the {kind} grew from {size:.0f} to {after[kind]:.0f} MB"
