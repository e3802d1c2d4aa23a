"""`finch-agent tasks`: what a stack's tasks are doing, and why one failed."""

import itertools
import re
import shlex
import unicodedata
from pathlib import Path
from typing import Any

import click

from finch_agent.clock import Clock
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.protocol.times import read_time, write_time
from finch_devkit.operate import explained
from finch_devkit.operate.entry import trim
from finch_devkit.operate.history import read_history, summary
from finch_devkit.operate.history_text import history_text
from finch_devkit.operate.options import deployment_options, read_deployment
from finch_devkit.operate.orders.export import export_order
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.records import END_OF_TIME, Records
from finch_devkit.operate.terminal import as_json, columns
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_agent_dir, default_ready_file
from finch_devkit.stack.display import harmless

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
json_option = click.option("--json", "json_", is_flag=True, help="Print JSON.")
SHOW_REFERENCE = """
A URL is cut to its host. The agent's current secrets are hidden. If you may not read them, steps are listed
without their results, and "withheld" says why. Of the calls inside a step, only model calls, tools, and MCP
calls that may change something are listed.

With --json, usage has input_tokens, output_tokens and usd. It also counts the model_calls, the
estimated_calls whose replies gave no token count, and the unpriced_calls that usd leaves out. steps are in
the order in which they began, and each has those of these fields that apply:

\b
  kind, name      step, tool, model, http, mcp, sleep, question, file, spend
                  or diverged, and its name.
  state           done, failed, waiting (for its next try), started (with no
                  result yet), answered, timed out, paid again or until TIME.
  started_at, seconds, saved_at, tries
                  When it began, how long its tries took, when it was stored,
                  and how often it was tried.
  key, within     Its name in storage, and the keys of the steps around it.
  run             Which run of the handler stored it.
  arguments       The start of a tool's arguments, or a request's path.
  value, bytes    Its result, or the size of a result that is bytes.
  error, earlier_errors
                  Why it failed, and why its earlier tries did.
  messages, earlier_messages, reply, usage
                  A model call's new messages, how many came before them, its
                  reply as text, and its cost. A message with an empty role
                  is a note that stands for repeated ones.
  status, reply   A request's status, and the first 64 KiB of a text reply.
  method, params, reply
                  What an MCP call sent, and the text that came back.
  changes         Each file that it changed in the working folder: written,
                  deleted, linked or too large to store.
  question, answer
                  What the buyer was asked, and what they answered.
"""
EXPORT_REFERENCE = """
A secret, a cookie's value, an MCP session's ID and a header that holds a key become [secret]. A signed
URL's query becomes ?[hidden]. A replay sees the changed text. A reply that cannot be cleaned is left out,
and the command says so.

order.json names the folder's format, which is 2. Format 1, in which each model request is whole, replays
too. In format 2, a request links to what it repeats of another:

\b
  {"finch:same_as": "saved/007-model-m.json", "at": ["body", "messages"],
   "from": 0, "to": 12}

That stands for the first 12 messages of the request in that file. Without from and to, a link stands for
the whole value. A long text that is repeated in part is a list of its pieces, under "finch:text".

You can reword any text, and it changes in every request that links to it. Links count items, so do not add
to such a list or remove from it. To blank out a name, search the whole folder for each of its words, since
a piece can end between two words.
"""


def read_when(context: click.Context, option: click.Parameter, typed: str | None) -> float | None:
    if typed is None:
        return None
    text = unicodedata.normalize("NFKC", trim(typed))
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smhdw])", text):
        return max(0, Clock().now() - float(age[1]) * UNITS[age[2]])
    try:
        return max(0, read_time(text))
    except ValueError:
        raise click.BadParameter("give an age (30m, 2h, 7d) or a UTC time (2027-01-31T09:00).") from None


@click.group("tasks")
def command() -> None:
    """List a stack's tasks, show what happened to one, or export it. Changes nothing on the stack."""


@command.command("list")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice([status.value for status in Status], case_sensitive=False),
    help="Only tasks with this status. Repeat it for several.",
)
@click.option("--since", callback=read_when, metavar="WHEN", help="Created after an age (2h) or a UTC time.")
@click.option("--until", callback=read_when, metavar="WHEN", help="Created before an age or a UTC time.")
@click.option(
    "--limit", type=click.IntRange(1, 10**6), default=50, show_default=True, help="At most so many."
)
@json_option
@deployment_options
def list_(
    statuses: tuple[str, ...], since: float | None, until: float | None, limit: int, json_: bool, **where: Any
) -> None:
    """List tasks and generations, newest first."""
    since, until = since or 0, END_OF_TIME if until is None else until
    if since > until:
        raise Problem("--since is later than --until.")
    stack = read_deployment(**where)
    with explained("list the tasks"):
        newest = Records(stack, Clock()).newest([Status(each) for each in statuses] or Status, since, until)
        found = list(map(summary, itertools.islice(newest, limit + 1)))
    tasks, more = found[:limit], len(found) > limit
    if json_:
        click.echo(as_json({"format": 1, "tasks": tasks, "more": more}))
    elif not tasks:
        click.echo(f"No task on {stack} matches.")
    else:
        click.echo(columns([("TASK", "CREATED", "MODE", "STATUS", "INVOCATION"), *map(_row, tasks)]))
        if more:
            click.echo("There are older ones. Raise --limit, or pass --until.", err=True)


@command.command("show", epilog=SHOW_REFERENCE)
@click.argument("id_", metavar="ID")
@json_option
@deployment_options
def show(id_: str, json_: bool, **where: Any) -> None:
    """Show a task or conversation: its steps and their results, its cost, and the cause of a failure.

    ID is our task ID, or Finch's invocation or dispatch ID.
    """
    stack = read_deployment(**where)
    with explained("read the task"):
        history = read_history(stack, Clock(), _pasted(id_))
    click.echo(as_json(history) if json_ else history_text(history))


@command.command("export", epilog=EXPORT_REFERENCE)
@click.argument("id_", metavar="ID")
@click.option(
    "--to",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder.  [default: .finch/orders/ and the task's ID]",
)
@deployment_options
def export(id_: str, to: Path | None, **where: Any) -> None:
    """Write a task to a folder, for `finch-agent replay`: its input, files, answers, steps and calls.

    The folder holds a buyer's data, so git is told to ignore it. It has none of the agent's secrets, and no
    signed URL.
    """
    if to:
        refuse_if_deployed(to := to.expanduser())
    stack = read_deployment(**where)
    with explained("export the task"):
        records = Records(stack, Clock())
        order = Order(records, found := records.find(_pasted(id_)))
        folder = to or default_ready_file().parent / "orders" / (found.task_id or "")
        notes = export_order(stack, records, order, folder.resolve())
    for note in notes:
        click.echo(harmless(note), err=True)
    click.echo(
        f"Wrote the {order.task.mode.value} {found.task_id} ({order.task.status.value}) to {folder}.\n"
        "It holds a buyer's data. Git ignores it: share it with care, and delete it when you are done.\n"
        f"Run it with: finch-agent replay {shlex.quote(str(folder))}"
    )


def refuse_if_deployed(folder: Path) -> None:
    agent, folder = default_agent_dir().resolve(), folder.resolve()
    parts = folder.relative_to(agent).parts if folder.is_relative_to(agent) else (".",)
    if parts[:1] != ("tests",) and not any(part.startswith(".") for part in parts):
        raise Problem(
            f"{folder} would be deployed with the agent. Export it outside agent/, or into agent/tests."
        )


def _pasted(id_: str) -> str:
    return trim(id_).strip("\"',")


def _row(task: Document) -> tuple[str, ...]:
    status = task["status"]
    if task["ended_at"] is None and task["deadline_at"] < write_time(Clock().now()):
        status += " (past its deadline)"
    elif task["ended_at"] and task["unsent_callbacks"]:
        status += " (not called back)"
    return task["task_id"], task["created_at"], task["mode"], status, task["invocation_id"]
