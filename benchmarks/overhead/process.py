"""One function's process under Lambda's Python, and what each call used, there and in the agent's process."""

import json
import os
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.overhead import usage
from benchmarks.overhead.meter import AwsCall, Meter
from finch_devkit.stack.blueprint import Function

RUNTIME = Path(__file__).with_name("lambda_runtime.py")


@dataclass(frozen=True)
class Invocation:
    """For the first call to a process, the times count from its start."""

    function: Function
    seconds: float
    cpu_seconds: float
    peak_mb: float
    logs: bytes
    calls: list[AwsCall]
    result: str


class Process:
    """It has a /tmp of its own, and one CPU, so that a second process cannot hide work on a spare core."""

    def __init__(self, python: Path, function: Function, meter: Meter) -> None:
        self._function, self._meter = function, meter
        self._owned = ExitStack()
        self._owned.enter_context(closing(meter))
        self._logs, self._logged = self._owned.enter_context(tempfile.TemporaryFile()), 0  # noqa: SIM115
        ours, theirs = os.pipe()
        self._results = self._owned.enter_context(os.fdopen(ours))
        endpoint = dict.fromkeys(("FINCH_LOCAL_AWS_ENDPOINT", "AWS_ENDPOINT_URL"), meter.url)
        folder = self._owned.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        self._started: float | None = time.perf_counter()
        # Isolated from this machine's packages, and unable to write .pyc files, as on Lambda.
        child = subprocess.Popen(
            [python, "-I", "-S", "-B", RUNTIME, function.handler, str(theirs), *function.import_path],
            stdin=subprocess.PIPE,
            stdout=self._logs,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs],
            env=function.variables | endpoint | {"TMPDIR": folder},
            cwd=folder,
        )
        os.sched_setaffinity(child.pid, [random.choice(list(os.sched_getaffinity(0)))])
        os.close(theirs)
        self._child = self._owned.enter_context(child)
        self._owned.callback(child.kill)
        self._cpu_below = 0.0

    def close(self) -> None:
        self._owned.close()

    def peak_mb(self) -> float:
        return usage.peak_mb(self._child.pid)

    def invoke(self, event: str) -> Invocation:
        started, self._started = self._started or time.perf_counter(), None
        assert self._child.stdin
        self._child.stdin.write(f"[{self._function.timeout},{event}]\n".encode())
        self._child.stdin.flush()
        line = self._results.readline()
        seconds, logs = time.perf_counter() - started, self._new_logs()
        if not line:
            raise RuntimeError(f"{self._function.handler} crashed:\n{logs.decode()}")
        cpu_seconds, result = json.loads(line)
        usage.settle(pid := self._child.pid)
        before, self._cpu_below = self._cpu_below, usage.cpu_below(pid)
        return Invocation(
            self._function,
            seconds,
            cpu_seconds + self._cpu_below - before,
            self.peak_mb(),
            logs,
            self._meter.take(),
            json.dumps(result),
        )

    def _new_logs(self) -> bytes:
        logs = os.pread(self._logs.fileno(), 2**22, self._logged)
        self._logged += len(logs)
        return logs
