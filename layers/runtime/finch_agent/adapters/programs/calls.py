"""A program's request as a call of the engine, made where the program was started.

It is saved only if a replay would make it again. So it is only counted if the program was started in a step,
or is an MCP server, whose own calls are answered from the journal.
"""

import socket
import threading
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace

from finch_agent.adapters.models import watch as models
from finch_agent.adapters.models.exchange import Reply
from finch_agent.adapters.programs import outside, wire
from finch_agent.adapters.programs.aliases import Aliases
from finch_agent.adapters.programs.identity import comparable
from finch_agent.adapters.programs.running import Program
from finch_agent.adapters.watching import only_counted
from finch_agent.durable.branches import Branch, out_of_sight, standing
from finch_agent.durable.outcomes import Overtaken, Pause, failed
from finch_agent.durable.row import Kind
from finch_agent.errors import Canceled

STOPPED = Reply(400, {"content-type": "application/json"}, b'{"error":{"message":"The order has stopped."}}')


class Caller:
    def __init__(
        self, program: Program, branch: Branch, env: dict[str, str], servers: dict[str, bool]
    ) -> None:
        self._program, self._run, self._branch, self._servers = program, program.run, branch, servers
        self._is_saved = program.watch.saves and not (
            program.step or program.is_mcp_server or program.cleans_up
        )
        self._upstream, self._aliases = wire.Upstream(env), Aliases(program.run.readings, branch.name, env)
        # The requests whose replies have yet to be delivered, by the connection that waits for each.
        self._undelivered: dict[socket.socket, tuple[tuple[str, bytes], Future[Reply | None]]] = {}
        self._lock = threading.Lock()
        program.on_kill.append(self._cut_off)

    def answer(self, heard: wire.Heard, connection: socket.socket) -> Reply | None:
        """A program that tires of waiting sends its request again. That one gets the first one's reply."""
        request = heard.target, heard.body
        with self._lock:
            equals = (each for each, (other, _) in self._undelivered.items() if other == request)
            earlier = next(filter(wire.has_hung_up, equals), None)
            _, future = self._undelivered.pop(earlier) if earlier else (request, Future())
            self._undelivered[connection] = request, future
        if not earlier:
            future.set_result(self._try(heard))
        reply = future.result()
        with self._lock:
            if not wire.has_hung_up(connection):
                self._undelivered.pop(connection, None)
        return reply

    def _try(self, heard: wire.Heard) -> Reply | None:
        only_counted.set(not self._is_saved)  # each request has a thread of its own
        try:
            with standing(self._place()):
                return self._reply(heard)
        except (Pause, Canceled):
            pass
        except Exception as error:
            self._run.note(failed(error))
        if self._program.is_mcp_server:
            return STOPPED
        self._program.kill()
        return None

    def _place(self) -> Branch:
        """An MCP server works for the call under way, which may finish in a pause."""
        if not self._program.is_mcp_server:
            return self._branch
        tries = [each for each in list(self._run.tries) if each.working]
        inside = max(tries, key=lambda each: (each.row.kind is Kind.MCP, each.sheltered), default=None)
        return replace(self._branch, inside=inside, cleaning=self._run.told)

    def _reply(self, heard: wire.Heard) -> Reply:
        is_claude = heard.headers.get("user-agent", "").startswith("claude-cli/")
        if (seen := models.spot(heard.method, heard.target)) is None:
            return self._pass_on(heard, is_claude)
        self._program.is_driven = not self._program.is_mcp_server
        known = heard.body
        if is_replayed := is_claude and self._is_saved:
            heard = heard._replace(body=self._aliases.as_at_first(heard.body))
            known = comparable(heard.body)
        # A compressed body is as unreadable as a stream, and a budget refuses both.
        if (
            call := seen(heard.headers, iter([known]) if "content-encoding" in heard.headers else known)
        ) is None:
            return self._pass_on(heard, is_claude)
        reply: Reply = call.perform(lambda _: self._send(heard))
        if is_replayed and reply.status == 200 and not reply.lost:
            outside.admit_tools(self._program.watch, self._servers, reply)
            return self._aliases.as_now(reply)
        return reply

    def _pass_on(self, heard: wire.Heard, is_claude: bool) -> Reply:
        """It goes as the agent's own would. Claude only counts tokens this way, and can do without."""
        if is_claude and models.stand_in:
            return wire.NOT_FOUND
        with out_of_sight() if is_claude else nullcontext():
            return self._upstream.send(heard)

    def _send(self, heard: wire.Heard) -> Reply:
        reply = self._upstream.send(heard)
        if reply.lost and self._program.is_killed:  # it is not tried again, and a replay must not get this
            raise Pause(Overtaken())
        return reply

    def _cut_off(self) -> None:
        """In a pause the call under way is finished and saved, since it is paid for."""
        if self._run.ended or not self._run.stop:
            self._upstream.hang_up()
