"""Notes the programs that the agent starts, and the sockets that it binds. Nearly every agent loads this."""

import sys
import threading
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from finch_agent.durable.branches import is_foreign
from finch_agent.durable.stopping import Stopping
from finch_agent.layer import is_the_agents
from finch_agent.processes import is_running

# Popen's first parameters, which may be given by position.
PARAMETERS = (
    *("args", "bufsize", "executable", "stdin", "stdout", "stderr"),
    *("preexec_fn", "close_fds", "shell", "cwd", "env"),
)

# Each with the import of app.py that it belongs to, since one process makes many in the fixture.
_processes: dict[Any, object] = {}
_sockets: WeakKeyDictionary[Any, object] = WeakKeyDictionary()


def hook_subprocess(subprocess: Any) -> None:
    start = subprocess.Popen.__init__

    @wraps(start)
    def started(process: Any, *arguments: Any, **keywords: Any) -> None:
        if (run := _run()) is None:
            start(process, *arguments, **keywords)
        else:
            from finch_agent.adapters.programs.starting import starting

            with starting(run, process, dict(zip(PARAMETERS, arguments, strict=False)) | keywords) as env:
                if env is not None and len(arguments) >= len(PARAMETERS):
                    arguments = (*arguments[: len(PARAMETERS) - 1], env, *arguments[len(PARAMETERS) :])
                elif env is not None:
                    keywords["env"] = env
                start(process, *arguments, **keywords)
        if run or _is_importing():
            processes()  # which forgets those that have ended
            _processes[process] = _app()

    subprocess.Popen.__init__ = started


def hook_socket(socket: Any) -> None:
    bind = socket.socket.bind

    @wraps(bind)
    def bound(self: Any, address: Any, /) -> None:
        bind(self, address)
        if _run() or _is_importing() or _runs_the_agents_code():
            _sockets[self] = _app()

    socket.socket.bind = bound


def processes() -> list[Any]:
    """The agent's that still run."""
    for process in [each for each in list(_processes) if not is_running(each)]:
        _processes.pop(process, None)
    return [process for process, app in list(_processes.items()) if app is _app()]


def sockets() -> list[Any]:
    return [each for ref in _sockets.keyrefs() if (each := ref()) and _sockets.get(each) is _app()]


def _run() -> Any:
    """None in a thread of the test's, which shares the process in the fixture."""
    run = Stopping.current()
    return None if run and run.durable and not run.is_last and is_foreign() else run


def _runs_the_agents_code() -> bool:
    """A thread that the import started may bind once the import is over."""
    job = getattr(threading.current_thread(), "_target", None)
    return is_the_agents(getattr(job, "__globals__", {}).get("__file__"))


def _app() -> object:
    return getattr(sys.modules.get("app"), "__spec__", None)


def _is_importing() -> bool:
    return bool(getattr(_app(), "_initializing", False))
