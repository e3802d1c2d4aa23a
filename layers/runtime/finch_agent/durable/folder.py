"""The working folder: empty at the start of a run and wiped after it, so that no order sees another's files.

A task's has the same path in every run, since prompts and results quote it. On Lambda each worker has a disk
of its own. On one machine two runs may want the path, so whoever uses a folder holds a lock on it.
Paths are strings here: after a fork each page that is touched is copied, and pathlib touches many.
"""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress

from finch_agent.durable.stopping import Stopping

PLACE = "FINCH_TASKS_FOLDER"  # the variable that says where tasks' folders are, if not in the temporary one
PREFIX = "finch-task-"


@contextmanager
def own_folder(task_id: str = "") -> Iterator[str]:
    # mkdtemp would first make a random generator, in each order's process.
    os.mkdir(folder := _private(), 0o700)
    with ExitStack() as stack:
        stack.callback(os.close, held := os.open(folder, os.O_RDONLY))
        if task_id:
            fcntl.flock(held, fcntl.LOCK_EX)
            folder = _moved(folder, task_id)
        stack.callback(_remove, folder, held)
        with chdir(folder):
            yield folder


def abandoned() -> Iterator[str]:
    """The folders of tasks whose process was killed."""
    for name in os.listdir(place := _place()):
        if name.startswith(PREFIX):
            with suppress(OSError), _locked(path := f"{place}/{name}"):
                yield path


def _place() -> str:
    return os.path.realpath(os.environ.get(PLACE) or tempfile.gettempdir())


def _private() -> str:
    return f"{tempfile.gettempdir()}/finch-{os.urandom(8).hex()}"


def _moved(folder: str, task_id: str) -> str:
    path = f"{_place()}/{PREFIX}{hashlib.sha256(task_id.encode()).hexdigest()[:16]}"
    try:
        with suppress(FileNotFoundError), ExitStack() as stack:
            if not Stopping.is_last:  # a worker takes over from the run before it, but a test robs no other
                stack.enter_context(_locked(path))
            os.rename(path, earlier := _private())
            shutil.rmtree(earlier, ignore_errors=True)
        os.rename(folder, path)
    except BlockingIOError:
        return folder
    return path


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """Raises BlockingIOError if a live run has it."""
    held = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(held)


def _remove(folder: str, held: int) -> None:
    with suppress(FileNotFoundError):
        if os.path.samestat(os.lstat(folder), os.fstat(held)):  # or a newer run has the path
            try:
                os.rmdir(folder)  # most runs write nothing, and this is much the quicker
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
