"""What the buyer sees of a call, and what they can do next."""

from dataclasses import dataclass, field
from typing import Any

from finch_agent.durable.outcomes import Asked, Completed, Failed
from finch_agent.errors import Fail
from finch_agent.protocol.documents import Document
from finch_devkit.problem import Problem
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.orders import Part


class Sequel:
    """What can follow a result. A Direct API call has nothing."""

    def answer(self, parts: tuple[Part, ...]) -> "Result":
        raise Problem("A Direct API call cannot be answered.")

    def cancel(self) -> "Result":
        raise Problem("Only a task or a generation can be canceled.")

    def wait(self) -> "Result":
        raise Problem("Only a task or a generation can be waited for.")


@dataclass(frozen=True)
class Result:
    """A call as it stood at one moment. Each method returns the next Result."""

    status: str
    text: str = ""
    data: Any = None
    questions: dict[str, str] = field(default_factory=dict)
    error: Fail | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    progress: list[tuple[str, int]] = field(default_factory=list)
    _sequel: Sequel = field(default=Sequel(), repr=False, compare=False)

    def answer(self, *parts: Part) -> "Result":
        """Answer the open question or, in a conversation, send the next message."""
        return self._sequel.answer(parts)

    def cancel(self) -> "Result":
        """Cancel the task, and let it clean up."""
        return self._sequel.cancel()

    def wait(self) -> "Result":
        """Say nothing: a question times out or the task expires, and a task held by `until=` goes on."""
        return self._sequel.wait()


def describe(outcome: Completed | Failed | Asked, memory: Memory) -> Document:
    """The fields of a Result. A crash is raised, since a buyer's `agent_error` would hide its cause."""
    __tracebackhide__ = True
    if isinstance(outcome, Asked):
        return {"status": "input_required", "questions": dict(outcome.questions)}
    if isinstance(outcome, Failed):
        if isinstance(outcome.cause, BaseException) and not outcome.meant:
            raise outcome.cause
        return {"status": "failed", "error": outcome.cause}
    part = outcome.parts[0] if outcome.parts else {}
    files = {report["filename"]: memory.kept[report["sha256"]] for report in outcome.artifacts}
    return {"status": "completed", "text": part.get("text", ""), "data": part.get("json"), "files": files}
