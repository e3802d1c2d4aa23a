"""The lines over which the agent's process calls its ports."""

import socket
import threading
from contextlib import closing, suppress

import pytest

from finch_agent.sandbox.channel import Channel
from finch_agent.sandbox.child.remote import Lines


class Interrupts:
    def __reduce__(self):
        raise KeyboardInterrupt


@pytest.fixture
def lines():
    """Each call is answered with its name, and the number of the line that it came on."""
    ours, theirs = socket.socketpair()

    def answer(channel, number):
        with closing(channel), suppress(EOFError, OSError):
            while True:
                channel.send((channel.receive()[0], number))

    def listen():
        number = 0
        while descriptors := socket.recv_fds(theirs, 1, 1)[1]:
            channel = Channel(socket.socket(fileno=descriptors[0]))
            threading.Thread(target=answer, args=(channel, number := number + 1), daemon=True).start()

    (listener := threading.Thread(target=listen, daemon=True)).start()
    with theirs:
        with ours:
            yield (lines := Lines(ours))
            lines.hang_up()
        listener.join()


def test_a_line_is_used_again_until_it_is_hung_up(lines):
    assert [lines.ask(name, ()) for name in "ab"] == [("a", 1), ("b", 1)]
    lines.hang_up()
    assert lines.ask("c", ()) == ("c", 2)


def test_a_call_that_was_cut_off_half_way_garbles_no_other(lines):
    with pytest.raises(KeyboardInterrupt):
        lines.ask("a", (bytes(1_000_000), Interrupts()))
    assert lines.ask("b", ()) == ("b", 2)
