"""One process of a function, seen from outside."""

import contextlib
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from multiprocessing.connection import Pipe, wait
from pathlib import Path

from finch_devkit.stack.blueprint import Function, function_arn
from finch_devkit.stack.bootstrap import Context, Outcome, Setup
from finch_devkit.stack.forkserver import ForkServer

START_SECONDS = 60
MAX_LINE_BYTES = 256 * 1024  # CloudWatch splits longer lines too.


class Process:
    """One thread at a time may invoke or close it. Any thread may kill it."""

    def __init__(
        self, function: Function, server: ForkServer, parent: Path, log: Callable[[str], None]
    ) -> None:
        self.alive = True
        self._function, self._server, self._log = function, server, log
        self._folder = tempfile.mkdtemp(prefix=f"{function.name}-", dir=parent)
        self._connection, theirs = Pipe()
        self._output, their_output = os.pipe()
        os.set_blocking(self._output, False)
        self._unfinished_line = b""
        self._started = False
        self._exit_code = 0
        self._lock = threading.Lock()
        with theirs, os.fdopen(their_output, "wb"):
            self._fork = server.fork(theirs.fileno(), their_output)

    def invoke(self, event: str) -> Outcome:
        function = self._function
        if not self._started:
            path = [str(folder) for folder in function.import_path if folder != function.agent_dir]
            setup = Setup(function.handler, path, function.variables, self._folder, function.agent_dir)
            if (outcome := self._exchange(setup, START_SECONDS)).failed:
                self.kill()
                return outcome
            self._started = True
        deadline = time.monotonic() + function.timeout
        arn = function_arn(function.name)
        context = Context(function.name, arn, str(function.memory), str(uuid.uuid4()), deadline)
        return self._exchange((event, context), function.timeout)

    def died_while_idle(self) -> bool:
        return self._connection.poll()

    def kill(self) -> None:
        with self._lock:
            if self.alive:
                self.alive = False
                self._exit_code = self._server.end(self._fork)

    def close(self) -> None:
        self.kill()
        self._connection.close()
        os.close(self._output)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _exchange(self, message: object, seconds: float) -> Outcome:
        try:
            self._connection.send(message)
            outcome = self._receive(time.monotonic() + seconds)
        except TimeoutError:
            return self._fail("Sandbox.Timedout", lambda: f"Task timed out after {seconds:.2f} seconds")
        except (EOFError, OSError):
            return self._fail("Runtime.ExitError", lambda: f"Runtime exited with status {self._exit_code}")
        self._flush_output()
        return outcome

    def _receive(self, deadline: float) -> Outcome:
        sources = [self._connection, self._output]
        while (seconds := deadline - time.monotonic()) > 0:
            readable = wait(sources, seconds)  # type: ignore[arg-type]
            if self._connection in readable:
                outcome: Outcome = self._connection.recv()
                return outcome
            if readable and not self._read_output():
                sources.remove(self._output)
        raise TimeoutError

    def _fail(self, kind: str, describe: Callable[[], str]) -> Outcome:
        self.kill()
        self._flush_output()
        self._log(describe())
        return Outcome.error(kind, describe())

    def _read_output(self) -> bool:
        """Logs the whole lines that are waiting. False once no more can come."""
        data = os.read(self._output, MAX_LINE_BYTES)
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for line in lines:
            self._log(line.decode(errors="replace").removesuffix("\r"))
        if len(self._unfinished_line) >= MAX_LINE_BYTES:
            self._finish_line()
        return bool(data)

    def _flush_output(self) -> None:
        """All that an invocation printed is in the log before its outcome is known."""
        with contextlib.suppress(BlockingIOError):
            self._read_output()  # One read takes all that a pipe can hold.
        self._finish_line()

    def _finish_line(self) -> None:
        if self._unfinished_line:
            self._log(self._unfinished_line.decode(errors="replace"))
            self._unfinished_line = b""
