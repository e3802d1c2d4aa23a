"""`finch-agent trial`: try today's agent on past orders, and compare."""

import math
import tempfile
import time
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from finch_agent.protocol.documents import Document
from finch_devkit.cli.agent_options import AGENT, REAL_AWS, interrupt_on_termination
from finch_devkit.cli.replay import find_app
from finch_devkit.cli.tasks import json_option, read_when, refuse_if_deployed
from finch_devkit.operate.deployed import chosen_environment
from finch_devkit.operate.entry import trim
from finch_devkit.operate.options import deployment_options, read_deployment
from finch_devkit.operate.records import END_OF_TIME
from finch_devkit.operate.terminal import as_json
from finch_devkit.problem import Problem
from finch_devkit.project.listing import read_listing
from finch_devkit.project.paths import default_ready_file
from finch_devkit.stack.agent_files import read_secrets
from finch_devkit.stack.display import harmless
from finch_devkit.testing.exports.folder import IGNORE
from finch_devkit.trial.margins import SIDES
from finch_devkit.trial.news import INTERRUPTED
from finch_devkit.trial.orders import Source, exported, on_stack
from finch_devkit.trial.page import claim_page, write_page
from finch_devkit.trial.scoring import read_score
from finch_devkit.trial.text import run_with_progress, summary
from finch_devkit.trial.trial import Trial

REFERENCE = """
The budget needs each model's price, from Agent(prices=) or genai-prices. What the agent counts with spend()
comes out of it too. A model call inside a once=True call is not tried. A model API that we do not know
counts as an effect, unless it is in Agent(reads=[...]).

--allow takes a host, a program, a package that connects in C, an MCP server or its server.tool, or the name
of a step or tool, which allows everything inside it. A request inside a step has no recorded result, and
nor has any with autosave=False. If a POST only reads, name it in Agent(reads=[...]) instead.

Sleeps are skipped, and the clock is today's. A wait_for gets its recorded result, unless something has been
done for real. Events for Segment and PostHog are dropped.

The --score function is called with each old and each new result, which has task_id, input, status, text,
data and files. It returns a number, a bool, or None for no score. A model that it calls is outside the
budget.

--json prints one object: format (1), spent_usd, stopped (why the trial ended early), not_tried, offers and
orders. offers has each Offer's sums, less the orders that were stopped or canceled. Each of orders has its
effects, answers and notes, and a before and an after with these fields:

\b
  status, error, note  How it ended, a failure's code and cause, and why it
                       was stopped.
  usd, usage           Its cost. In after, that includes recorded_usd, the
                       cost of the calls that were not made again.
  seconds              Its time. In after, sleeps, answers and recorded calls
                       count in full, but waiting for AWS does not.
  text, data, files    The reply, and each file's name and size.
  score                What your function returned.
"""


def _read_budget(context: click.Context, option: click.Parameter, typed: str) -> float:
    with suppress(ValueError):
        if 0 < (usd := float(unicodedata.normalize("NFKC", trim(typed)).strip("$"))) < math.inf:
            return usd
    raise click.BadParameter("give US dollars above 0, with a point for cents, such as 2.50.")


@click.command("trial", epilog=REFERENCE)
@click.argument("folders", metavar="[DIR]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--budget", required=True, callback=_read_budget, metavar="USD", help="Stop at this model cost."
)
@click.option(
    "--since", callback=read_when, metavar="WHEN", help="Try a stack's orders from an age or a UTC time."
)
@click.option("--until", callback=read_when, metavar="WHEN", help="With --since.  [default: now]")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Try only so many: a stack's newest.")
@click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    help="A tool, host or program that may act for real where the export has no result. Repeat for more.",
)
@click.option("--score", metavar="FILE:FUNCTION", help="Your own measure of a result, as a number.")
@click.option(
    "--to",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The page to write.  [default: in .finch/trials/]",
)
@AGENT
@REAL_AWS
@json_option
@deployment_options
def command(
    folders: tuple[Path, ...],
    budget: float,
    since: float | None,
    until: float | None,
    limit: int | None,
    allow: tuple[str, ...],
    score: str | None,
    to: Path | None,
    agent: Path | None,
    real_aws: bool,
    json_: bool,
    **where: Any,
) -> None:
    """Run today's agent on past orders, and write a page with the old and new results side by side.

    DIR is from `tasks export`, or holds several exports. Model calls are live, and paid for. A purchase or
    any other effect gets its recorded result, or else stops that order.
    """
    app, allowed = find_app(agent), [name for each in allow if (name := trim(each))]
    measure, listing = read_score(score) if score else None, read_listing(app.parent)
    values, sources = read_secrets(app.parent), _sources(folders, since, until, limit, where)
    trial = Trial(app, values, listing, sources, budget, allowed, real_aws, measure)
    claim_page(page := _page(to))
    interrupt_on_termination()
    try:
        with tempfile.TemporaryDirectory(prefix="finch-trial-", ignore_cleanup_errors=True) as scratch:
            run_with_progress(trial, Path(scratch))
            if not trial.orders:
                raise Problem(harmless(f"No order was tried. {trial.stopped or trial.skipped[0]}"))
            write_page(page, document := trial.document() | {"page": str(page)})
    finally:
        if not page.stat().st_size:
            page.unlink()
    for file in (file for order in trial.orders for side in SIDES for file in order[side]["files"]):
        del file["path"]
    click.echo(as_json(document) if json_ else summary(document))
    if trial.stopped == INTERRUPTED:
        raise click.exceptions.Exit(130)


def _sources(
    folders: tuple[Path, ...], since: float | None, until: float | None, limit: int | None, where: Document
) -> list[Source]:
    if since is None:
        if not folders or until is not None or any(where.values()) or chosen_environment():
            raise Problem("Name exported orders, or pass --since (such as --since 7d) to try a stack's.")
        return exported(folders)[:limit]
    if folders:
        raise Problem("Name exported orders or pass --since, not both.")
    if since > (until := END_OF_TIME if until is None else until):
        raise Problem("--since is later than --until.")
    if not (sources := on_stack(stack := read_deployment(**where), since, until, limit)):
        raise Problem(f"No task or generation on {stack} has begun and ended in that time.")
    return sources


def _page(to: Path | None) -> Path:
    if to:
        refuse_if_deployed(to := to.expanduser().resolve())
        return to
    (folder := default_ready_file().parent / "trials").mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text(IGNORE)
    name = time.strftime("%Y-%m-%d-%H%M%S", time.gmtime())
    return folder / f"{name}-{1 + len(list(folder.glob(f'{name}-*')))}.html"
