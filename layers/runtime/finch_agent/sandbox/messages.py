"""What a function can ask of the agent's processes, and what can come back beside the SDK's own outcomes."""

import signal
from collections.abc import Mapping
from typing import NamedTuple

from finch_agent.protocol.conversation import Conversation
from finch_agent.protocol.dispatch import Dispatch

STILL_STARTING = "The agent was still being imported. Raise MemoryMb, or import less at the top of app.py."
SILENT = "did not answer in time"
TIME_UP, TASK_ENDED = signal.SIGUSR1, signal.SIGUSR2


class Load(NamedTuple):
    """Import the agent. The bucket may hold its packages."""

    settings: str
    bucket: str
    local_endpoint: str | None
    folder: str
    secrets: dict[str, str]


class Tidy(NamedTuple):
    """Follows each job. The modules that an order had to import are all that flows back from it."""

    modules: list[str]
    keep_files: bool = False  # health's, whose process stays and may need them


class Imported(NamedTuple):
    """Answers Load and Tidy. With an obstacle to forking, the process serves one order itself."""

    obstacle: str | None = None
    seconds: float = 0


class Spoiled(NamedTuple):
    """Answers Tidy, if the process is no longer as the import left it. A module may be to blame."""

    cause: str
    modules: list[str]


class RunTurn(NamedTuple):
    dispatch: Dispatch
    conversation: Conversation


class RunTask(NamedTuple):
    dispatch: Dispatch
    ended_at: float | None
    worker_ends_at: float
    started_at: float
    wait_seconds: float


class RunDirect(NamedTuple):
    preflight: bool
    given: bytes | Mapping[str, list[str]]
    deadline: float


class CheckHealth(NamedTuple):
    direct: bool  # whether it is the Direct API's health


class Describe(NamedTuple):
    pass


Job = RunTurn | RunTask | RunDirect | CheckHealth | Describe


class Unloaded(NamedTuple):
    """The agent cannot be imported."""

    cause: str


class Starting(NamedTuple):
    """The agent is still being imported. `failure` is why the import before this one failed, if it did."""

    failure: str | None = None


class Killed(NamedTuple):
    """The process died, or we had to kill it, in the middle of a job."""

    cause: str
