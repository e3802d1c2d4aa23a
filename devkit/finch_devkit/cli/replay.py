"""`finch-agent replay`: run today's agent on an exported order, in this process."""

import os
import re
import traceback
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import click

from finch_agent.durable.row import Row
from finch_agent.protocol.documents import compact
from finch_agent.redaction import Secrets
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.loading import agent_in, import_trace
from finch_devkit.cli.agent_options import AGENT, REAL_AWS
from finch_devkit.operate.terminal import quoted
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_agent_dir
from finch_devkit.stack.agent_files import read_secrets
from finch_devkit.stack.display import agents_part, harmless, last_error
from finch_devkit.stack.environment import inherited
from finch_devkit.testing.exports.folder import Export, read_export
from finch_devkit.testing.exports.likeness import lambdas_surroundings
from finch_devkit.testing.exports.replay import Replay, Stopped
from finch_devkit.testing.loading import imported
from finch_devkit.testing.model.script import placeholder_keys
from finch_devkit.testing.replaying import names_of
from finch_devkit.testing.result import Result

RULES = {
    False: "Other steps and reads run for real. A new model call stops the replay, and so does a once=True "
    "step, or a request or MCP call that may change something, even inside a step.",
    True: "Everything else runs for real, and is paid for: model calls, once=True steps and requests too.",
}
# What one error says differently in each run, on each machine or in each release: an object's address, a
# file's folder, and the runtime's module that has its class.
INCIDENTAL = re.compile(r"0x[0-9a-f]+|/\S*/|finch_agent\.(\w+\.)+")
REFERENCE = """
Give --again a name as the replay prints it, such as "GET api.example.com/birds". With --live, a last model
call or read that failed is made again too.

The agent gets the times, random numbers and IDs that the order got, so task.deadline is in the past. If a
prompt holds the items of a set, run this with PYTHONHASHSEED=0, as on Lambda. With --real-aws, put the
Settings of resources.yaml in .env.

A tool's error that the order survived is raised again, and so is Canceled where the buyer canceled. The
replay ends at a question that the buyer never answered. A request for credentials, or to a host in
unsaved=, is sent for real. Before a new call to an MCP server, the server is sent the tools that
mcp_rebuild lists for it.
"""


@click.command("replay", epilog=REFERENCE)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@AGENT
@click.option(
    "--live",
    is_flag=True,
    help="Make the calls that were not saved, even those that pay or change something.",
)
@click.option(
    "--again", multiple=True, metavar="NAME", help="Redo this saved call or file. Repeat it for several."
)
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where the agent fails.")
@REAL_AWS
def command(
    folder: Path, agent: Path | None, live: bool, again: tuple[str, ...], debug: bool, real_aws: bool
) -> None:
    """Run today's agent on an order from `tasks export`.

    Saved steps, answers and calls are read from DIR, and are not paid for again. The step that failed
    runs again, in this process, so breakpoint() works. Exits with 0 only if the order completes.
    """
    export, app = read_export(folder), find_app(agent)
    values, secrets = read_secrets(app.parent), Secrets()
    secrets.add(values)
    environment = inherited(os.environ, real_aws=real_aws) | values
    screen = _Screen(export, secrets)
    with patch.dict(os.environ, environment, clear=True), ExitStack() as loaded:
        loaded.enter_context(lambdas_surroundings(environment["TZ"]))
        if not (live or real_aws):  # an SDK wants a key, even for calls that never leave this process
            loaded.enter_context(placeholder_keys())
        names = [name.strip() for name in again]
        replay = Replay(
            _load(app, loaded), export, live=live, again=names, secrets=secrets, trace=screen.work
        )
        screen.begin(live)
        error = _run(replay, screen)
        if error and debug:
            import pdb

            while error.__cause__ and error.__cause__.__traceback__ and type(error) is type(error.__cause__):
                error = error.__cause__  # a tool's error is raised as a copy, outside the tool
            pdb.post_mortem(error.__traceback__)
    if not screen.completed:
        raise click.exceptions.Exit(1)


def find_app(agent: Path | None) -> Path:
    named = (agent or default_agent_dir()).expanduser().resolve()
    app = named if named.name == "app.py" else named / "app.py"
    if not app.is_file():
        raise Problem(f"There is no agent: {app} does not exist. Name its folder with --agent.")
    return app


def _load(app: Path, loaded: ExitStack) -> Agent:
    try:
        return agent_in(loaded.enter_context(imported(app)))
    except (Exception, SystemExit) as error:
        raise Problem(f"{app} could not be loaded:\n{import_trace(error)}") from None


def _run(replay: Replay, screen: "_Screen") -> BaseException | None:
    try:
        result = replay.start()
    except Stopped as stopped:
        screen.say(f"\nThe replay stopped, before spending anything on this. {stopped}", "yellow")
        return None
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit() fails an order too
        screen.failed("agent_error", error)
        return error
    screen.ended(result)
    return result.error


class _Screen:
    def __init__(self, export: Export, secrets: Secrets) -> None:
        self._export, self._order, self._secrets = export, export.order, secrets
        self.completed = False

    def say(self, text: str, colour: str | None = None) -> None:
        click.secho(harmless(self._secrets.for_screen(text)), fg=colour)

    def begin(self, live: bool) -> None:
        order, code = self._order, self._export.error_code
        ending = f"{order['status']}: {code}" if code else order["status"]
        self.say(f"Replaying the {order['mode']} {order['task_id']} ({ending}).")
        self.say(f"Saved work is read from the export. {RULES[live]}")
        self.say("".join(f"{note}\n" for note in order.get("notes", ())))

    def work(self, saved: bool, row: Row) -> None:
        line = (names_of(row)[-1] + f" failed: {row.error}" * bool(row.error)).replace("\n", " ")
        self.say(f"  {'saved' if saved else 'ran':<5}  {row.kind:<8}  {line}", "red" if row.error else None)

    def failed(self, code: str, error: BaseException) -> None:
        self.say("\n" + agents_part("".join(traceback.format_exception(error))).rstrip())
        last_line = self._secrets.for_log(traceback.format_exception_only(error)[0]).strip()
        now, then = (INCIDENTAL.sub("", text) for text in (last_line, self._order["cause"] or ""))
        if code == self._export.error_code and now[:200] in then:
            self.say(f"\nIt failed as the order did: {code}.", "red")
        else:
            self.say(f"\nIt failed, but not as the order did: {code}.", "red")
            self._cause()

    def ended(self, result: Result) -> None:
        self.completed = result.status == "completed"
        if result.error:
            return self.failed(result.error.code, result.error)
        if result.questions:
            self.say("\nIt stopped at a question that the buyer never answered:", "yellow")
            return self.say(quoted("\n".join(result.questions.values())))
        same = ", as the order did" if result.status == self._order["status"] else ""
        self.say(f"\nIt ended as {result.status}{same}.", "green" if self.completed else "yellow")
        if said := result.text or (compact(result.data).decode() if result.data is not None else ""):
            self.say(quoted(said))
        for name, content in result.files.items():
            self.say(f"  {name}, {len(content):,} bytes")
        return None

    def _cause(self) -> None:
        if cause := self._order["cause"]:
            self.say(f"The order's own failure was:\n{quoted(last_error(cause))}")
