"""`finch-agent report`: orders, failures, time, model cost and margin, for each Offer."""

from pathlib import Path
from typing import Any

import click

from finch_agent.clock import Clock
from finch_devkit.cli.tasks import json_option, read_when
from finch_devkit.operate import explained
from finch_devkit.operate.options import deployment_options, listing_for, read_deployment
from finch_devkit.operate.profit.report import read_report, unsearched
from finch_devkit.operate.profit.text import report_text
from finch_devkit.operate.terminal import as_json
from finch_devkit.problem import Problem

REFERENCE = """
Tasks come from their records, which are kept for RetentionDays. Turns and Direct API calls come from the
log. Days are in UTC, and a USDC counts as a dollar.

--json prints one object: format (1), since, until, the figures as total, offers and days, and the notes as
estimates and left_out. An Offer's pricing is null until an order has ended. Then it has orders,
p95_cost_usd, lowest_price_usdc, listed_price_usdc and is_lower_bound. The lowest price is at least a
millionth even if no cost was counted, so look at p95_cost_usd before you use it.
"""


@click.command("report", epilog=REFERENCE)
@click.option(
    "--since",
    default="7d",
    show_default=True,
    callback=read_when,
    metavar="WHEN",
    help="An age or a UTC time.",
)
@click.option("--until", callback=read_when, metavar="WHEN", help="An age or a UTC time.  [default: now]")
@click.option(
    "--agent",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder whose listing.toml has the prices.  [default: the project's agent/]",
)
@json_option
@deployment_options
def command(since: float, until: float | None, agent: Path | None, json_: bool, **where: Any) -> None:
    """Add up orders, failures, time, model cost and margin, for each Offer and each day.

    It says which figures are estimates, and what it leaves out. Changes nothing.
    """
    clock = Clock()
    until = clock.now() if until is None else min(until, clock.now())
    if since > until:
        raise Problem("--since is later than --until, or than now.")
    stack = read_deployment(**where)
    listing = listing_for(stack, agent)
    with explained("read the orders"):
        report = read_report(stack, clock, listing, since, until)
    period = f"from {report['since'][:16]}Z to {report['until'][:16]}Z"
    if json_:
        click.echo(as_json(report))
    elif report["offers"]:
        click.echo(f"Orders on {stack}, {period}\n\n{report_text(report)}")
    else:
        click.echo(f"No order was found on {stack} {period}.")
        for note in unsearched(report):
            click.echo(f"Left out: {note}")
