"""Tries one order in a process of its own, and gathers what it tells."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from finch_agent.durable.row import Row
from finch_agent.processes import is_running
from finch_agent.protocol.documents import Document
from finch_agent.sandbox import programs
from finch_devkit.operate.orders.usage import Usage, total, usage_of
from finch_devkit.stack.environment import inherited
from finch_devkit.trial.news import INTERRUPTED, NEWS, News, Setup

LOOK_SECONDS = 0.05
IMPORT_SECONDS = 300
STOPPING_SECONDS = 120  # for the model calls under way, which are paid for
OUTPUT_BYTES = 4000


@dataclass
class Heard:
    """All that an order's process has told so far."""

    costs: dict[str, Usage] = field(default_factory=dict)
    unpaid: dict[str, Usage] = field(default_factory=dict)  # what the agent counted for recorded calls
    calls: list[Document] = field(default_factory=list)  # its reads, effects and answers
    stopped: Document | None = None
    ended: Document | None = None
    tmp: str = ""

    @property
    def usage(self) -> Usage:
        return total(self.costs.values())

    def take(self, news: Document) -> None:
        match news["news"]:
            case News.BEGAN:
                self.tmp = news["tmp"]
            case News.COST if (row := Row.read(news["key"], news["facts"])).usage:
                (self.costs if news["is_paid"] else self.unpaid)[row.key] = usage_of(
                    row.usage, row.started_at
                )
            case News.STOPPED:
                self.stopped = self.stopped or news
            case News.ENDED:
                self.ended = news
            case News.READ | News.EFFECT | News.ANSWER:
                self.calls.append(news)


def run_order(setup: Setup, values: dict[str, str], seconds: float, show: Callable[[Heard], None]) -> Heard:
    """`values` are the agent's variables, and `seconds` its time. Ctrl-C stops the order, and the trial."""
    heard, folder, mark = Heard(), Path(setup.folder), programs.new_mark()
    (folder / NEWS).touch()
    with (folder / "output").open("w+b") as output, (folder / NEWS).open("rb") as news:

        def listen() -> None:
            while (line := news.readline()).endswith(b"\n"):
                heard.take(json.loads(line))
            news.seek(-len(line), os.SEEK_CUR)

        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-B", "-m", f"{__package__}.child"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=inherited(os.environ, real_aws=setup.real_aws) | values | {"PYTHONHASHSEED": "0"},
            start_new_session=True,
        )
        try:
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(json.dumps([mark, setup, values]).encode())
            is_late = not _follow(process, heard, seconds, listen, show)
        except KeyboardInterrupt:
            is_late, heard.stopped = False, {"why": INTERRUPTED, "ends_trial": True}
        finally:
            programs.end(mark, process.pid)
            process.wait()
        listen()
        output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_BYTES))
        # From the start of a line, so that no half of a secret gets past the redactor.
        printed = (output.read() if output.tell() == 0 else output.read().partition(b"\n")[2]).decode(
            errors="replace"
        )
    if heard.ended is None:
        _end_for_it(
            heard, is_late, seconds, f"Its process ended with status {process.returncode}.\n{printed}"
        )
    return heard


def _follow(
    process: "subprocess.Popen[bytes]",
    heard: Heard,
    seconds: float,
    listen: Callable[[], None],
    show: Callable[[Heard], None],
) -> bool:
    """Whether it ended in time."""
    limit, has_begun = time.monotonic() + IMPORT_SECONDS, False
    while is_running(process) and (now := time.monotonic()) < limit:
        listen()
        with suppress(OSError):  # nobody reads the progress any more
            show(heard)
        if heard.tmp and not has_begun:
            limit, has_begun = now + seconds, True
        limit = min(limit, now + STOPPING_SECONDS) if heard.stopped else limit
        time.sleep(LOOK_SECONDS)
    return not is_running(process)


def _end_for_it(heard: Heard, is_late: bool, seconds: float, cause: str) -> None:
    if heard.tmp:
        shutil.rmtree(heard.tmp, ignore_errors=True)
    else:
        heard.stopped = heard.stopped or {
            "why": f"The agent could not be loaded. {cause}",
            "ends_trial": True,
        }
    error = None if is_late else {"code": "agent_error", "message": "", "cause": cause}
    status = "expired" if is_late else "failed"
    heard.ended = {"status": status, "seconds": seconds if is_late else None, "error": error}
