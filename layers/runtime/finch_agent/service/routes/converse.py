"""One round of a conversation: claim it, run it once, store the reply, then send it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from finch_agent.durable.outcomes import Asked, Completed, Failed, Outcome, Postponed, TimedOut, crashed
from finch_agent.protocol import replies
from finch_agent.protocol.conversation import Conversation
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.protocol.refusals import conflict, unavailable
from finch_agent.sandbox.messages import STILL_STARTING, Killed, RunTurn, Starting, Unloaded
from finch_agent.sandbox.parent.remembering import TurnPorts
from finch_agent.service.backend import Backend
from finch_agent.service.endings import ending
from finch_agent.service.http.gateway import Request
from finch_agent.storage.aws import Unavailable, persist
from finch_agent.storage.invocations import Claim
from finch_agent.storage.memories import StoredMemory
from finch_agent.storage.payloads import Stored
from finch_agent.storage.table import Conflict
from finch_agent.telemetry import count, tag

STOP_SECONDS = 1.5  # to unwind the agent, store the reply and send it
SAVE_SECONDS = 1  # a reply that cannot be stored by this long before the end gets a 503
UNWIND_SECONDS = 0.5  # the ports give up this much earlier, so that the turn is put off and not stopped
LOOK_SECONDS = 0.2
TOO_LATE = ("deadline_exceeded", "The agent did not answer in time.")


class Round:
    def __init__(
        self,
        backend: Backend,
        request: Request,
        dispatch: Dispatch,
        conversation: Conversation,
        expires_at: int,
    ) -> None:
        self._backend, self._clock, self._conversation = backend, backend.clock, conversation
        self._invocations = backend.invocations
        ends_at = min(dispatch.deadline, request.ends_at)
        self._dispatch = replace(dispatch, deadline=ends_at - STOP_SECONDS)
        self._wait_until, self._save_until = request.ends_at - STOP_SECONDS, request.ends_at - SAVE_SECONDS
        lease_until = max(ends_at, self._clock.now() + STOP_SECONDS)
        self._claim = Claim.for_round(dispatch.invocation_id, expires_at, conversation.round, lease_until)
        self._ports: TurnPorts | None = None

    def reply(self) -> bytes:
        try:
            stored = self._claim_or_find()
            return self._run() if stored is None else self._backend.payloads.load(stored)
        except Conflict:
            raise unavailable("another request took this turn over") from None
        except Unavailable:
            self._release()
            raise

    def _claim_or_find(self) -> Stored | None:
        """None once this request holds the claim; otherwise the reply that another one stored."""
        with suppress(Conflict):
            self._invocations.open(self._claim, self._dispatch.dispatch_id, self._clock.now())
            return None
        waited = False
        while True:
            held, only_round = self._invocations.find(
                self._dispatch.invocation_id, self._dispatch.dispatch_id
            )
            if held.owner == self._claim.owner:
                return None
            if (stored := self._stored_reply(held, only_round, waited)) is not None:
                tag(duplicate=True)
                return stored
            if self._succeed(held):
                return None
            waited = waited or held.reply is None
            if self._clock.now() + LOOK_SECONDS >= self._wait_until:
                raise unavailable("the first copy of this turn is still running", "busy")
            self._clock.sleep(LOOK_SECONDS)

    def _stored_reply(self, held: Claim, only_round: str | None, waited: bool) -> Stored | None:
        if held.task_id:
            raise conflict(
                "idempotency_conflict", "this invocation or dispatch is a task, not a conversation"
            )
        mine = only_round or self._conversation.round
        if mine == held.round:
            return held.reply
        if earlier := self._invocations.earlier_reply(held, mine):
            return earlier
        # A request that came before the question was asked cannot be its answer.
        return None if held.asked and not waited and not only_round else held.reply

    def _succeed(self, held: Claim) -> bool:
        """Open the round after a question, or take over a claim whose lease has ended."""
        self._claim = self._claim.following(held)
        with suppress(Conflict):
            if held.reply is not None:
                self._invocations.open_round(held, self._claim, self._dispatch.dispatch_id)
                return True
            if held.lease_until <= self._clock.now():
                self._invocations.take_over(held, self._claim)
                self._conversation = self._conversation._replace(is_taken_over=True)
                return True
        return False

    def _run(self) -> bytes:
        self._ports = ports = self._open_ports()
        began, outcome, dispatch = self._clock.now(), self._outcome(ports), self._dispatch
        # Nothing stores these, so `finch-agent report` reads them from the reply's log line.
        seconds = round(self._clock.now() - began, 3)
        tag(offer_id=dispatch.offer_id, contract_test=dispatch.contract_test or None, seconds=seconds)
        status, detail = self._describe(outcome)
        body = replies.turn(self._claim.invocation_id, status, detail)
        stored = persist(self._clock, partial(self._backend.payloads.store, body), self._save_until)
        if not (memory := [] if status is Status.FAILED else ports.memory_writes(self._save_until)):
            ports.release_memory()
        asked = status is Status.INPUT_REQUIRED
        finish = partial(self._invocations.finish, self._claim, stored, asked, *memory)
        persist(self._clock, finish, self._save_until)
        tag(outcome=status, code=detail.get("error", {}).get("code"))
        if status.terminal:
            count(status.title())
        return body

    def _open_ports(self) -> TurnPorts:
        backend, claim, until = self._backend, self._claim, self._dispatch.deadline - UNWIND_SECONDS
        journal, settings = self._invocations.journal(claim), backend.settings
        transfers = partial(backend.transfers, settings.wire)
        memory = StoredMemory(
            backend.table, self._conversation.conversation_id, claim, settings.retention_seconds
        )
        return TurnPorts(self._clock, backend.payloads, journal, transfers, until, memory)

    def _outcome(self, ports: TurnPorts) -> Outcome:
        backend, until = self._backend, self._dispatch.deadline
        if until <= self._clock.now():
            return Failed(*TOO_LATE)
        job = RunTurn(self._dispatch, self._conversation)
        outcome: Outcome | Starting | Unloaded | Killed
        outcome = backend.agent.ready(until) or backend.agent.run(job, until, ports)
        if isinstance(outcome, Starting):
            return TimedOut(STILL_STARTING)
        return crashed(outcome.cause) if isinstance(outcome, Unloaded | Killed) else outcome

    def _describe(self, outcome: Outcome) -> tuple[Status, Document]:
        if isinstance(outcome, TimedOut):
            outcome = Failed(*TOO_LATE, outcome.cause)
        if isinstance(outcome, Completed | Failed):
            status, detail, _ = ending(outcome, self._clock.now())
            return status, detail
        if isinstance(outcome, Asked):
            return Status.INPUT_REQUIRED, replies.asking(outcome.questions)
        if isinstance(outcome, Postponed):
            self._release()
            raise unavailable(outcome.cause, "busy")
        raise Conflict

    def _release(self) -> None:
        """Finch retries a 503 once, at once. That retry must not have to wait for our leases."""
        if self._ports:
            self._ports.release_memory()
        with suppress(Conflict, Unavailable):
            self._invocations.release(self._claim)
