"""A small process that forks each import of the agent.

It is forked before the function has a thread, a connection or a key, so every import starts from that clean
copy of the loaded runtime. If the function dies, it ends the agent's processes and removes their files.
"""

import os
import shutil
import socket
import tempfile
from collections.abc import Callable

from finch_agent import telemetry
from finch_agent.sandbox import forks, programs
from finch_agent.sandbox.parent.output import Output

ANSWER_SECONDS = 4  # for a fork server, which has nothing else to do


class Nursery(forks.ForkServer):
    def __init__(self, live: Callable[[int, int], object], folder: str, output: Output) -> None:
        self._live, self.folder, self.output = live, folder, output

        def serve() -> None:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            output.adopt()
            forks.serve(theirs, live)
            shutil.rmtree(folder, ignore_errors=True)

        ours, theirs = socket.socketpair()
        with theirs, telemetry.turn_to_write():  # a thread that is writing would leave its lock in the copy
            self._process = forks.spawn(serve, ours, programs.new_mark())
        ours.settimeout(ANSWER_SECONDS)
        super().__init__(ours)

    def replace(self) -> "Nursery":
        """Leaves the folder to the next nursery, whose import empties it."""
        successor = Nursery(self._live, self.folder, self.output)
        forks.end(self._process)
        self.close()
        return successor


def first_nursery(live: Callable[[int, int], object]) -> Nursery:
    """`live` is what an importing process runs. Call this before any thread starts."""
    nursery = Nursery(live, tempfile.mkdtemp(prefix="finch-"), Output())
    nursery.output.start()
    return nursery
