"""A buyer's side of a conversation."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from finch_agent.durable.outcomes import Asked, Completed, Failed, TimedOut
from finch_agent.errors import Fail
from finch_agent.protocol.conversation import read_conversation
from finch_agent.protocol.documents import Document
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.execute import run_turn
from finch_devkit.testing import orders
from finch_devkit.testing.limits import limited
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.result import Result, Sequel, describe

MAX_MESSAGES = 20  # Finch sends no more


def too_late() -> Result:
    return Result("failed", error=Fail("deadline_exceeded", "The agent did not answer in time."))


def _new_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True)
class Chat(Sequel):
    """The history up to one reply. It never changes, so a test may answer that reply in several ways."""

    agent: Agent
    terms: orders.Terms
    history: tuple[Document, ...] = ()
    conversation_id: str = field(default_factory=_new_id)
    invocation_id: str = field(default_factory=_new_id)
    asked: int = 0  # questions, in this invocation
    files: Mapping[str, bytes] = field(default_factory=dict)
    remembered: bytes = b"{}"

    def answer(self, parts: tuple[orders.Part, ...]) -> Result:
        __tracebackhide__ = True
        memory = Memory()
        memory.inputs, memory.remembered = dict(self.files), self.remembered
        content = orders.content(parts, memory)
        history = (*self.history, {"role": "user", "content": content})[-MAX_MESSAGES:]
        dispatch = orders.dispatch(Mode.CONVERSATION, content, self.terms, memory.time, self.invocation_id)
        past = {"conversation_id": self.conversation_id, "messages": list(history)}
        conversation = read_conversation({"conversation": past, "input": {"content": content}})
        seconds = dispatch.deadline - memory.time
        outcome = limited(seconds, lambda: run_turn(self.agent, dispatch, conversation, memory))
        if isinstance(outcome, Completed | Failed | Asked):
            chat = replace(self, files=memory.inputs, remembered=memory.remembered)
            return Result(**describe(outcome, memory), _sequel=chat._after(history, outcome))
        return replace(too_late() if isinstance(outcome, TimedOut) else Result("busy"), _sequel=self)

    def _after(self, history: tuple[Document, ...], outcome: Completed | Failed | Asked) -> "Chat":
        __tracebackhide__ = True
        if isinstance(outcome, Asked):  # the answer continues the same invocation
            orders.check_rounds(self.terms, asked := self.asked + 1)
            question = {"type": "text", "text": "\n".join(outcome.questions.values())}
            return replace(self, history=(*history, {"role": "agent", "content": [question]}), asked=asked)
        said = [{"role": "agent", "content": outcome.parts}] if isinstance(outcome, Completed) else []
        return replace(self, history=(*history, *said), invocation_id=_new_id(), asked=0)
