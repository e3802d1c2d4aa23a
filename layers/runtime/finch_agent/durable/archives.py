"""What one call changed in the working folder, to and from the one file that is stored.

Format 1 is a zip. Its member `index.json` has `number`, which orders a task's archives, `shared_with`, and
`paths`. That gives each path one of ["file", mode, mtime in ns, member], ["folder", mode], ["link", target],
["gone"] or ["missing"], which is a file that was past the limits. It may have `doubted`: the paths
that a step around the call may have changed, each with that step's place in the row's `within`.
"""

import json
import os
import shutil
import stat
import zipfile
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

from finch_agent.protocol.documents import MIB, Document, encode

MAX_BYTES = 100 * MIB
MAX_FILES = 10_000
INDEX = "index.json"
MISSING = ["missing"]


def pack(root: str, paths: Collection[str], head: Document, sink: IO[bytes]) -> list[str]:
    """Returns the files that are left out, which are the largest."""
    entries: dict[str, list[Any]] = {path: ["gone"] for path in paths}
    found = {path: status for path in paths if (status := _status(f"{root}/{path}"))}
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as zipped:
        room = MAX_BYTES
        for path, status in sorted(found.items(), key=lambda each: each[1].st_size):
            mode, member = stat.S_IMODE(status.st_mode), len(zipped.filelist)
            if stat.S_ISDIR(status.st_mode):
                entries[path] = ["folder", mode]
            elif stat.S_ISLNK(status.st_mode):
                entries[path] = ["link", os.readlink(f"{root}/{path}")]
            elif stat.S_ISREG(status.st_mode):
                entries[path] = MISSING
                if status.st_size <= room and member < MAX_FILES:
                    with suppress(FileNotFoundError, PermissionError):
                        zipped.write(f"{root}/{path}", str(member))
                        entries[path] = ["file", mode, status.st_mtime_ns, str(member)]
                        room -= status.st_size
        zipped.writestr(INDEX, encode(head | {"paths": entries}))
    return [path for path, entry in entries.items() if entry == MISSING]


class Archive:
    def __init__(self, source: IO[bytes]) -> None:
        self._zipped = zipfile.ZipFile(source)
        index = json.loads(self._zipped.read(INDEX))
        self.number: int = index["number"]
        self.shared_with: list[str] = index["shared_with"]
        self.doubted: dict[str, int] = index.get("doubted", {})
        self.paths: dict[str, list[Any]] = index["paths"]

    def version(self, path: str) -> list[Any]:
        """Equal in two archives that hold the same state of a path."""
        entry = self.paths[path]
        return [*entry[:3], self._zipped.getinfo(entry[3]).CRC] if entry[0] == "file" else entry

    def unpack(self, root: str, paths: Collection[str]) -> None:
        for path in sorted(paths):  # each after its folder
            kind, *facts = self.paths[path]
            folder, name = os.path.split(os.path.normpath(f"{root}/{path}"))
            if os.path.realpath(folder) != folder or not f"{folder}/".startswith(f"{root}/"):
                continue  # a link has taken its folder's place, and nothing is written through one
            status = _status(target := f"{folder}/{name}")
            if status and stat.S_ISDIR(status.st_mode):
                if kind != "folder":
                    shutil.rmtree(target)
            elif status and not (kind == "file" and stat.S_ISREG(status.st_mode) and status.st_mode & 0o200):
                os.unlink(target)
            if kind in ("file", "link", "folder"):
                os.makedirs(target if kind == "folder" else folder, exist_ok=True)
            if kind == "link":
                os.symlink(facts[0], target)
            elif kind == "folder":
                os.chmod(target, facts[0] | stat.S_IRWXU)
            elif kind == "file":  # in place, for the handler may have it open
                with self._zipped.open(facts[2]) as source, open(target, "wb") as sink:
                    shutil.copyfileobj(source, sink)
                os.chmod(target, facts[0])
                os.utime(target, ns=(facts[1], facts[1]))


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
