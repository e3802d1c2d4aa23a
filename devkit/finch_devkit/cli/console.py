"""`finch-agent console`: a deployed stack's orders and their steps, in a browser."""

import contextlib
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import boto3
import click

from finch_agent.clock import Clock
from finch_devkit.console.watching import Watching
from finch_devkit.operate.deployed import DeployedStack
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.local import DevStack
from finch_devkit.operate.options import deployment_options, read_deployment
from finch_devkit.project.listing import read_listing
from finch_devkit.project.paths import default_agent_dir
from finch_devkit.stack.web import Server


@click.command("console")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8788,
    show_default=True,
    help="The loopback port to serve on. 0 picks a free one.",
)
@click.option(
    "--agent",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder whose listing.toml names the Offers.  [default: the project's agent/]",
)
@deployment_options
def command(port: int, agent: Path | None, **where: Any) -> None:
    """Watch a deployed stack's orders and their steps in a browser. Changes nothing on the stack."""
    stack = read_deployment(**where)
    served = stack.ready.agent_dir if isinstance(stack, DevStack) else None
    listing = read_listing(agent or Path(served or default_agent_dir()))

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
