"""`finch-agent rollback`: return a stack to an earlier release."""

import sys
from typing import Any

import click

from finch_devkit.operate import read_stack, stack_options
from finch_devkit.operate.releases.catalog import Catalog
from finch_devkit.operate.releases.health import check_health
from finch_devkit.operate.releases.rollback import choose, may_delete, roll_back, side_effects
from finch_devkit.problem import Problem
from finch_devkit.stack.display import harmless


@click.command("rollback")
@click.argument("number", metavar="[RELEASE]", type=click.IntRange(1), required=False)
@click.option("--yes", is_flag=True, help="Do not ask, even if resources may be deleted.")
@stack_options
def command(number: int | None, yes: bool, stack: str | None, **where: Any) -> None:
    """Return the whole stack to a release, with no build.

    RELEASE is a number from `finch-agent releases`. By default it is the newest one before the current that
    failed no health check. Keys, secrets and tasks stay as they are.
    """
    catalog = Catalog(read_stack(stack, **where))
    release = choose(catalog, number)
    if release.same_as(catalog.current):
        click.echo(f"{catalog.stack} already runs release {release.number}. Nothing was changed.")
        return
    click.echo(f"Rolling {catalog.stack} back from release {catalog.current.number} to {release.number}.")
    if effects := list(side_effects(catalog.current, release)):
        click.echo(harmless("\n".join(effects)))
        if not yes and sys.stdin.isatty():
            click.confirm("Go on?", abort=True)
        elif not yes and may_delete(catalog.current, release):
            raise Problem("There is no terminal to ask in, so nothing was changed. Pass --yes to go on.")
    catalog = roll_back(catalog, release)
    click.echo(
        f"Rolled back, as release {catalog.current.number}. The next deploy ships this folder's code again."
    )
    click.echo(check_health(catalog))
