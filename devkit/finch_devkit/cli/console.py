"""`finch-agent console`: a deployed stack's orders and their steps, in a browser."""

import contextlib
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import boto3
import click

from finch_agent.clock import Clock
from finch_devkit.cli.agent_options import port_option
from finch_devkit.console.watching import Watching
from finch_devkit.operate.deployed import DeployedStack
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.options import deployment_options, listing_for, read_deployment
from finch_devkit.stack.web import Server


@click.command("console")
@port_option(8788)
@click.option(
    "--agent",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder whose listing.toml names the Offers.  [default: the project's agent/]",
)
@deployment_options
def command(port: int, agent: Path | None, **where: Any) -> None:
    """Watch a deployed stack's orders and their steps in a browser. Changes nothing on the stack.

    It reads AWS every few seconds, but only while the page is on the screen. Which step is running comes
    from the log, so it is as late as CloudWatch is. With --local, a step appears once it has ended.

    docs/orders.md has the IAM policy that it needs.
    """
    stack = read_deployment(**where)
    listing = listing_for(stack, agent)

    def reconnect() -> Deployment:
        if not isinstance(stack, DeployedStack):
            return read_deployment(**where)
        session = boto3.Session(region_name=stack.session.region_name, profile_name=stack.profile)
        return replace(stack, session=session, _clients={})

    with contextlib.closing(Server(port)) as server, contextlib.suppress(KeyboardInterrupt):
        server.serve(Watching(stack, reconnect, listing, Clock()).answer)
        click.echo(
            f"The orders on {stack} are at {server.url}/\n"
            "The page holds buyers' data, and any program on this machine can open it. Ctrl-C stops."
        )
        threading.Event().wait()
