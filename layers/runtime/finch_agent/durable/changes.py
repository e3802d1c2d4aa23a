"""What a call changes in the working folder is stored with its row, and put back when it is replayed."""

import hashlib
import os
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from finch_agent.durable.branches import is_alone, out_of_sight, unseen
from finch_agent.durable.divergence import RIVAL_SECONDS, catching_up
from finch_agent.durable.edits import Editors, Edits, Look
from finch_agent.durable.notices import warn
from finch_agent.durable.outcomes import failed
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.run import Run
from finch_agent.errors import Fail

if TYPE_CHECKING:
    from finch_agent.durable.archives import Archive

TICK_SECONDS = 0.011  # of the clock that stamps files. Two writes within one look like none
# Python's audit events that touch a path, each with the places of its paths among the arguments.
WRITES = {"os.rename": (0, 1), "os.remove": (0,), "os.truncate": (0,), "os.symlink": (1,), "os.link": (1,)}
EVENTS = WRITES | {"open": (0,), "sqlite3.connect": (0,), "os.listdir": (0,), "os.scandir": (0,)}


class Changes:
    def __init__(self, run: Run, root: str) -> None:
        self._run, self._root, self._lock = run, os.path.realpath(root), threading.RLock()
        self.editors = Editors()
        self._numbers: dict[str, int] = {}  # by path: of the archive that it is from, or is in
        self._missing: dict[str, str] = {}  # by path: the call that wrote it, though it was not stored
        self._applied: dict[str, int] = {}  # the numbers of the archives that this run has made or put back
        self._shared: dict[str, list[Any]] = {}  # by path: its version, if it was put back for one of several
        self._saved: Look = {}  # how each path was when it was last stored or put back

    def begin(self, row: Row) -> Edits:
        if not is_alone():
            _listen()
        with self._lock:
            edits = Edits((*row.within, row.key), look := self._look(), look)
            self._refuse_if_redone()
            self.editors.enter(edits, is_mcp=row.kind is Kind.MCP)
            if edits.rivals:  # or what it opens itself would be taken for their programs' work
                _listen()
        newest = max((signs[-1] for signs in look.values() if len(signs) > 1), default=0) / 1e9
        if (early := newest + TICK_SECONDS - time.time()) > 0:
            time.sleep(min(early, TICK_SECONDS))
        return edits

    def end(self, edits: Edits) -> None:
        with self._lock:
            self.editors.leave(edits)

    def store(self, edits: Edits, row: Row) -> Row:
        with self._lock:
            look, edits.is_stored = self._look(), True
            self._refuse_if_redone()
        if look == edits.stored:
            return row
        edits.stored, paths = look, edits.paths(look)
        if not paths:
            return row._replace(changes="")
        from finch_agent.durable import archives

        head = {"number": (number := time.time_ns()), **edits.doubts(paths, look)}
        self._saved |= {path: look.get(path, ()) for path in paths}
        self._numbers |= dict.fromkeys(paths, number)
        with self._run.noting(), tempfile.NamedTemporaryFile() as copy:
            if left_out := archives.pack(self._root, paths, head, copy):
                warn("files are past the limit, so a replay will lack them", step=row.key, files=left_out[:9])
            copy.seek(0)
            sha256 = hashlib.file_digest(copy, "sha256").hexdigest()
            self._run.host.keep(sha256, Path(copy.name))
        self._applied[sha256] = number
        return row._replace(changes=sha256)

    def put_back(self, row: Row, blocking: bool) -> Iterator[float]:
        """Seconds to sleep. Its files may be those of a call beside it, whose branch must first catch up."""
        if row.changes in self._applied:  # a loop has made the call again
            return
        ledger = self._run.ledger
        with self._fetched(row) as archive:

            def behind() -> list[Row]:
                return list(filter(None, map(ledger.unreached.get, archive.shared_with)))

            yield from catching_up(ledger, behind, RIVAL_SECONDS, blocking)
            self._unpack(row, archive)

    def adopt(self, row: Row) -> None:
        """Over what this run wrote: another run finished the call first."""
        if row.changes not in self._applied:
            with self._fetched(row) as archive:
                self._unpack(row, archive, replacing=True)

    def rewind(self, rows: Iterable[Row]) -> None:
        """A step's next try may write over the files of the calls inside it, so they are put back again."""
        with self._lock:
            numbers = {self._applied.pop(row.changes, None) for row in rows}
            self._numbers = {path: each for path, each in self._numbers.items() if each not in numbers}
            self._shared = {path: each for path, each in self._shared.items() if path in self._numbers}

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (self.editors or self._missing) or unseen.get():
            return
        flags = arguments[2] if event == "open" else os.O_RDWR * (event not in ("os.listdir", "os.scandir"))
        for place in EVENTS[event]:
            if not isinstance(given := arguments[place] or ".", str | bytes | os.PathLike):
                continue
            if not f"{(whole := os.path.abspath(os.fsdecode(given)))}/".startswith(f"{self._root}/"):
                continue
            path = whole[len(self._root) + 1 :]
            if flags & os.O_TRUNC or (event in WRITES and place):  # it is made afresh
                self._missing.pop(path, None)
            for lost, by in list(self._missing.items()):
                if path in (lost, os.path.dirname(lost)) and not os.path.lexists(f"{self._root}/{lost}"):
                    self._fail(
                        f"A replay needs {lost!r}, which {by!r} wrote. It was not stored, since one call may "
                        "store 100 MiB in 10,000 files. Use it or attach it in that same step."
                    )
            if flags & (os.O_WRONLY | os.O_RDWR):
                self.editors.hear_of_write(path)

    def _refuse_if_redone(self) -> None:
        for step in [each for each in self.editors if each.doubted]:
            look = self._look()
            for path in [path for path, signs in step.doubted.items() if look.get(path, signs) != signs]:
                self._doubt(step, path)

    def _doubt(self, step: Edits, path: str) -> NoReturn:
        self._fail(
            f"{step.keys[-1]!r} ran again and changed {path!r}, which was stored with a call inside it while "
            "the step did other work. Nobody can tell whose changes they are. Do one thing at a time there, "
            "or write in a temporary folder."
        )

    @contextmanager
    def _fetched(self, row: Row) -> Iterator["Archive"]:
        from finch_agent.durable.archives import Archive

        with tempfile.NamedTemporaryFile() as copy:
            with self._run.noting():
                self._run.host.fetch(row.changes, Path(copy.name))
            yield Archive(copy)

    def _unpack(self, row: Row, archive: "Archive", replacing: bool = False) -> None:
        from finch_agent.durable.archives import MISSING

        with self._run.noting(), self._lock:
            if unfinished := [key for key in archive.shared_with if self._was_cut_off(key, row)]:
                self._fail(
                    f"The {row.kind} {row.name!r} changed files while {min(unfinished)!r} ran, which "
                    "never finished. Nobody can tell whose changes they are. Run such calls one at a "
                    "time, or have each write in a temporary folder and return or attach its file."
                )
            self._applied[row.changes] = archive.number
            paths = {path for path in archive.paths if self._numbers.get(path, 0) < archive.number}
            # Two calls may have seen one change, and the handler may have built on it since the first.
            shared = {path: archive.version(path) for path in paths if archive.shared_with}
            paths -= {path for path, version in shared.items() if self._shared.get(path) == version}
            paths = set(archive.paths) if replacing else paths
            with self._watching(row, paths, {} if replacing else archive.doubted):
                archive.unpack(self._root, paths)
            self._shared = {path: each for path, each in self._shared.items() if path not in paths} | shared
            self._numbers |= dict.fromkeys(paths, archive.number)
            self._missing = {path: by for path, by in self._missing.items() if path not in paths}
            self._missing |= {path: row.name for path in paths if archive.paths[path] == MISSING}
            for other in self.editors.beside((*row.within, row.key)):
                other.leave_out(paths - other.own, self._look())
        if self._missing:
            warn("a replay lacks files that were past the limit", files=sorted(self._missing)[:9])
            _listen()

    @contextmanager
    def _watching(self, row: Row, paths: set[str], doubted: dict[str, int]) -> Iterator[None]:
        """Round a putting back. A step that runs again must not change a doubted file, before it or after."""
        self._refuse_if_redone()
        steps, look = {each.keys[-1]: each for each in self.editors}, self._look() if doubted else {}
        for path in paths & doubted.keys():
            if step := steps.get("".join(row.within[doubted[path] :][:1])):
                if look.get(path, ()) not in (step.before.get(path, ()), self._saved.get(path)):
                    self._doubt(step, path)
                step.doubted[path] = ()
        yield
        look = self._look() if steps else {}
        self._saved |= (now := {path: look.get(path, ()) for path in paths})
        for step in steps.values():
            step.doubted |= {path: now[path] for path in paths & step.doubted.keys()}

    def _was_cut_off(self, key: str, beside: Row) -> bool:
        """Its row may be from a later go, which began after the other had ended."""
        row = self._run.ledger.rows.get(key)
        return (
            not row or row.state in (State.STARTED, State.RAISED) or (row.started_at or 0) > beside.saved_at
        )

    def _fail(self, why: str) -> NoReturn:
        failure = Fail("step_in_doubt", "The task was interrupted, and its files could not be put back.")
        failure.add_note(why)
        self._run.halt(failed(failure))

    def _look(self) -> Look:
        look: Look = {}
        folders = [""]
        with out_of_sight():
            for folder in folders:
                with suppress(OSError), os.scandir(f"{self._root}/{folder}") as entries:
                    for entry in entries:
                        with suppress(OSError):
                            path, now = folder + entry.name, entry.stat(follow_symlinks=False)
                            look[path] = now.st_mode, now.st_ino, now.st_size, now.st_ctime_ns
                            if stat.S_ISDIR(now.st_mode):
                                look[path] = (now.st_mode,)
                                folders.append(f"{path}/")
        return look


@cache
def _listen() -> None:
    """Only once there is need, since a hook cannot be removed and slows much else a little."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in EVENTS and (run := Run.active) and run.durable and run.changes:
            run.changes.hear(event, arguments)

    sys.addaudithook(hear)
