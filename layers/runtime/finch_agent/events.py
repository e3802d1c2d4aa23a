"""The log lines that programs read. Each has the field `event`, and its message is for people."""

from collections.abc import Mapping
from enum import StrEnum


class Event(StrEnum):
    STEP_STARTED = "a step started"
    STEP_ENDED = "a step ended"
    MODEL_CALLED = "a model was called"
    COST_COUNTED = "a cost was counted"
    DIVERGED = "a replay left saved work behind, and paid or asked again"
    REPLAYED = "saved work was replayed"
    RUN_KILLED = "the run was cut short"
    RUN_TIMED_OUT = "the run was stopped at its time limit"
    RUN_ENDED = "the run ended"
    AGENT_FAILED = "the agent failed"
    AGENT_STARTING = "the agent is still starting, so its own checks have no verdict"
    IMPORT_FAILED = "the agent cannot be imported, so the task waits"
    IMPORT_REPEATED = "the agent is imported again for each order"
    CLEAN_UP_FAILED = "the agent's clean-up failed"
    CALLED_BACK = "called back"
    REPLIED = "replied"
    REFUSED = "refused"

    @classmethod
    def of(cls, line: Mapping[str, object]) -> "Event | None":
        """A line that an earlier release logged has only its message."""
        name, message = str(line.get("event")).upper(), line.get("message")
        return cls.__members__.get(name) or next((each for each in cls if each == message), None)
