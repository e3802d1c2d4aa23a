"""The seller's own measure of a reply: `--score FILE:FUNCTION`."""

import inspect
import math
import runpy
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from finch_agent.protocol.documents import Document
from finch_devkit.problem import Problem


@dataclass(frozen=True)
class Scored:
    """What the function is given: one order's old result, or its new one."""

    task_id: str
    input: str
    status: str
    text: str
    data: Any
    files: dict[str, bytes]


Score = Callable[[Scored], Any]


def read_score(typed: str) -> Score:
    file, _, name = (each.strip() for each in typed.rpartition(":"))
    if not (name.isidentifier() and (path := Path(file).expanduser()).is_file()):
        raise Problem(
            f"--score takes a Python file and a function in it, as in score.py:score, not {typed!r}."
        )
    sys.path.append(str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):
            function = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:
        raise Problem(f"{path} could not be loaded: {error!r}") from None
    try:
        inspect.signature(function).bind(None)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise Problem(f"{path} needs a function that takes one result: `def {name}(result):`.") from None
    if inspect.iscoroutinefunction(function):
        raise Problem(f"{name} in {path} must be a plain function. Call asyncio.run inside it.")
    return function  # type: ignore[return-value]


def add_scores(order: Document, score: Score, redact: Callable[[str], str]) -> None:
    """A function that fails loses only its score, since the order has been paid for."""
    for side in (order["before"], order["after"]):
        if side["note"]:  # it was stopped, or its reply is not known
            continue
        files = {each["name"]: each["path"].read_bytes() for each in side["files"] if each["path"].is_file()}
        given = Scored(order["task_id"], order["input"], side["status"], side["text"], side["data"], files)
        try:
            with redirect_stdout(sys.stderr):
                value = score(given)
            if value is not None and not math.isfinite(value):
                raise ValueError(f"{value} is no score")
            side["score"] = None if value is None else float(value)
        except (Exception, SystemExit) as error:
            side["score_error"] = redact(f"{type(error).__name__}: {error}")
