"""A port on loopback that stands in for each model service of one run's programs.

Each of a program's services has a secret path, so a request shows who sent it and where it was meant to go.
Most programs that are told of the relay never call it, so what serves a request is loaded on the first.
"""

import os
import select
import socket
import threading
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from finch_agent.adapters.programs import variables
from finch_agent.adapters.programs.running import Program
from finch_agent.adapters.watching import Watch
from finch_agent.durable.branches import Branch, here

if TYPE_CHECKING:
    from finch_agent.adapters.programs.calls import Caller

LOOK_MILLISECONDS = 200


class Route(NamedTuple):
    client: "Client"
    base: str


class Client:
    """A program that has been told of the relay."""

    def __init__(self, program: Program, env: dict[str, str]) -> None:
        self.program, self.env = program, env
        self.branch: Branch = replace(here().spawn(Client), run=program.run)
        self.servers: dict[str, bool] = {}  # its MCP servers: whether each is in our process
        self.lock = threading.Lock()

    @cached_property
    def caller(self) -> "Caller":
        from finch_agent.adapters.programs.calls import Caller

        return Caller(self.program, self.branch, self.env, self.servers)


class Relay:
    def __init__(self, watch: Watch) -> None:
        self._watch, self._routes = watch, dict[str, Route]()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._listener.setblocking(False)
        self._origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._accept, name="finch-relay", daemon=True)
        self._waker, self._woken = socket.socketpair()
        self._thread.start()
        watch.exits.callback(self._close)

    def admit(self, program: Program, command: variables.Command) -> dict[str, str] | None:
        """The program's new environment."""
        client = Client(program, env := command.env)
        if command.is_claude:
            from finch_agent.adapters.programs import claude

            claude.prepare_sdk(program)
            program.is_driven, client.servers = True, claude.servers(command)
            if (found := claude.environment(program, command)) is None:
                return None
            client.env = env = found
        relayed = {}
        for name, base in variables.bases(env, variables.ANTHROPIC if command.is_claude else None).items():
            self._routes[secret := os.urandom(16).hex()] = Route(client, base.rstrip("/"))
            relayed[name] = f"{self._origin}/{secret}"
        return env | variables.past_proxies(env) | relayed

    def _accept(self) -> None:
        run, events = self._watch.run, select.poll()
        with self._listener, self._waker, self._woken:
            events.register(self._listener, select.POLLIN)
            events.register(self._woken, select.POLLIN)
            # With a scripted model, an agent that meters nothing has a relay too, and nobody to close it.
            while run.watch or run.active is run:
                ready = dict(events.poll(None if run.watch else LOOK_MILLISECONDS))
                if self._woken.fileno() in ready:
                    return
                try:
                    connection, _ = self._listener.accept()
                except (BlockingIOError, ConnectionError):
                    continue
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
        self._watch.exits.close()

    def _serve(self, connection: socket.socket) -> None:
        from finch_agent.adapters.programs import wire

        with connection:
            if (heard := wire.read(connection)) is None:
                return None
            secret, slash, path = heard.target.removeprefix("/").partition("/")
            if (route := self._routes.get(secret)) is None:
                return wire.write(connection, wire.NOT_FOUND)
            with route.client.lock:
                caller = route.client.caller
            if reply := caller.answer(heard._replace(target=route.base + slash + path), connection):
                wire.write(connection, reply)
        return None

    def _close(self) -> None:
        self._routes.clear()
        if threading.current_thread() is not self._thread and self._thread.is_alive():
            self._waker.send(b".")
            self._thread.join()
