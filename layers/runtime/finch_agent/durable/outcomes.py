"""How a run of agent code can end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from finch_agent.errors import Busy, Fail, Misuse
from finch_agent.protocol.documents import Document

E = TypeVar("E", bound=BaseException)
# For the operator, never the buyer. Outside the agent's process, it is the text of the traceback.
Cause = BaseException | str


@dataclass(frozen=True)
class Completed:
    parts: list[Document]
    artifacts: list[Document]


@dataclass(frozen=True)
class Failed:
    code: str
    message: str
    cause: Cause | None = None
    meant: bool = False  # it is a Fail, not a crash


def crashed(cause: Cause) -> Failed:
    return Failed("agent_error", "The agent could not finish this request.", cause)


@dataclass(frozen=True)
class Asked:
    questions: dict[str, str]
    name: str = ""  # where the answer goes in the journal
    timeout: float | None = None


@dataclass(frozen=True)
class Paused:
    until: float


@dataclass(frozen=True)
class Postponed:
    """The agent or something that it needs is busy: run again later."""

    cause: str


@dataclass(frozen=True)
class Ended:
    """The task was canceled or expired, and the agent has been told."""

    cause: Cause | None = None  # what went wrong in its clean-up


@dataclass(frozen=True)
class Overtaken:
    """A newer run holds the call. This one must write nothing more."""


@dataclass(frozen=True)
class TimedOut:
    cause: Cause


@dataclass(frozen=True)
class Served:
    """A Direct API call's output."""

    body: bytes


@dataclass(frozen=True)
class Refused:
    """A Direct API call's error. The buyer sees the message of a 4xx. That of a 500 is for the log."""

    status: int
    code: str
    message: str
    cause: Cause | None = None


# From the weakest to the strongest.
Stop = Paused | Postponed | Asked | Failed | Ended | Overtaken
Outcome = Completed | Failed | TimedOut | Paused | Postponed | Asked | Ended | Overtaken


def unwrapped(error: E) -> E | Exception:
    """A TaskGroup wraps what the agent raised on purpose."""
    meant = [leaf for leaf in leaves(error) if isinstance(leaf, Fail | Busy)]
    return min(meant, key=lambda leaf: isinstance(leaf, Busy)) if meant == leaves(error) else error


def leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]


def causes(ending: BaseException) -> Iterator[BaseException]:
    """Each error in it, and those that led to one."""
    found = leaves(ending)
    for cause in found:
        yield cause
        if earlier := cause.__cause__ or cause.__context__:  # which may be a group that holds it
            found += [each for each in leaves(earlier) if each not in found]


def failed(error: BaseException) -> Failed:
    return Failed(error.code, error.message, error, meant=True) if isinstance(error, Fail) else crashed(error)


def stop_for(error: BaseException) -> Failed | Postponed | None:
    """None for any error but the SDK's own."""
    if isinstance(error, Busy):
        return Postponed(f"the agent is busy: {error}")
    return failed(error) if isinstance(error, Fail | Misuse) else None


class Pause(BaseException):
    """Unwinds the handler when a run stops. Not an Exception, so that `except Exception` lets it pass."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(type(stop).__name__)
        self.stop = stop
