"""`finch-agent`: each command is the `command` of the module with its name, imported on demand."""

from importlib import import_module

import click

from finch_devkit.problem import Problem

COMMANDS = {
    "demo": "demo",
    "dev": "dev",
    "try": "try_",
    "check": "check",
    "event": "event",
    "keys": "keys",
    "secrets": "secrets",
    "listing": "listing",
    "tasks": "tasks",
    "console": "console",
    "replay": "replay",
    "trial": "trial",
    "report": "report",
    "failures": "failures",
    "releases": "releases",
    "rollback": "rollback",
    "new": "new",
    "upgrade": "upgrade",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{COMMANDS[cmd_name]}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            raise click.ClickException(str(problem)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="finch-agent")
def main() -> None:
    """Build, check and operate an agent for the Finch Agent Market."""
