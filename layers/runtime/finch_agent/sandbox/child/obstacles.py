"""What an import may have left that makes a fork of it unsafe.

A fork has none of its parent's threads, so whatever waits for one hangs. And it shares its parent's
connections, programs and shared memory, so one order could read what was meant for another.
"""

import os
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path

from finch_agent.sandbox import programs

DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"
THREADS, MAPS = Path("/proc/self/task"), Path("/proc/self/maps")
RESTARTING = "opentelemetry.sdk."  # its threads start again in a fork
KINDS = {stat.S_IFSOCK: "a socket", stat.S_IFIFO: "a pipe", stat.S_IFREG: "a file with no name"}


class Obstacles:
    """Make it before the import."""

    def __init__(self) -> None:
        self._older, self._shared = _descriptors().keys(), _shared_memory()

    def find(self) -> str | None:
        if names := programs.running():
            return f"the program {names[0]} running"
        for thread in threading.enumerate():
            if thread is not threading.current_thread() and not _restarts(thread):
                return f"the thread {thread.name} running"
        for status in self._opened().values():
            kind = stat.S_IFMT(status.st_mode)
            if kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR) or not status.st_nlink:
                return f"{KINDS.get(kind, 'an event loop or the like')} open"
        if _shared_memory() > self._shared:
            return "shared memory in use"
        return f"the thread {name} running" if (name := _native_thread()) else None

    def open_files(self) -> dict[int, int]:
        """With the position in each, which forks share too."""
        files = (each for each, status in self._opened().items() if stat.S_ISREG(status.st_mode))
        return {each: os.lseek(each, 0, os.SEEK_CUR) for each in files}

    def _opened(self) -> dict[int, os.stat_result]:
        return {each: status for each, status in _descriptors().items() if each not in self._older}


def _restarts(thread: threading.Thread) -> bool:
    return str(getattr(getattr(thread, "_target", None), "__module__", "")).startswith(RESTARTING)


def _descriptors() -> dict[int, os.stat_result]:
    found = {}
    for path in list(Path(DESCRIPTORS).iterdir()):
        with suppress(OSError):  # the listing's own
            found[int(path.name)] = os.fstat(int(path.name))
    return found


def _shared_memory() -> int:
    lines = MAPS.read_bytes().splitlines() if MAPS.exists() else ()
    return sum(line.endswith(b"(deleted)") and b" rw-s " in line for line in lines)


def _native_thread() -> str | None:
    """numpy's OpenBLAS ends its own at a fork, and starts them again when it needs them. So try one."""

    def find() -> str | None:
        pythons = {str(each.native_id) for each in threading.enumerate()} | {str(os.getpid())}
        for thread in THREADS.iterdir() if THREADS.exists() else ():
            with suppress(OSError):  # it has ended
                if thread.name not in pythons:
                    return (thread / "comm").read_text(errors="replace").strip()
        return None

    if find():
        if (pid := os.fork()) == 0:
            os._exit(0)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
    return find()
