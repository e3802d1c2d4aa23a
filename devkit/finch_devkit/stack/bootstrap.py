"""The inside of a function's process: what Lambda's Python runtime does."""

import json
import os
import sys
import tempfile
import time
import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from finch_devkit.project.build.imports import as_deployed

MAX_PAYLOAD_BYTES = 6 * 1024 * 1024


@dataclass(frozen=True)
class Setup:
    handler: str
    import_path: list[str]
    variables: dict[str, str]
    folder: str
    agent_dir: Path | None


@dataclass(frozen=True)
class Context:
    function_name: str
    invoked_function_arn: str
    memory_limit_in_mb: str
    aws_request_id: str
    deadline: float
    function_version: str = "$LATEST"

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self.deadline - time.monotonic()) * 1000))


@dataclass(frozen=True)
class Outcome:
    """An invocation's JSON result or, if it failed, Lambda's description of the error."""

    payload: str
    failed: bool = False

    @classmethod
    def error(cls, kind: str, message: str) -> "Outcome":
        return cls(json.dumps({"errorType": kind, "errorMessage": message}), failed=True)


def serve(connection: Connection) -> None:
    setup: Setup = connection.recv()
    _enter(setup)
    with as_deployed(setup.agent_dir) if setup.agent_dir else nullcontext():
        _handle(connection, setup)


def _handle(connection: Connection, setup: Setup) -> None:
    module, _, name = setup.handler.rpartition(".")
    try:
        handler = getattr(import_module(module), name)
    except Exception as error:
        connection.send(_report(error))
        return
    connection.send(Outcome("null"))
    while True:
        event, context = connection.recv()
        connection.send(_invoke(handler, event, context))


def _enter(setup: Setup) -> None:
    os.environ.update(setup.variables, TMPDIR=setup.folder)
    # On Lambda every worker's temporary folder is /tmp. Here only the folder above is the same for all.
    os.environ["FINCH_TASKS_FOLDER"] = str(Path(setup.folder).parent)
    tempfile.tempdir = None
    if os.environ.get("AWS_CONFIG_FILE") != os.devnull:  # --real-aws. The agent has a HOME of its own
        os.environ["FINCH_LOCAL_AWS_FOLDER"] = str(Path.home() / ".aws")
    os.chdir(setup.folder)
    sys.path[:0] = setup.import_path
    # A .pyc is dated to the second, so it could hide a quick edit from the next reload.
    sys.dont_write_bytecode = True


def _invoke(handler: Any, event: str, context: Context) -> Outcome:
    try:
        payload = json.dumps(handler(json.loads(event), context))
    except Exception as error:
        return _report(error)
    if len(payload) > MAX_PAYLOAD_BYTES:
        print(f"The result is {len(payload)} bytes, but Lambda allows {MAX_PAYLOAD_BYTES}.")
        return Outcome.error("Function.ResponseSizeTooLarge", "Response payload size exceeded.")
    return Outcome(payload)


def _report(error: Exception) -> Outcome:
    traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
    return Outcome.error(type(error).__name__, str(error))
