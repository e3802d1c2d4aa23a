"""An agent's result or failure, as Finch and the operator each see it."""

from typing import NamedTuple

from finch_agent.durable.outcomes import Completed, Failed
from finch_agent.events import Event
from finch_agent.protocol import replies
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.telemetry import describe, logger, mask

MAX_MESSAGE_LENGTH = 2000
# The runtime raises these as a Fail, but no agent means them and no buyer can mend them. So they are logged
# as a crash is, for the alarm and for `finch-agent failures`. `check` brings about not_offered on purpose.
FOR_THE_SELLER = {
    *("step_in_doubt", "replay_diverged", "output_rejected", "input_needed"),
    *("input_unavailable", "upload_failed"),
}


class Ending(NamedTuple):
    status: Status
    detail: Document
    cause: str | None


def ending(outcome: Completed | Failed, now: float) -> Ending:
    if isinstance(outcome, Completed):
        return Ending(Status.COMPLETED, replies.completion(outcome.parts, outcome.artifacts, now), None)
    message = mask(outcome.message)[:MAX_MESSAGE_LENGTH]
    cause = describe(outcome.cause or message)
    log = logger.warning if outcome.meant and outcome.code not in FOR_THE_SELLER else logger.error
    log(Event.AGENT_FAILED, code=outcome.code, cause=cause)
    return Ending(Status.FAILED, replies.failure(outcome.code, message), cause)
