"""Finds and ends all that a process has started, in whatever group or session, and whoever its parent is now.

A process is given a random mark, which everything that it starts inherits. The mark is its soft limit on
file locks: Linux no longer enforces that, and it survives `exec`, `setsid` and an emptied environment.
A subreaper would do as well, but Lambda blocks parts of `prctl`. Other systems have only the process group.
"""

import io
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

RLIMIT_LOCKS = 10
LEAST_MARK = 2**62
TRACEABLE = sys.platform == "linux"


def new_mark() -> int:
    return LEAST_MARK + int.from_bytes(os.urandom(7))


def wear(mark: int) -> None:
    """In a new process, before it starts anything."""
    with suppress(OSError):
        os.setpgid(0, 0)
    if TRACEABLE:
        with suppress(ValueError, OSError):  # under a hard limit, its descendants are still found
            resource.setrlimit(RLIMIT_LOCKS, (mark, resource.getrlimit(RLIMIT_LOCKS)[1]))


def end(mark: int, pid: int | None) -> None:
    """Kill a process and all that it started. `pid` is None if it may have been reaped, and its ID reused."""
    marks, killed = {mark}, set[int]()
    found = _with_descendants({pid} if pid else _wearing(marks))
    while found:
        # Marks that were handed out further down count too. The caller's own never does.
        marks |= {each for each in map(_mark_of, found) if each} - {_mark_of(0)}
        for each in found:
            _kill(each, and_group=each == pid)
        killed |= found
        found = _with_descendants(_wearing(marks) - killed) - killed


def running() -> list[str]:
    """The names of the programs that this process has started, but for forks with a mark of their own."""
    me, mark, names = os.getpid(), _mark_of(0), []
    for pid in _with_descendants({me, *(_wearing({mark}) if mark else ())}) - {me}:
        with suppress(OSError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
            if not rest.startswith("Z") and _mark_of(pid) in (mark, None):
                names.append(name.partition("(")[2])
    return names


def _kill(pid: int, and_group: bool) -> None:
    for kill in (os.killpg, os.kill) if and_group else (os.kill,):
        with suppress(OSError):
            kill(pid, signal.SIGKILL)


def _wearing(marks: set[int]) -> set[int]:
    everyone = (int(name) for name in _listed("/proc") if name.isdigit())
    return {pid for pid in everyone if _mark_of(pid) in marks}


def _mark_of(pid: int) -> int | None:
    if sys.platform != "linux":
        return None
    try:
        soft = resource.prlimit(pid, RLIMIT_LOCKS)[0]
    except OSError:  # it has gone, or is another user's
        return None
    return soft if soft >= LEAST_MARK else None


def _with_descendants(pids: set[int]) -> set[int]:
    found = list(pids)
    for pid in found:
        for thread in _listed(f"/proc/{pid}/task"):
            with suppress(OSError), io.FileIO(f"/proc/{pid}/task/{thread}/children") as file:
                found += [child for child in map(int, file.readall().split()) if child not in found]
    return set(found)


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 - each order's end lists every process
    except OSError:
        return []
