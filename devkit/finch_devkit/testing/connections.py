"""Warns of each line of an agent that opens, outside a step, a connection whose traffic cannot be saved.

Python tells of each socket that connects and each SQLite file that is opened. A library that connects in C
tells of nothing, so it is wrapped, beneath any name that the agent may have imported. The stack then says
whose connection it is. A library may connect in a branch of its own, so a branch goes on from its maker's.
"""

import os
import re
import socket
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial, wraps
from inspect import getattr_static
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

from finch_agent.adapters.http.policy import UNSAVED_CALLER
from finch_agent.adapters.watching import saving
from finch_agent.durable.branches import Branch, here
from finch_agent.layer import is_the_agents

# These connect in C, or by a request that the adapters let pass.
SEAMS = {
    ("aiohttp:ClientSession", "ws_connect"): "a WebSocket",
    ("psycopg:Connection", "_get_connection_params"): "a PostgreSQL connection",
    ("psycopg:AsyncConnection", "_get_connection_params"): "a PostgreSQL connection",
    ("psycopg2", "_connect"): "a PostgreSQL connection",
    ("MySQLdb.connections:Connection", "__init__"): "a MySQL connection",
    ("pyodbc", "connect"): "an ODBC connection",
    ("curl_cffi:Curl", "__init__"): "an HTTP client",
    ("grpc._channel:Channel", "__init__"): "a gRPC channel",
    ("grpc.aio._channel:Channel", "__init__"): "a gRPC channel",
}
# Modules whose sockets carry HTTP, MCP or logs, or join the order's own processes.
HARMLESS = re.compile(
    r"(?:httpx2?|httpcore2?|urllib3|http\.client|aiohttp|mcp|logging|multiprocessing|finch_devkit\.testing\.model)\b"
)
NO_EFFECT = re.compile(r"^$|^(?:file:)?:memory:|[?&](?:mode=memory|mode=ro|immutable=1)\b")
TEST_FILE = re.compile(r"test_.*|.*_test\.py|conftest\.py")
WARNING = (
    "This line opens {} outside a step. What is sent over it is not saved, so every replay sends it again, "
    "and may get another answer. Open and use it inside task.step(...) or a @saved function, with once=True "
    "if it must not happen twice."
)


class UnsavedConnection(UserWarning):
    pass


class Line(NamedTuple):
    file: str
    number: int


_found: dict[Line, str] = {}
_told: set[Line] = set()
_origins: list[dict[str, Line | None]] = []  # while a task runs: the line that made each branch, by its name


@contextmanager
def noticing_connections() -> Iterator[None]:
    """It warns afterwards, since a warning may be set to raise, and the agent might catch that."""
    __tracebackhide__ = True
    _listen()
    with ExitStack() as stack:
        for owner, name, wrapped in _seams():
            stack.enter_context(patch.object(owner, name, wrapped))
        stack.enter_context(patch.object(Branch, "spawn", _spawning(Branch.spawn)))
        _origins.append({})
        stack.callback(_origins.pop)
        yield
    for line in sorted(_found.keys() - _told):
        _told.add(line)
        warnings.warn_explicit(WARNING.format(_found[line]), UnsavedConnection, *line)


@cache
def _listen() -> None:
    sys.addaudithook(_hear)


@cache
def _seams() -> list[tuple[Any, str, Any]]:
    return list(wrapped_seams(SEAMS, lambda what, _: _notice(what)))


def wrapped_seams(
    seams: Mapping[tuple[str, str], str], notice: Callable[[str, str], None]
) -> Iterator[tuple[Any, str, Any]]:
    """Whichever are installed are imported now, since a handler may import one as it runs.

    `notice` is told what is being opened, and by which package.
    """
    for (home, name), what in seams.items():
        with suppress(ImportError, AttributeError):
            owner, told = resolve_name(home), partial(notice, what, re.split("[.:]", home)[0])
            yield owner, name, _noticing(getattr_static(owner, name), told)


def _noticing(connect: Any, notice: Callable[[], None]) -> Any:
    if isinstance(connect, classmethod):
        return classmethod(_noticing(connect.__func__, notice))

    @wraps(connect)
    def noticed(*arguments: Any, **keywords: Any) -> Any:
        notice()
        return connect(*arguments, **keywords)

    return noticed


def _spawning(spawn: Callable[[Branch, Any], Branch]) -> Callable[[Branch, Any], Branch]:
    def spawned(maker: Branch, job: Any) -> Branch:
        branch = spawn(maker, job)
        if _origins and saving():
            _origins[-1][branch.name] = _agents_line()
        return branch

    return spawned


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and _origins and arguments[0].type == socket.SOCK_STREAM:
        address = arguments[1]
        _notice(f"a connection to port {address[1]}" if isinstance(address, tuple) else "a local socket")
    elif event == "sqlite3.connect" and _origins and (watch := saving()):
        name = os.fsdecode(arguments[0])
        path = Path(unquote(urlsplit(name).path) if name.startswith("file:") else name).resolve()
        if not (NO_EFFECT.search(name) or path.is_relative_to(Path(watch.run.context.tmp).resolve())):
            _notice("a SQLite database that is not in task.tmp")


def _notice(what: str) -> None:
    if _origins and saving() and (line := _agents_line()):
        _found.setdefault(line, what)


def _agents_line() -> Line | None:
    """The nearest, unless harmless code or the test's own is nearer."""
    frame: FrameType | None = sys._getframe()
    harmless = False
    while frame:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if code.co_name == "_carry" or (code.co_name == "_run_once" and here().maker):
            break  # the branch began here
        if _is_a_tests(code.co_filename):
            return None
        if is_the_agents(code.co_filename):
            return None if harmless else Line(code.co_filename, frame.f_lineno)
        harmless |= bool(HARMLESS.match(module) or UNSAVED_CALLER.match(module))
        frame = frame.f_back
    return None if harmless else _origins[-1].get(here().name)


def _is_a_tests(file: str) -> bool:
    if TEST_FILE.fullmatch(file.rpartition("/")[2]):
        return True
    return is_the_agents(file) and Path(file).is_relative_to(
        Path(str(sys.modules["app"].__file__)).with_name("tests")
    )
