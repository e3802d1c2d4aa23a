"""An MCP request as a call of the engine.

Any reply is a result, and so is an error. When the server asks for input, the try ends and the row is
`waiting`, while the request stands still. The buyer is asked outside the try, so the task may pause there,
and the next try gives the server the answer. After a pause that try sends the request again, and has the
answer at once.
"""

import asyncio
import re
from contextlib import suppress
from typing import Any

from finch_agent.adapters.mcp import wire
from finch_agent.adapters.mcp.questions import IN_A_STEP, Questions
from finch_agent.adapters.mcp.sending import Sending
from finch_agent.adapters.mcp.sessions import Session
from finch_agent.adapters.mcp.wire import Reply, Request
from finch_agent.durable import identity
from finch_agent.durable.call import Call, Codec, Result
from finch_agent.durable.notices import warn
from finch_agent.durable.outcomes import Ended
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.documents import Document

# These set up a session, so each run makes its own.
UNSAVED = re.compile(
    r"initialize|ping|server/discover|logging/setLevel|resources/(?:un)?subscribe|subscriptions/.*"
)
READS = re.compile(r".*/(?:list|read|get)|completion/complete|tasks/result")


async def make(
    session: Session, typed: Any, result_type: Any, more: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    request = Request.read(typed)
    if UNSAVED.fullmatch(request.method) or not session.transport.saved:
        result = await session.line.send(typed, result_type, *more, **keywords)
        if request.method == "initialize":
            session.line.greeting.update(wire.plain(result))
        return result
    if request.tool and request.tool not in session.hints and not session.has_listed:
        with suppress(Exception):  # the package would ask for this list after the call, to check its result
            await session.client.list_tools()
        session.has_listed = True
    exchange = Exchange(session, request, (typed, result_type, *more), keywords)
    reply = await (exchange.perform() if session.watch.is_saving() else exchange.perform_in_a_step())
    if reply.error:
        raise reply.error
    if request.method == "tools/list":
        session.learn(reply.result)
    return reply.result


class Exchange(Codec):
    def __init__(
        self, session: Session, request: Request, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> None:
        self._session, self._run, self._memory, self._request = session, session.run, session.memory, request
        self._arguments, self._keywords = arguments, keywords
        self._sending: Sending | None = None
        self._questions = Questions(session.run, "")
        self._answer: Document | str = ""
        self._raised: BaseException | None = None
        self._call = self._described()

    async def perform(self) -> Reply:
        try:
            return await perform(self._run, self._call)  # type: ignore[no-any-return]
        finally:
            # In a pause its try goes on, until the result is saved.
            if self._sending and self._sending.place.inside not in self._run.awaited:
                self._sending.end()

    async def perform_in_a_step(self) -> Reply:
        """It is not saved. But a replay that skips the step has to know what the server was told."""
        await self._ready()
        sending, reply = self._send(), None
        try:
            while (reply := await sending.next()) is None:
                warn(IN_A_STEP, step=self._call.name)
                sending.answer(IN_A_STEP)
            return reply
        finally:
            sending.end()
            if self._call.effect:
                self._memory.record(self._call, self._request, reply or Reply(error=asyncio.CancelledError()))

    def dump(self, result: Result) -> tuple[str, bytes]:
        self._raised = result.value.error
        return wire.ENCODING, wire.dump(self._request, result.value)

    def load(self, row: Row, data: bytes) -> Reply:
        reply = wire.load(data, self._arguments[1])
        if reply.error:
            reply.error.__cause__ = self._raised
        return reply

    def _described(self) -> Call:
        session, (method, params), tool = self._session, self._request, self._request.tool
        name = f"{session.name}.{tool}" if tool else f"{session.name} {method}"
        key = f"mcp:{identity.digest([session.address, method, params])}"
        call = Call(Kind.MCP, name, key, self._work, self, is_async=True, counted=True, cleans_up=True)
        hints, stored = session.hints.get(tool, {}), self._request.stored
        call.effect = not (hints.get("readOnlyHint") or READS.fullmatch(method))
        call.repeatable = bool(hints.get("idempotentHint"))
        call.writes = session.transport.local and not method.endswith("/list")
        call.arguments = identity.shown((stored.get("arguments") or {}) if tool else stored)
        call.reached, call.ready, call.admit = self._reached, self._ready, self._admit
        call.judge = lambda reply, _: reply.judged() if reply else Result(unfinished=True)
        call.written = self._written
        return call

    def _reached(self, row: Row) -> None:
        Questions(self._run, row.key).reach()
        if row.effect and row.finished:
            self._memory.skip(row, self._request)

    async def _ready(self) -> None:
        if self._sending is None:
            await self._memory.restore(self._request)
            self._call.server = self._memory.server
        elif self._sending.question:
            self._answer = await self._questions.answer(self._sending.question)

    def _admit(self, row: Row) -> None:
        sending = self._sending
        if sending and sending.reply and sending.reply.fault and self._questions.has_waited:
            sending.end()  # the server, or the connection, would not wait for the buyer
            self._sending = None
        if self._sending is None:
            self._questions = Questions(self._run, row.key)

    async def _work(self) -> Reply | None:
        if sending := self._sending:
            sending.answer(self._answer)
        else:
            sending = self._sending = self._send()
        reply = await sending.next()
        if reply and reply.error and not isinstance(reply.error, Exception):
            raise reply.error
        stop = self._run.stop
        if reply and reply.lost and stop and not isinstance(stop, Ended):
            self._run.halt(stop)  # the pause has closed the session, which is no result for the model
        return reply

    def _send(self) -> Sending:
        return Sending(self._session.line, self._request.method, *self._arguments, **self._keywords)

    def _written(self, row: Row) -> None:
        if row.effect and row.finished:
            self._memory.note(row)
        elif row.effect and row.state is State.WAITING and (sending := self._sending):
            sending.task.add_done_callback(lambda _: self._doubt(sending, row.key))

    def _doubt(self, sending: Sending, key: str) -> None:
        """The tool has gone on without its answer, so it must not be sent again."""
        row = self._run.ledger.rows.get(key)
        if (
            row
            and row.state is State.WAITING
            and sending.question
            and sending.reply
            and not sending.reply.fault
        ):
            self._run.write(row._replace(state=State.STARTED))
