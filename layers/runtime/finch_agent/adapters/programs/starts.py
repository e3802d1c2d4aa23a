"""Notes the programs that the agent starts, and the sockets that it binds. Nearly every agent loads this."""

import threading
from functools import wraps
from typing import Any

from finch_agent.adapters.started import add_process, add_socket, app
from finch_agent.durable.branches import is_foreign
from finch_agent.durable.stopping import Stopping
from finch_agent.layer import is_the_agents

# Popen's first parameters, which may be given by position.
PARAMETERS = (
    *("args", "bufsize", "executable", "stdin", "stdout", "stderr"),
    *("preexec_fn", "close_fds", "shell", "cwd", "env"),
)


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
            add_process(process)

    subprocess.Popen.__init__ = started


def hook_socket(socket: Any) -> None:
    bind = socket.socket.bind

    @wraps(bind)
    def bound(self: Any, address: Any, /) -> None:
        bind(self, address)
        if _run() or _is_importing() or _runs_the_agents_code():
            add_socket(self)

    socket.socket.bind = bound


def _run() -> Any:
    """None in a thread of the test's, which shares the process in the fixture."""
    run = Stopping.current()
    return None if run and run.durable and not run.is_last and is_foreign() else run


def _runs_the_agents_code() -> bool:
    """A thread that the import started may bind once the import is over."""
    job = getattr(threading.current_thread(), "_target", None)
    return is_the_agents(getattr(job, "__globals__", {}).get("__file__"))


def _is_importing() -> bool:
    return bool(getattr(app(), "_initializing", False))
