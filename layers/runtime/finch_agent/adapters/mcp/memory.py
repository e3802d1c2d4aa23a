"""What a server remembers of a session, which a replay must not lose in silence.

A *change* is a call that is not a read. A replay skips those that have finished, so before the session's next
new call the server is brought to where it was. Over HTTP the client rejoins the earlier session. Any other
server is new, and is sent again the tools that `mcp_rebuild` lists for it. If neither can be done, the order
fails.

A replayed call says by itself which session it belongs to. A change inside a step is never reached, so it
gets a row that is not replayed, and counts once that step has been skipped. Each row's `server` is the
server's address, the session's number, and the ID that a server over HTTP gave it.
"""

import asyncio
import json
import os
import sys
from typing import NamedTuple, NoReturn

from finch_agent.adapters.mcp import wire
from finch_agent.adapters.mcp.questions import Questions
from finch_agent.adapters.mcp.sending import Line, Sending
from finch_agent.adapters.mcp.transports import Transport
from finch_agent.adapters.mcp.wire import Reply, Request
from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call
from finch_agent.durable.notices import warn
from finch_agent.durable.outcomes import Ended, Failed, Postponed, causes, failed
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.run import Run
from finch_agent.errors import Busy, Fail

CLOSE = "close"
OUTSIDE = "Call it outside any step, or give the server that credential as it starts."
# Frameworks ask for these before every model call, so they come after an order's last change too.
CATALOGUES = ("tools/list", "prompts/list")


class Server(NamedTuple):
    address: str
    number: str
    http: str

    @classmethod
    def of(cls, row: Row) -> "Server":
        return cls(*row.server.split(" ", 2))


class Earlier:
    """The changes that earlier runs made inside steps."""

    def __init__(self, run: Run) -> None:
        self._run, self.mark = run, os.urandom(4).hex()
        self.live: set[str] = set()  # the numbers of this run's sessions
        self.advised: set[str] = set()
        with run.ledger.lock:
            rows = {key: row for key, row in run.ledger.rows.items() if row.finished}
        records = [row for row in rows.values() if row.kind is Kind.MCP and row.server and not row.replayed]
        self._rows = [row for row in records if not row.within]
        latest: dict[str, list[Row]] = {}  # by step. One that was cut off ran again, against a new server
        for row in sorted(records, key=lambda row: row.begun):
            if (step := next(filter(None, map(rows.get, row.within[::-1])), None)) and step.begun < row.begun:
                mark = row.key.rpartition(":")[0]
                latest[step.key] = [each for each in latest.get(step.key, []) if each.key.startswith(mark)]
                latest[step.key].append(row)
        self._rows += [row for each in latest.values() for row in each]
        self._finished = set(rows)

    def skipped(self, address: str) -> list[Row]:
        passed = self._finished & self._run.heard
        rows = (row for row in self._rows if Server.of(row).address == address)
        return [row for row in rows if not row.within or not passed.isdisjoint(row.within)]


class Memory:
    def __init__(
        self,
        watch: Watch,
        earlier: Earlier,
        line: Line,
        transport: Transport,
        name: str,
        address: str,
        number: str,
    ) -> None:
        self._watch, self._run, self._earlier, self._line = watch, watch.run, earlier, line
        self._name, self._address, self._number = name, address, number
        self._forgets, self._http = transport.forgets, transport.http
        self._listed = watch.options.mcp_rebuild.get(name)
        self._skipped: dict[str, tuple[Row, Request | None]] = {}
        self._settled: set[str] = set()  # the keys of the changes that the server has
        self._lacked: set[str] = set()  # the names of those that a rebuild left out, after one that it sent
        self._made: list[Row] = []  # those of this run
        self._has_records, self._is_unsure, self._lock = False, False, asyncio.Lock()
        if self._http:
            self._http.keeps = self._needed

    @property
    def server(self) -> str:
        return " ".join((self._address, self._number, self._http.id if self._http else ""))

    def skip(self, row: Row, request: Request | None = None) -> None:
        self._skipped[row.key] = row, request
        self._number = (server := Server.of(row)).number
        self._earlier.live.add(server.number)
        if self._http:
            self._http.spare.add(server.http)

    def note(self, row: Row) -> None:
        self._made.append(row)
        self._received().add(row.key)

    def record(self, call: Call, request: Request, reply: Reply) -> None:
        if within := here().within:
            state = State.FAILED if reply.fault else State.DONE
            row = self._row(call.name, within)._replace(state=state, effect=True, arguments=call.arguments)
            row = row._replace(error=reply.fault, lost=reply.lost)
            self._has_records = True
            self.note(self._write(row, request, reply))

    async def restore(self, request: Request) -> None:
        """Before a new call."""
        async with self._lock:
            is_needed = not (request.method in CATALOGUES or self._run.cleaning)
            self._gather(is_needed)
            if self._is_unsure and is_needed:
                self._fail("was being rebuilt when its caller stopped waiting.")
            owed = [each for key, each in self._skipped.items() if key not in self._settled]
            owed.sort(key=lambda each: each[0].finish or each[0].begun)
            if self._made and is_needed and self._forgets and self._listed is None:
                self._advise()
            if owed and (self._forgets or not await self._rejoin(Server.of(owed[-1][0]).http)):
                if self._listed is None:
                    if is_needed:
                        self._advise()
                        self._fail(f"has forgotten this order's earlier calls. {self._advice()}")
                    return
                for row, made in owed:
                    await self._send_again(row, made)
                    if row.key not in self._received() and self._received() and row.state is State.DONE:
                        self._lacked.add(row.name)
            self._settled.update(row.key for row, _ in owed)
            if (
                f"{self._name}.{request.tool}" in self._lacked
            ):  # a second checkout would pay for the first's too
                self._fail(
                    f"was rebuilt without the earlier call of {request.tool!r}, so another could use the "
                    "same items twice. If that tool buys nothing, add it to mcp_rebuild. Otherwise open a "
                    "new session each time that it has been called."
                )

    def close(self, with_its_step: bool) -> None:
        """A session that has ended leaves nothing for a later one to take over."""
        self._gather(False, adopting=False)
        if self._has_records and (with_its_step or not self._will_replay()):
            beside = {
                each.row.key for each in list(self._run.tries) if each.row.kind in (Kind.STEP, Kind.TOOL)
            }
            row = self._row(f"{self._name} {CLOSE}", here().within or tuple(sorted(beside)))
            row = self._write(row, Request(CLOSE, {}), Reply(wire.types().EmptyResult()))
            if not with_its_step:
                self._watch.on_busy.append(lambda: self._run.write_again(row))

    def _gather(self, is_needed: bool, adopting: bool = True) -> None:
        """The changes inside skipped steps. A session that a skipped step left open is this one."""
        rows = self._earlier.skipped(self._address)
        numbers = {Server.of(row).number for row in rows if row.effect}
        if adopting and self._number not in numbers and not (self._skipped or self._made):
            closed = {Server.of(row).number for row in rows if not row.effect}
            left_open = numbers - closed - self._earlier.live
            if len(left_open) == 1:
                self._number = left_open.pop()
            elif left_open and is_needed and self._listed != frozenset():
                self._fail("had several sessions that were opened inside steps. Open them in the handler.")
        for row in rows:
            if row.effect and Server.of(row).number == self._number:
                self._has_records = True
                self.skip(row)

    async def _rejoin(self, earlier: str) -> bool:
        if self._http is None or earlier in ("", self._http.id):
            return True
        if self._made or self._settled:  # this run's session has changes of its own
            return False
        version = str(self._line.greeting.get("protocolVersion", ""))
        try:
            return bool(version) and await self._http.rejoin(earlier, self._line.client, version)
        except Exception as error:
            why = f"the MCP server {self._name!r} cannot be reached: {type(error).__name__}"
            self._run.halt(Postponed(why))

    async def _send_again(self, row: Row, request: Request | None) -> None:
        if request is None:
            value = json.loads(self._run.load(row.value))
            request = Request(value["method"], value["params"])
        if request.tool not in (self._listed or ()) or row.key in self._received():
            return
        if wire.WITHHELD in json.dumps(request.params):
            self._fail(
                f"cannot be sent {request.tool!r} again, since its credential was not stored. {OUTSIDE}"
            )
        self._run.refuse_if_stopping()
        self._run.spared.discard(row.key)
        questions, self._is_unsure = Questions(self._run, row.key), True
        sending = Sending(self._line, request.method, *request.typed(self._line.client))
        try:
            while (reply := await sending.next()) is None:
                sending.answer(await questions.answer(sending.question or {}, anew=False))
        finally:
            sending.end()
        self._is_unsure = False
        if reply.lost and (stop := self._run.stop) and not isinstance(stop, Ended):
            self._run.halt(stop)  # the pause has closed the session
        self._received().add(row.key)
        if reply.lost or bool(reply.fault) != (row.state is State.FAILED):
            now, before = reply.fault or "it worked", row.error or "it worked"
            self._fail(
                f"was sent {request.tool!r} again, and ended another way. Before: {before}. Now: {now}."
            )

    def _received(self) -> set[str]:
        """Under the fixture, a session that the import opened lasts through every run."""
        by_order = vars(self._line.client).setdefault("finch_received", {})
        return by_order.setdefault(self._run.context.tmp, set())  # type: ignore[no-any-return]

    def _needed(self) -> set[str]:
        rows = [*self._made, *(row for row, _ in self._skipped.values())]
        return {Server.of(row).http for row in rows} if self._will_replay() else set()

    def _will_replay(self) -> bool:
        if self._run.stop:
            return not isinstance(self._run.stop, Ended | Failed)
        error = sys.exception()
        return self._run.busy or (error is not None and any(isinstance(each, Busy) for each in causes(error)))

    def _row(self, name: str, within: tuple[str, ...]) -> Row:
        number = next(self._run.ledger.numbers)
        row = Row(
            f"mcp:{self._earlier.mark}:{number}", Kind.MCP, name, State.DONE, within, here().name, False
        )
        return row._replace(begun=number, server=self.server, started_at=self._run.host.now())

    def _write(self, row: Row, request: Request, reply: Reply) -> Row:
        with self._run.strictly():
            self._run.ledger.make_room(row.key)
            return self._run.write(row._replace(encoding=wire.ENCODING, value=wire.dump(request, reply)))

    def _advice(self) -> str:
        rows = [*(row for row, _ in self._skipped.values()), *self._made]
        tools = dict.fromkeys(row.name.removeprefix(f"{self._name}.") for row in rows)
        name, listed = json.dumps(self._name, ensure_ascii=False), json.dumps(list(tools), ensure_ascii=False)
        return (
            f"If it keeps nothing in memory between calls, write Agent(mcp_rebuild={{{name}: []}}). "
            "Otherwise list the tools that a replay is to send again, as in "
            f"Agent(mcp_rebuild={{{name}: {listed}}}), leaving out any that buys, sends or writes something."
        )

    def _advise(self) -> None:
        if self._name not in self._earlier.advised:
            self._earlier.advised.add(self._name)
            warn(f"The MCP server {self._name!r} forgets its session, which fails a replay. {self._advice()}")

    def _fail(self, why: str) -> NoReturn:
        failure = Fail(
            "step_in_doubt", "The task was interrupted, and a service that it uses has lost its work."
        )
        failure.add_note(f"The MCP server {self._name!r} {why}")
        self._run.halt(failed(failure))
