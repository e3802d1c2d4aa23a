"""Call agent code, `def` or `async def`, in a folder of its own."""

import inspect
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, cast

from finch_agent.durable.outcomes import unwrapped
from finch_agent.durable.ports import Host
from finch_agent.durable.stopping import Stopping


def call(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        from finch_agent.durable.loop import drive

        # A health check is in no run, and nothing stops it.
        return drive(result, Stopping.active or Stopping(cast(Host, None), durable=False))
    except BaseExceptionGroup as group:
        error = unwrapped(group)
    raise error


@contextmanager
def own_folder() -> Iterator[str]:
    """An empty working directory, wiped afterwards, so that no order sees another's files."""
    # mkdtemp would first make a random generator, in each order's process.
    os.mkdir(folder := f"{tempfile.gettempdir()}/finch-{os.urandom(8).hex()}", 0o700)  # noqa: PTH102
    try:
        with chdir(folder):
            yield folder
    finally:
        try:
            os.rmdir(folder)  # noqa: PTH106 - most runs write nothing, and this is much the quicker
        except OSError:
            shutil.rmtree(Path(folder), ignore_errors=True)
