"""A fork server: a process that, on request, makes a copy of itself, or ends one with all that it started.

The nursery, the imported process and the local stack's Lambda are each one. It reaps a copy only when told
to end it, so a process ID is never stale. When its owner goes away, even by SIGKILL, it ends them all.
"""

import os
import signal
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

from finch_agent.sandbox import programs

REQUEST, REPLY = struct.Struct("qq"), struct.Struct("q")
NEW = 0  # in place of a process ID
MAX_DESCRIPTORS = 2
HEAD_START_SECONDS = 0.2


class Fork(NamedTuple):
    pid: int
    mark: int


class ForkServer:
    """The owner's side. Any thread may use it."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def fork(self, *descriptors: int) -> Fork:
        """Raises OSError if the server has gone."""
        mark = programs.new_mark()
        return Fork(self._ask(Fork(NEW, mark), descriptors), mark)

    def end(self, fork: Fork) -> int:
        """Returns its exit code."""
        try:
            return self._ask(fork, ())
        except OSError:  # the server has gone, so another process may have reaped this one
            programs.end(fork.mark, None if programs.TRACEABLE else fork.pid)
            return -signal.SIGKILL

    def close(self) -> None:
        with self._lock:
            self._stream.close()

    def _ask(self, fork: Fork, descriptors: tuple[int, ...]) -> int:
        with self._lock:
            try:
                if descriptors:
                    socket.send_fds(self._stream, [REQUEST.pack(*fork)], descriptors)
                else:
                    self._stream.sendall(REQUEST.pack(*fork))
                if not (reply := self._stream.recv(REPLY.size)):
                    raise ConnectionResetError("The fork server has stopped.")
            except BaseException:  # or the reply that nobody read would pass for the next one
                self._stream.close()
                raise
        return int(REPLY.unpack(reply)[0])


def serve(owner: socket.socket, live: Callable[..., object], wait: Callable[[], object] = bool) -> None:
    """Until the owner has gone. A copy runs `live` with its descriptors, and `wait` precedes each request."""
    forks: set[Fork] = set()
    try:
        with suppress(ConnectionError):
            while True:
                wait()
                request, descriptors, _, _ = socket.recv_fds(owner, REQUEST.size, MAX_DESCRIPTORS)
                if not request:
                    break
                if (fork := Fork(*REQUEST.unpack(request))).pid == NEW:
                    forks.add(fork := spawn(partial(_begin, live, descriptors), owner, fork.mark))
                    for descriptor in descriptors:
                        os.close(descriptor)
                    owner.sendall(REPLY.pack(fork.pid))
                else:
                    forks.remove(fork)
                    owner.sendall(REPLY.pack(end(fork)))
    finally:
        if forks and not programs.TRACEABLE:  # a copy that is a server must end its own forks first
            time.sleep(HEAD_START_SECONDS)
        for fork in forks:
            end(fork)


def spawn(work: Callable[[], object], unwanted: socket.socket, mark: int) -> Fork:
    flush_streams()
    if (pid := os.fork()) == 0:
        _live(work, unwanted, mark)
    return Fork(pid, mark)


def end(fork: Fork) -> int:
    """For a child of this process. Returns its exit code."""
    programs.end(fork.mark, fork.pid)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(fork.pid, 0)[1])
    except ChildProcessError:  # the agent's import has told the system to reap children
        return -signal.SIGKILL


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # the agent may have closed or replaced it
            stream.flush()


def _begin(live: Callable[..., object], descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    live(*descriptors)


def _live(work: Callable[[], object], unwanted: socket.socket, mark: int) -> NoReturn:
    try:
        programs.wear(mark)
        unwanted.close()
        with suppress(EOFError, ConnectionError):  # the owner has gone
            work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
