"""HOME and the temporary folder, which each order finds as the import left them.

They keep their paths, since the import may have noted those. After an order, whatever is new is removed, and
whatever has changed is written back in place, where a file that the import opened will see it.
Paths are strings here: after a fork each page that is touched is copied, and pathlib touches many.
"""

import os
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from finch_agent.durable.folder import PLACE, abandoned

SHELF = "finch-packages"  # beside our folder: see archive.py
MAX_COPIED_BYTES = 16 * 2**20
LAMBDAS = ("on-demand", "provisioned-concurrency", "snap-start")


class Changed(Exception):
    """An order has changed a file that cannot be put back."""


class _Entry(NamedTuple):
    mode: int
    content: bytes | str | tuple[int, ...] | None  # a copy, a link's target, or only the signs of a change


def on_lambda(variables: Mapping[str, str], runtime_file: str) -> bool:
    """An emulator may set these variables on a machine whose /tmp is everyone's. It has no /opt/python."""
    return (
        variables.get("AWS_LAMBDA_INITIALIZATION_TYPE") in LAMBDAS
        and variables.get("LAMBDA_TASK_ROOT") == "/var/task"
        and runtime_file.startswith("/opt/python/")
    )


class Folders:
    def __init__(self, folder: Path, and_its_neighbours: bool) -> None:
        self._home, self._temporary = f"{folder}/home", f"{folder}/tmp"
        self._top = str(folder.parent if and_its_neighbours else folder)
        self._kept = {f"{self._home}/.cache", str(folder.parent / SHELF)}
        self._outside = str(folder.parent)
        ours = str(folder), self._home, self._temporary
        self._left = dict.fromkeys(ours, _Entry(stat.S_IFDIR | 0o700, None))

    def settle_in(self) -> None:
        """Empties them of what any earlier process left. On Lambda, HOME is not set."""
        os.environ.setdefault(PLACE, self._outside)  # ours has another name in each worker
        self.restore()
        if aws := os.environ.get("FINCH_LOCAL_AWS_FOLDER"):  # the developer's own, under --real-aws
            os.symlink(aws, f"{self._home}/.aws")
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            del os.environ[name]
        os.environ.update(HOME=self._home, TMPDIR=self._temporary)
        os.environ.setdefault("DATA_GYM_CACHE_DIR", f"{self._home}/.cache/tiktoken")  # or it uses TMPDIR
        tempfile.tempdir = self._temporary
        os.chdir(self._temporary)

    def note(self) -> None:
        """This is how each order is to find them."""
        self._left, room, found = {}, MAX_COPIED_BYTES, self._inside(self._top)
        for path, status in found:
            content: bytes | str | tuple[int, ...] | None = None
            if stat.S_ISDIR(status.st_mode):
                found += self._inside(path)
            elif stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode) and status.st_size <= room and os.access(path, os.R_OK):
                content, room = Path(path).read_bytes(), room - status.st_size
            else:
                content = _signs(status)
            self._left[path] = _Entry(status.st_mode, content)

    def restore(self) -> None:
        """Raises Changed or OSError if it cannot."""
        _make(self._top, 0o700)
        self._remove_new(self._top)
        for path in abandoned():
            with suppress(FileNotFoundError):  # its task's next run has just cleared it away
                os.chmod(path, stat.S_IRWXU)
                _remove_folder(path)
        for path, entry in self._left.items():  # each after its folder
            _put_back(path, entry)

    def _remove_new(self, folder: str) -> None:
        for path, status in self._inside(folder):
            entry, is_folder = self._left.get(path), stat.S_ISDIR(status.st_mode)
            if is_folder:
                _allow(path, status, stat.S_IRWXU)
            if not entry or stat.S_IFMT(entry.mode) != stat.S_IFMT(status.st_mode):
                (_remove_folder if is_folder else os.unlink)(path)
            elif is_folder:
                self._remove_new(path)

    def _inside(self, folder: str) -> list[tuple[str, os.stat_result]]:
        """No link is followed, and another user's files are not ours to remove."""
        found = [(path, os.lstat(path)) for path in _paths_in(folder) if path not in self._kept]
        return [(path, status) for path, status in found if status.st_uid == os.geteuid()]


def _paths_in(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in os.listdir(folder)]


def _make(folder: str, mode: int = 0o777) -> None:
    if not os.path.isdir(folder):
        os.mkdir(folder, mode)


def _remove_folder(top: str) -> None:
    """Each folder is moved up before it is emptied, since a buyer's archive may be too deep for any path."""
    folders = [top]
    for folder in folders:
        for path in _paths_in(folder):
            if stat.S_ISDIR((status := os.lstat(path)).st_mode):
                _allow(path, status, stat.S_IRWXU)
                folders.append(f"{top}/{os.urandom(8).hex()}")
                os.rename(path, folders[-1])
            else:
                os.unlink(path)
    for folder in reversed(folders):
        os.rmdir(folder)


def _put_back(path: str, entry: _Entry) -> None:
    match entry.content:
        case None:
            _make(path)
        case str(target):
            Path(path).unlink(missing_ok=True)
            return os.symlink(target, path)
        case bytes(copy):
            _write_back(path, copy)
        case signs if not os.path.exists(path) or _signs(os.lstat(path)) != signs:
            raise Changed(f"An order changed {Path(path).name}, a file of the import's that has no copy.")
    if os.stat(path).st_mode != entry.mode:
        os.chmod(path, stat.S_IMODE(entry.mode))
    return None


def _write_back(path: str, copy: bytes) -> None:
    if not os.path.exists(path):
        Path(path).touch()
    _allow(path, os.stat(path), stat.S_IRUSR | stat.S_IWUSR)
    with open(path, "r+b") as file:
        if file.read(len(copy) + 1) != copy:
            file.seek(0)
            file.write(copy)
            file.truncate()


def _allow(path: str, status: os.stat_result, rights: int) -> None:
    if status.st_mode & rights != rights:
        os.chmod(path, status.st_mode | rights)


def _signs(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
