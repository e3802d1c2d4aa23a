"""Starts function processes by forking one that has the slow libraries loaded, and ends them.

The server holds neither the agent nor the runtime, so each process reads them afresh.
"""

import gc
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from finch_agent.sandbox import forks
from finch_devkit.stack import bootstrap

LIBRARIES = (
    "boto3",
    "aws_lambda_powertools",
    "jsonschema",
    "pynamodb.models",
    "asyncio",
)


class ForkServer(forks.ForkServer):
    """A fork serves its first descriptor, and prints to its second."""

    def __init__(self, environment: Mapping[str, str], folder: Path) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Pu", "-c", f"import {__name__} as server; server.main()", str(folder)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**environment, "PYTHONHASHSEED": "0"},  # as the template gives a worker
                start_new_session=True,
            )

    def close(self) -> None:
        super().close()
        self._process.wait()


def main() -> None:
    owner = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for name in [name for name in sys.modules if name.partition(".")[0] == "finch_agent"]:
        del sys.modules[name]
    try:
        _preload()
        forks.serve(owner, _become_function)
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
    os._exit(0)


def _become_function(connection: int, output: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    bootstrap.serve(Connection(connection))


def _preload() -> None:
    for library in LIBRARIES:
        import_module(library)
    _preload_service_models()
    gc.freeze()


def _preload_service_models() -> None:
    """Most of the cost of a first client is parsing botocore's JSON. Each process gets it ready, once."""
    from botocore.loaders import JSONFileLoader
    from botocore.session import Session

    parsed: dict[str, Any] = {}
    load = JSONFileLoader.load_file
    loader: Any = JSONFileLoader
    loader.load_file = lambda self, path: parsed.setdefault(path, load(self, path))
    files = Session().get_component("data_loader")
    for name in ("endpoints", "partitions", "sdk-default-configuration", "_retry"):
        files.load_data(name)
    for service in ("dynamodb", "s3", "secretsmanager", "stepfunctions"):
        for kind in ("service-2", "endpoint-rule-set-1"):
            files.load_service_model(service, kind)
    loader.load_file = lambda self, path: parsed.pop(path, None) or load(self, path)
