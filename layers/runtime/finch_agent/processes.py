"""Reads /proc, to find what a process has started. sandbox/programs.py says what a mark is."""

import io
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

RLIMIT_LOCKS = 10
LEAST_MARK = 2**62


def started() -> dict[int, str]:
    """The programs that this process has started, by ID, but for forks with a mark of their own."""
    me, mark, names = os.getpid(), mark_of(0), {}
    for pid in with_descendants({me, *(wearing({mark}) if mark else ())}) - {me}:
        with suppress(OSError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
            if not rest.startswith("Z") and mark_of(pid) in (mark, None):
                names[pid] = name.partition("(")[2]
    return names


def is_running(process: Any) -> bool:
    """Of a Popen. Reaps nothing, since asyncio waits for its own."""
    try:
        is_seen = process.returncode is None and hasattr(os, "waitid")
        ended = is_seen and os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return process.returncode is None and not ended


def wearing(marks: set[int]) -> set[int]:
    everyone = (int(name) for name in listed("/proc") if name.isdigit())
    return {pid for pid in everyone if mark_of(pid) in marks}


def mark_of(pid: int) -> int | None:
    if sys.platform != "linux":
        return None
    try:
        soft = resource.prlimit(pid, RLIMIT_LOCKS)[0]
    except OSError:  # it has gone, or is another user's
        return None
    return soft if soft >= LEAST_MARK else None


def with_descendants(pids: set[int]) -> set[int]:
    found = list(pids)
    for pid in found:
        for thread in listed(f"/proc/{pid}/task"):
            with suppress(OSError), io.FileIO(f"/proc/{pid}/task/{thread}/children") as file:
                found += [child for child in map(int, file.readall().split()) if child not in found]
    return set(found)


def listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 - each order's end lists every process
    except OSError:
        return []
