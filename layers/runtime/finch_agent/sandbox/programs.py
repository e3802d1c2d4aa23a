"""Finds and ends all that a process has started, in whatever group or session, and whoever its parent is now.

A process is given a random mark, which everything that it starts inherits. The mark is its soft limit on
file locks: Linux no longer enforces that, and it survives `exec`, `setsid` and an emptied environment.
A subreaper would do as well, but Lambda blocks parts of `prctl`. Other systems have only the process group.
"""

import os
import resource
import signal
import sys
from contextlib import suppress

from finch_agent.processes import LEAST_MARK, RLIMIT_LOCKS, mark_of, started, wearing, with_descendants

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
    found = with_descendants({pid} if pid else wearing(marks))
    while found:
        # Marks that were handed out further down count too. The caller's own never does.
        marks |= {each for each in map(mark_of, found) if each} - {mark_of(0)}
        for each in found:
            _kill(each, and_group=each == pid)
        killed |= found
        found = with_descendants(wearing(marks) - killed) - killed


def running() -> list[str]:
    return list(started().values())


def _kill(pid: int, and_group: bool) -> None:
    for kill in (os.killpg, os.kill) if and_group else (os.kill,):
        with suppress(OSError):
            kill(pid, signal.SIGKILL)
