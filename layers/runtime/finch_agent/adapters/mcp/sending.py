"""The requests that are out on one session, and which of them a server's question belongs to.

A call whose question is open counts as having done nothing yet, and is sent again after a pause. So a
question must never be put down to the wrong call, which could be a payment. The older protocol does not say
which call asks, so the others are let finish first. If that cannot tell, the server gets an error.

A question that is given up is never answered, not even with "cancel": a tool may take that as leave to go on.
"""

import asyncio
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from finch_agent.adapters.mcp import wire
from finch_agent.adapters.mcp.wire import Reply
from finch_agent.durable.branches import here
from finch_agent.protocol.documents import Document

MAX_ROUNDS = 10
GLANCE_SECONDS = 0.02
ROUND_SECONDS = 0.1  # before a round that asks nothing
PATIENCE_SECONDS = 60  # for the other calls to finish
CROWDED = (
    "The buyer cannot be asked while other calls to this server are under way. Make this call by itself."
)

_current: ContextVar["Sending | None"] = ContextVar("finch_sending", default=None)


class Line:
    def __init__(self, client: Any, send: Callable[..., Any]) -> None:
        self.client, self.send = client, send
        self.out: list[Sending] = []
        self._unplaced = 0  # questions whose call is not known yet

    @property
    def greeting(self) -> Document:
        """The result of `initialize`. It is kept on the client, which under the fixture may outlive a run."""
        return vars(self.client).setdefault("finch_greeting", {})  # type: ignore[no-any-return]

    def askers(self) -> list["Sending"]:
        """The calls that a request from the server may belong to."""
        known = [each for each in self.out if each is _current.get()]
        is_newer = getattr(self.client, "discover_result", None) is not None
        return known if known or is_newer else [each for each in self.out if each.may_ask]

    async def hear(self, question: Document) -> Document | str:
        """The answer for the server, or else why there is none."""
        askers = self.askers()
        with ExitStack() as stack:
            self._unplaced += 1
            try:
                for each in askers:
                    stack.enter_context(each.clock_stopped())
                asker = await self._find(askers)
            finally:
                self._unplaced -= 1
            return await asker.put(question) if asker else CROWDED

    def give_up(self) -> None:
        """A step that closes the session itself has left its calls, so a pause must not wait for them."""
        if not here().maker and (step := here().step):
            for each in [each for each in self.out if each.place.step is step]:
                each.end()

    def close(self) -> None:
        for each in self.out:
            each.task.cancel()

    async def _find(self, askers: list["Sending"]) -> "Sending | None":
        for _ in range(int(PATIENCE_SECONDS / GLANCE_SECONDS)):
            left = [each for each in askers if each.may_ask]
            if not left or any(each.reply and each.reply.fault for each in askers):  # that one may have asked
                return None
            if len(left) == 1:
                return left[0]
            if self._unplaced >= len(left):  # they all wait, so the last to ask is the one that gives way
                return None
            await asyncio.sleep(GLANCE_SECONDS)
        return None


class Sending:
    """One request, in a task of its own, so that it can stand still while the buyer is asked."""

    def __init__(self, line: Line, method: str, request: Any, *arguments: Any, **keywords: Any) -> None:
        self.place = here()
        self.question: Document | None = None
        self._line, self._is_listing = line, method.endswith("/list")
        self._loop = asyncio.get_running_loop()
        self._news, self._answer = asyncio.Event(), self._loop.create_future()
        # Not by create_task, which would make it a branch.
        self.task = asyncio.Task(self._send(request, arguments, keywords), loop=self._loop)
        self.task.add_done_callback(lambda _: self._news.set())
        line.out.append(self)

    @property
    def reply(self) -> Reply | None:
        if not self.task.done():
            return None
        if self.task.cancelled():
            return Reply(error=ConnectionError("The MCP session was closed."))
        return Reply(error=error) if (error := self.task.exception()) else Reply(self.task.result())

    @property
    def may_ask(self) -> bool:
        return not (self._is_listing or self.question or self.task.done())

    async def next(self) -> Reply | None:
        """None if the server has a question."""
        while not (self.task.done() or self.question):
            await self._news.wait()
            self._news.clear()
        return self.reply

    async def put(self, question: Document) -> Document | str:
        self.question, self._answer = question, self._loop.create_future()
        self._news.set()
        return await self._answer  # type: ignore[no-any-return]

    def answer(self, answer: Document | str) -> None:
        self.question, self.place = None, here()
        if not self._answer.done():
            self._answer.set_result(answer)

    def end(self) -> None:
        self.task.cancel()
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())
        with suppress(ValueError):
            self._line.out.remove(self)

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The client's read timeout. anyio has no public way to it. If it fires, the call is sent again."""
        states = getattr(sys.modules.get("anyio._backends._asyncio"), "_task_states", {})
        scope = getattr(states.get(self.task), "cancel_scope", None)
        if scope is None or scope.deadline == math.inf:
            yield
            return
        left, scope.deadline = scope.deadline - self._loop.time(), math.inf
        try:
            yield
        finally:
            scope.deadline = self._loop.time() + left

    async def _send(self, request: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """In the newer protocol a server returns its questions, and gets the request again with answers."""
        _current.set(self)
        client, result = self._line.client, await self._line.send(request, *arguments, **keywords)
        for _ in range(MAX_ROUNDS if vars(client).get("finch_asks") else 0):
            if getattr(result, "result_type", None) != "input_required":
                break
            asked = result.input_requests or {}
            responses = {key: await _respond(client, key, each) for key, each in asked.items()}
            await asyncio.sleep(0 if asked else ROUND_SECONDS)
            again = {"input_responses": responses or None, "request_state": result.request_state}
            request = request.model_copy(update={"params": request.params.model_copy(update=again)})
            result = await self._line.send(request, *arguments, **keywords)
        return result


async def _respond(client: Any, key: str, request: Any) -> Any:
    context = sys.modules["mcp.client.session"].ClientRequestContext(session=client, request_id=key)
    response = await client.dispatch_input_request(context, request)
    if isinstance(response, wire.types().ErrorData):
        raise sys.modules["mcp"].MCPError.from_error_data(response)
    return response
