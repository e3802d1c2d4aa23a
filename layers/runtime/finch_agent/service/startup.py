"""A cold start. Lambda gives it a whole CPU, and a request only its memory's share, so work here is cheap."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, Literal

# Lambda starts over if a start takes 10 s. After these waits, a health check can still be answered in time.
WAIT_SECONDS = 2
IMPORT_WAIT_SECONDS = 3
# What the function needs, and so does nearly every agent's process.
SHARED = (
    "finch_agent.sandbox.messages",
    "finch_agent.sandbox.parent.links",
    "finch_agent.durable.outcomes",
    # An agent may use these after importing only their package, which works wherever botocore is loaded.
    *("concurrent.futures", "html.parser", "urllib.request", "xml.etree.ElementTree"),
    *("importlib.metadata", "importlib.resources", "importlib.util"),
)


@contextmanager
def starting(*needs: Literal["keyring", "table", "agent"]) -> Iterator[None]:
    """Round a function's imports. Then it makes its first connections and imports the agent, side by side."""
    if "FINCH_TABLE" not in os.environ:  # imported as a library
        with _standard_library_first():
            yield
        return
    gc.disable()  # nearly all that a start makes stays, so there is nothing to collect
    try:
        if "agent" in needs:
            _fork_nursery()
        with _standard_library_first():
            yield
        _connect(needs)
        gc.freeze()
    finally:
        gc.enable()


def kept_active(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Lambda puts a function to sleep after weeks without a call, and then fails the calls that wake it.

    So template.yaml calls each function once a day, with an event that asks for nothing.
    """
    return lambda event, *rest: None if event == {"keep_active": True} else handler(event, *rest)


@contextmanager
def _standard_library_first() -> Iterator[None]:
    """On Lambda the agent's folder comes before it, so boto3 would run an agent's own secrets.py, here."""
    written_in_python = os.path.dirname(os.__file__)  # noqa: PTH120
    sys.path[:0] = folders = [written_in_python, f"{written_in_python}/lib-dynload"]
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)


def _fork_nursery() -> None:
    """With only what both sides need: each order's fork costs more for all that its process holds."""
    with _standard_library_first():
        from finch_agent.sandbox.child.packages import wants_boto3
        from finch_agent.service.nursery import process_nursery

        # This submodule brings boto3, and agents use it without an import of its own.
        for name in (*SHARED, "boto3.dynamodb.conditions") if wants_boto3() else SHARED:
            import_module(name)
    process_nursery()


def _connect(needs: tuple[str, ...]) -> None:
    from finch_agent.service.backend import process_backend
    from finch_agent.storage.aws import Unavailable

    done = set()

    def attempt(need: str) -> None:
        with suppress(Unavailable):  # the first request tries again, and reports it
            errands[need]()
            done.add(need)

    backend, began = process_backend(), time.time()
    errands: dict[str, Callable[[], object]] = {"keyring": backend.keyring.fetch}
    if "table" in needs:
        errands["table"] = backend.table.probe
    if "agent" in needs:
        backend.agent.fork()
        errands["agent"] = backend.agent.fetch_secrets
    threads = {need: threading.Thread(target=attempt, args=[need], daemon=True) for need in needs}
    for thread in threads.values():
        thread.start()
    for need, thread in threads.items():
        thread.join(max(0, began + WAIT_SECONDS - time.time()))
        if need == "agent" and need in done:
            backend.agent.begin_import()
    if "agent" in done:
        backend.agent.await_import(began + IMPORT_WAIT_SECONDS)
