"""A server's request for input, as questions to the buyer.

Each is known by the call that it came in and by its words. A replay takes that call's answers along with its
row, whether it skips the call or sends it again, and never uses one for other words.
"""

import json
from collections import Counter

from finch_agent.adapters import steps
from finch_agent.adapters.mcp.forms import CANCEL, Form
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call
from finch_agent.durable.divergence import MAX_MARKS, diverged
from finch_agent.durable.identity import digest
from finch_agent.durable.outcomes import failed
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Kind
from finch_agent.durable.run import Run
from finch_agent.protocol.content import read_content
from finch_agent.protocol.documents import Document

MAX_ASKINGS = 3  # of one request, while the answers are unclear
IN_A_STEP = "An MCP server cannot ask the buyer from inside a step or a @saved function. Call it outside."
UNANSWERED = "The buyer was not asked this before."


class Questions:
    """Those of the call whose row has that key. With no key, each is a call like any other question."""

    def __init__(self, run: Run, key: str, asked: Counter[str] | None = None) -> None:
        self._run, self._key, self._prefix = run, key, f"mcp-{digest(key)[:8]}-"
        self._asked = Counter[str]() if asked is None else asked
        self._used: set[str] = set()
        self.has_waited = False  # for the buyer, in the latest `answer`

    def reach(self) -> None:
        ledger = self._run.ledger
        for key in [key for key in ledger.unreached if key.startswith(f"question:{self._prefix}")]:
            ledger.claim(Call(Kind.QUESTION, key, key), here().name)
            self._run.reach(ledger.rows[key], here())

    async def answer(self, request: Document, anew: bool = True) -> Document | str:
        """An ElicitResult, or else why there is none."""
        run, form, self.has_waited = self._run, Form(request), False
        if run.context.contract_test or run.cleaning:
            return CANCEL
        if anew and here().step:
            return IN_A_STEP
        for _ in range(MAX_ASKINGS):
            if (parts := await self._ask(form.question(), anew)) is None:
                return UNANSWERED
            text, data, _ = read_content(parts)
            if result := form.fill(text, data):
                return result
        return CANCEL

    async def _ask(self, words: str, anew: bool) -> list[Document] | None:
        run, name = self._run, self._prefix + digest(words)
        self._asked[name] += 1
        call = steps.question(run, {f"{name}-{self._asked[name]}": words}, None)
        self._used.add(call.key)
        if self._key and (row := run.ledger.rows.get(call.key)):
            return json.loads(run.load(row.value))  # type: ignore[no-any-return]
        if not anew:
            return None
        earlier = {key for key in list(run.ledger.rows) if key.startswith(f"question:{self._prefix}")}
        if self._key and len(earlier - self._used) >= MAX_MARKS:
            run.halt(failed(diverged(f"An MCP server asks in other words each time: {words!r:.300}.")))
        call.is_async, self.has_waited, last = True, True, run.last
        parts = await perform(run, call)
        run.last = last if self._key else run.last  # a replay comes to the call, and not to its questions
        return parts or []
