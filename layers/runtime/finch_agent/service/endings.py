"""An agent's result or failure, as Finch and the operator each see it."""

from typing import NamedTuple

from finch_agent.durable.outcomes import Completed, Failed
from finch_agent.events import Event
from finch_agent.protocol import replies
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.telemetry import describe, logger, mask

MAX_MESSAGE_LENGTH = 2000


class Ending(NamedTuple):
    status: Status
    detail: Document
    cause: str | None


def ending(outcome: Completed | Failed, now: float) -> Ending:
    if isinstance(outcome, Completed):
        return Ending(Status.COMPLETED, replies.completion(outcome.parts, outcome.artifacts, now), None)
    message = mask(outcome.message)[:MAX_MESSAGE_LENGTH]
    cause = describe(outcome.cause or message)
    log = logger.warning if outcome.meant else logger.error
    log(Event.AGENT_FAILED, code=outcome.code, cause=cause)
    return Ending(Status.FAILED, replies.failure(outcome.code, message), cause)
