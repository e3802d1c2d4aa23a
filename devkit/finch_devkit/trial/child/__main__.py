"""Imports the agent, runs one order, and tells how it ended."""

import json
import math
import os
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from finch_agent.adapters.models.prices import Unpriced
from finch_agent.adapters.options import Options
from finch_agent.adapters.watching import Watch
from finch_agent.durable.outcomes import Asked, Completed, Failed, Outcome, Pause, Paused, Postponed
from finch_agent.durable.run import Run
from finch_agent.durable.stopping import Stopping
from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets
from finch_agent.sandbox import programs
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.execute import run_task
from finch_agent.sdk.loading import agent_in, import_trace
from finch_devkit.testing.exports.folder import Export, read_export
from finch_devkit.testing.exports.likeness import lambdas_surroundings
from finch_devkit.testing.loading import imported
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.model.stand_in import standing_in
from finch_devkit.testing.tasks import RETRY_SECONDS
from finch_devkit.trial.child.edges import Edges
from finch_devkit.trial.child.guard import Guard
from finch_devkit.trial.child.host import Host
from finch_devkit.trial.child.mcp import Mcp
from finch_devkit.trial.child.recorded import Recorded
from finch_devkit.trial.child.requests import Requests
from finch_devkit.trial.child.timing import seconds_of
from finch_devkit.trial.news import BUDGET_SPENT, News, Setup

MAX_BUSY = 6


def main(setup: Setup, values: dict[str, str], undo: ExitStack) -> None:
    export, guard, secrets = read_export(setup.export), Guard(setup), Secrets()
    secrets.add(values)
    recorded = Recorded(export)
    _enter_home(setup)
    undo.enter_context(lambdas_surroundings())
    _watch_always()
    (requests := Requests(guard, recorded, secrets.for_screen)).install()
    Mcp(guard, recorded, secrets.for_screen).install()
    Edges(guard).install()
    undo.enter_context(standing_in(requests.model_call))
    try:
        agent = agent_in(undo.enter_context(imported(Path(setup.app))))
    except (Exception, SystemExit) as error:
        guard.stop(f"{setup.app} could not be loaded:\n{import_trace(error)}")
    guard.is_importing = False
    for kind in (agent.task, agent.generation):
        for offer, own in kind.options.items():
            kind.options[offer] = own._replace(budget=min(own.budget or math.inf, setup.budget))
    if not guard.has_stopped:
        host = Host(export, recorded, guard)
        ending = _ending(_run(agent, export, host, guard), host, guard, setup)
        seconds = seconds_of(export, recorded.used, list(host.journal.values()), host.started_at, host.now())
        guard.tell(News.ENDED, seconds=seconds, **ending)


def _enter_home(setup: Setup) -> None:
    """As on Lambda, no order finds another's files, and none touches the seller's."""
    home, temporary = Path(setup.folder, "home"), Path(setup.folder, "tmp")
    home.mkdir()
    temporary.mkdir()
    for name in [".cache", *[".aws"] * setup.real_aws]:
        if (own := Path.home() / name).is_dir():
            (home / name).symlink_to(own)
    os.environ.update(HOME=str(home), TMPDIR=str(temporary))
    tempfile.tempdir = None


def _watch_always() -> None:
    """The adapters look only while a handler runs. Here they must see the import too, and any thread."""
    idle, current = Run(Memory(), math.inf), Stopping.current
    idle.watch = Watch(idle, Options(prices={"": (0, 0)}), main)
    Stopping.current = staticmethod(lambda: run if (run := current()) and run.watch else idle)  # type: ignore[method-assign]


def _run(agent: Agent, export: Export, host: Host, guard: Guard) -> Outcome:
    """Nearly every wait is made in place. After any other, the handler is replayed, as in the fixture."""
    busy = 0
    while True:
        outcome = run_task(agent, replace(export.dispatch(), deadline=host.deadline), host)
        if isinstance(outcome, Asked):
            host.ask(outcome)
        elif isinstance(outcome, Paused) and outcome.until < host.deadline:
            time.sleep(max(0, outcome.until - host.now()))
        elif isinstance(outcome, Postponed):
            if (busy := busy + 1) > MAX_BUSY:
                guard.stop(f"It was put off {MAX_BUSY} times, since {outcome.cause}")
            time.sleep(RETRY_SECONDS)
        else:
            return outcome


def _ending(outcome: Outcome, host: Host, guard: Guard, setup: Setup) -> Document:
    ending: dict[str, Any] = {"status": "expired", "error": None, "content": [], "files": []}
    if isinstance(outcome, Completed) and host.now() <= host.deadline:
        for each in outcome.artifacts:
            Path(setup.folder, each["sha256"]).write_bytes(host.kept[each["sha256"]])
        files = [{"name": each["filename"], "sha256": each["sha256"]} for each in outcome.artifacts]
        return ending | {"status": "completed", "content": outcome.parts, "files": files}
    if not isinstance(outcome, Failed):
        return ending
    cause = outcome.cause
    if isinstance(cause, Unpriced):
        guard.tell(News.STOPPED, why=f"A budget cannot be kept. {cause}", ends_trial=True)
    if outcome.code == "over_budget" and host.run and host.is_the_trials(host.run):
        guard.tell(News.STOPPED, why=BUDGET_SPENT, ends_trial=True)
    trace = "".join(traceback.format_exception(cause)) if isinstance(cause, BaseException) else ""
    return ending | {
        "status": "failed",
        "error": {"code": outcome.code, "message": outcome.message, "cause": trace},
    }


if __name__ == "__main__":
    mark, given, values = json.load(sys.stdin)
    programs.wear(mark)
    with ExitStack() as stack:
        try:
            main(Setup(*given), values, stack)
        except Pause:
            pass  # the stop has been told
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)  # with the guards in place, and with no `atexit`
