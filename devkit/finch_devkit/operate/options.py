"""The options with which a command names a stack."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from finch_devkit.operate.deployed import CHOSEN_ENVIRONMENT, Unnamed, chosen_environment, read_stack
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.local import DevStack, read_dev_stack
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing, read_listing
from finch_devkit.project.paths import default_agent_dir, default_ready_file
from finch_devkit.project.samconfig import environment_name

F = TypeVar("F", bound=Callable[..., Any])

FROM_SAMCONFIG = "  [default: from samconfig.toml]"


def env_option(command: F) -> F:
    """Adds --env, which `read_stack` finds by itself."""

    def choose(context: click.Context, option: click.Parameter, typed: str | None) -> None:
        context.meta[CHOSEN_ENVIRONMENT] = None if typed is None else environment_name(typed)

    about = "The environment: a section of samconfig.toml.  [default: default]"
    return click.option("--env", metavar="NAME", callback=choose, expose_value=False, help=about)(command)


def stack_options(command: F) -> F:
    """Adds the arguments `stack`, `region` and `profile`, and the option --env."""
    command = click.option("--profile", metavar="NAME", help=f"The AWS profile.{FROM_SAMCONFIG}")(command)
    command = click.option("--region", metavar="NAME", help=f"The AWS region.{FROM_SAMCONFIG}")(command)
    command = click.option("--stack", metavar="NAME", help=f"The deployed stack.{FROM_SAMCONFIG}")(command)
    return env_option(command)


def ready_file_option(command: F) -> F:
    return click.option(
        "--ready-file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="The ready file of a running `finch-agent dev`.",
    )(command)


def deployment_options(command: F) -> F:
    """Adds the arguments of `read_deployment`."""
    local = click.option(
        "--local", is_flag=True, help="Read this project's running `finch-agent dev` instead."
    )
    return stack_options(local(ready_file_option(command)))


def read_deployment(
    stack: str | None,
    region: str | None,
    profile: str | None,
    local: bool = False,
    ready_file: Path | None = None,
) -> Deployment:
    if not (local or ready_file):
        try:
            return read_stack(stack, region, profile)
        except Unnamed as problem:
            raise Problem(f"{problem} To read a running `finch-agent dev`, pass --local.") from None
    if stack or region or profile or chosen_environment():
        raise Problem("Choose the local stack (--local, --ready-file) or a deployed one, not both.")
    return read_dev_stack(ready_file or default_ready_file())


def listing_for(stack: Deployment, agent: Path | None) -> Listing:
    """That of --agent, or else of the folder that `dev` serves, or else the project's."""
    served = stack.ready.agent_dir if isinstance(stack, DevStack) else None
    return read_listing(agent or Path(served or default_agent_dir()))
