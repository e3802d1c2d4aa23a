"""The programs that the agent has started, and the sockets that it has bound, as programs/starts.py sees."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

from finch_agent.processes import is_running

# Each with the import of app.py that it belongs to, since one process makes many in the fixture.
_processes: dict[Any, object] = {}
_sockets: WeakKeyDictionary[Any, object] = WeakKeyDictionary()


def add_process(process: Any) -> None:
    processes()  # which forgets those that have ended
    _processes[process] = app()


def add_socket(bound: Any) -> None:
    _sockets[bound] = app()


def processes() -> list[Any]:
    """Those that still run."""
    for process in [each for each in list(_processes) if not is_running(each)]:
        _processes.pop(process, None)
    return [process for process, owner in list(_processes.items()) if owner is app()]


def sockets() -> list[Any]:
    return [each for ref in _sockets.keyrefs() if (each := ref()) and _sockets.get(each) is app()]


def app() -> object:
    return getattr(sys.modules.get("app"), "__spec__", None)
