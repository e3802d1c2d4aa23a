"""The ways out of the process that no adapter sees into: other sockets, other programs, and clients in C."""

import os
import re
import socket
import sys
from contextlib import suppress
from functools import partial
from multiprocessing import util
from types import FrameType
from typing import Any

from finch_agent.adapters.programs.running import is_for_mcp
from finch_agent.adapters.servers import is_the_orders
from finch_agent.durable.branches import out_of_sight, unseen
from finch_agent.durable.run import Run
from finch_devkit.testing.connections import SEAMS, wrapped_seams
from finch_devkit.trial.child.guard import Guard

IN_C = {place: what for place, what in SEAMS.items() if place[1] != "ws_connect"} | {
    # A function takes each of these classes' place, so the fixture, which only warns, leaves them alone.
    ("confluent_kafka", "Producer"): "a Kafka connection",
    ("pycurl", "Curl"): "an HTTP client",
    ("primp", "Client"): "an HTTP client",
    ("primp", "AsyncClient"): "an HTTP client",
}
# These may connect before a request begins, and each request is then seen.
HTTP_CLIENTS = ("http.client", "urllib3.")
# Libraries run these to learn what machine they are on.
LOOKS_AT_THE_MACHINE = re.compile(
    r"(?:uname|file|ldconfig|lsb_release|lscpu|sw_vers|sysctl -n|nvidia-smi"
    r"|git (?:-*version|rev-parse|describe))(?: [\w /.=-]*)?"
)
STANDARD_CALLERS = ("platform", "ctypes.util", "uuid", "multiprocessing.resource_tracker")


class Edges:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._hosts: dict[object, set[str]] = {}  # by port: the names that have been looked up

    def install(self) -> None:
        for owner, name, wrapped in wrapped_seams(IN_C, self._client):
            setattr(owner, name, wrapped)
        util.spawnv_passfds = partial(self._spawn, util.spawnv_passfds)
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event:
            case "socket.getaddrinfo" if isinstance(host := arguments[0], str | bytes):
                self._hosts.setdefault(str(arguments[1]), set()).add(os.fsdecode(host))
            case "socket.connect" if not unseen.get() and arguments[0].type == socket.SOCK_STREAM:
                self._connect(arguments[1])
            case "subprocess.Popen" | "os.exec" | "os.posix_spawn":
                if event == "subprocess.Popen" or not _is_called_by("subprocess"):
                    self._program([os.fsdecode(each) for each in arguments[1]])
            case "os.system":
                self._program(["sh", "-c", os.fsdecode(arguments[0])])
            case "os.fork" | "os.forkpty":
                self._program(["python"])

    def _connect(self, address: Any) -> None:
        guard = self._guard
        if not isinstance(address, tuple):
            path = os.fsdecode(address)
            if _is_called_by("multiprocessing."):  # of a fork that has been allowed
                return None
            return guard.let_through(guard.allows(path), path, f"use the socket {path}", path)
        number, port = address[:2]
        if _is_called_by(*HTTP_CLIENTS) or is_the_orders(Run.current().watch, number, port):
            return None
        names = [*sorted(each for each in {*self._hosts.get(str(port), ())} if _is_at(each, number)), number]
        what = f"connect to port {port} of {names[0]}, where what it sends cannot be seen"
        is_allowed = any(guard.allows_host(each.lower(), port) for each in names)
        return guard.let_through(is_allowed, f"{names[0]}:{port}", what, names[0])

    def _program(self, words: list[str]) -> None:
        name = words[0].rpartition("/")[2]
        if is_for_mcp() or _is_called_by(*STANDARD_CALLERS):
            return
        if not LOOKS_AT_THE_MACHINE.fullmatch(" ".join([name, *words[1:]])):
            name = "python" if re.fullmatch(r"python[\d.]*", name) else name
            what = f"start the program {name}, whose own connections cannot be seen"
            self._guard.let_through(self._guard.allows(name), name, what, name)

    def _spawn(self, spawn: Any, *arguments: Any) -> Any:
        self._program(["python"])
        return spawn(*arguments)

    def _client(self, what: str, package: str) -> None:
        what = f"open {what} with {package}, where what it sends cannot be seen"
        self._guard.let_through(self._guard.allows(package), package, what, package)


def _is_at(host: str, number: str) -> bool:
    with suppress(OSError), out_of_sight():
        return any(each[4][0] == number for each in socket.getaddrinfo(host, None))
    return False


def _is_called_by(*modules: str) -> bool:
    """The nearest caller, past whatever only makes sockets and programs."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module, frame = str(frame.f_globals.get("__name__")), frame.f_back
        if module.startswith(modules):
            return True
        if module not in ("socket", "ssl", "subprocess") and not module.startswith(
            ("finch_devkit", "finch_agent")
        ):
            return False
    return False
