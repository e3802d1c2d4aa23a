"""`finch-agent demo`: watch Finch buy from the agent in each mode."""

from pathlib import Path

import click

from finch_devkit.cli.agent_options import REAL_AWS, interrupt_on_termination
from finch_devkit.project.paths import bundled_root, default_agent_dir, default_ready_file, enclosing_project
from finch_devkit.ready import WIRES

INTERRUPTED = 130


@click.command("demo")
@click.option(
    "--agent",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder that holds app.py.  [default: the project's agent/ or, outside a project, the sample]",
)
@click.option(
    "--wire", type=click.Choice(WIRES), default="finch_v2", show_default=True, help="Finch's protocol family."
)
@REAL_AWS
@click.option(
    "--timeout",
    type=click.IntRange(3, 86_400),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="The deadline of each purchase.",
)
@click.option(
    "--save-to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to save the agent's files.  [default: .finch/files]",
)
def command(agent: Path | None, wire: str, real_aws: bool, timeout: int, save_to: Path | None) -> None:
    """Play Finch through a conversation, a task, a generation and a Direct API call.

    Runs the real functions and state machine on this machine, with no account. It shows what happens, checks
    it, and exits with 1 on any fault. A mode that the agent does not offer is skipped. If the agent turns the
    demo's order down with Fail, it must complete Finch's contract test instead.
    """
    # Imported here, so that --help is quick.
    from finch_devkit.buyer.demo.run import run
    from finch_devkit.buyer.demo.transcript import Transcript

    show = Transcript(save_to or default_ready_file().with_name("files"))
    interrupt_on_termination()
    try:
        good = run(agent or _default_agent(), wire, real_aws, timeout, show)
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    raise SystemExit(0 if good else 1)


def _default_agent() -> Path:
    own = default_agent_dir()
    return own if enclosing_project() or (own / "app.py").is_file() else bundled_root() / "agent"
