"""The options that several commands share. `agent_options` adds those of `check` and `try`."""

import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from finch_devkit.problem import Problem
from finch_devkit.ready import WIRES

F = TypeVar("F", bound=Callable[..., Any])

MODE = click.Choice(("conversation", "task", "generation", "direct"), case_sensitive=False)
FILE = click.Path(dir_okay=False, path_type=Path)
REPLAY = click.option(
    "--replay", is_flag=True, help="Pause a task at every wait, and replay its handler, as a long wait does."
)
AGENT = click.option(
    "--agent",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder that holds app.py.  [default: the project's agent/]",
)
REAL_AWS = click.option(
    "--real-aws", is_flag=True, help="Send the agent's own AWS calls, such as Bedrock, to your account."
)
OPTIONS = (
    click.option(
        "--agent",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Start the agent in this folder.  [default: the project's agent/]",
    ),
    click.option("--wire", type=click.Choice(WIRES), help="Start it on this wire.  [default: finch_v2]"),
    click.option(
        "--real-aws", is_flag=True, help="Send its own AWS calls, such as Bedrock, to your account."
    ),
    click.option("--ready-file", type=FILE, help="Use the running provider whose URLs and keys are in FILE."),
    click.option("--offer", metavar="ID", default="", help="The Offer ID to send, or a listed Offer's name."),
    click.option(
        "--output-contract",
        type=FILE,
        help='The files to deliver, as JSON: {"allowed_media_types": ["video/*"], "min_items": 1}',
    ),
    click.option(
        "--public-url", metavar="URL", default="", help="A tunnel to --port, for callbacks and files."
    ),
    click.option(
        "--port", type=click.IntRange(1, 65535), metavar="N", help="The loopback port that takes them."
    ),
)


def agent_options(command: F) -> F:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def port_option(default: int) -> Callable[[F], F]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="N",
        default=default,
        show_default=True,
        help="The loopback port to serve on. 0 picks a free one.",
    )


def tunnel(public_url: str, port: int | None) -> str:
    if (url := public_url.strip()) and not (port and re.fullmatch(r"https?://[A-Za-z0-9.:-]+/?", url)):
        raise Problem(
            "--public-url is an origin such as https://name.example, and needs the --port behind it."
        )
    return url


def interrupt_on_termination() -> None:
    """So that a CI timeout or a closed terminal cleans up as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
