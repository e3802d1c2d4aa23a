"""A request's time may run out while the function waits for a fork server."""

import signal
import socket

import pytest

from finch_agent.alarm import TimeUp, within
from finch_agent.sandbox import forks, programs


def test_the_reply_that_nobody_read_is_not_taken_for_the_next_forks_process_id(monkeypatch):
    ended, (ours, theirs) = [], socket.socketpair()
    monkeypatch.setattr(programs, "end", lambda mark, pid: ended.append(mark))
    with ours, theirs:
        server, fork = forks.ForkServer(ours), forks.Fork(1234, programs.new_mark())
        with pytest.raises(TimeUp):
            within(0.3, lambda: server.end(fork))
        with pytest.raises(OSError, match="Bad file descriptor"):
            server.fork(theirs.fileno())
        assert (server.end(fork), ended) == (-signal.SIGKILL, [fork.mark])
