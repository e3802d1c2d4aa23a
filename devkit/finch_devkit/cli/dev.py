"""`finch-agent dev`: serve the agent on this machine until interrupted."""

import contextlib
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
from rich.console import Console

from finch_agent.redaction import Secrets
from finch_devkit.cli.agent_options import AGENT, REAL_AWS, REPLAY, port_option
from finch_devkit.console.loading import Loader
from finch_devkit.console.site import Door
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_agent_dir, default_ready_file
from finch_devkit.ready import WIRES, Ready
from finch_devkit.stack import LocalStack, reloading
from finch_devkit.stack.display import Display
from finch_devkit.stack.local import ALWAYS_PAUSE

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(BaseException):
    """A signal asked the command to end."""


@click.command("dev")
@AGENT
@click.option(
    "--wire", type=click.Choice(WIRES), default="finch_v2", show_default=True, help="Finch's protocol family."
)
@port_option(8787)
@click.option(
    "--ready-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the URLs and keys, once the stack answers.  [default: .finch/ready.json]",
)
@REAL_AWS
@click.option("--docker", is_flag=True, help="Let the containers of `sam local` reach the local AWS.")
@REPLAY
def command(
    agent: Path | None,
    wire: str,
    port: int,
    ready_file: Path | None,
    real_aws: bool,
    docker: bool,
    replay: bool,
) -> None:
    """Serve the agent and its console, and reload it when it is saved.

    Runs the real functions and state machine on a local stand-in for AWS. It needs no account and no
    Docker, and keeps nothing when it stops. Open the console in a browser to be the buyer. Secrets in the
    agent's .env file reach it as environment variables.

    A task waits in place for up to ten minutes here, whatever WaitSeconds is in samconfig.toml.
    """
    secrets = Secrets("[hidden: {name}]", shortest=8)
    display = Display(Console(highlight=False), secrets.for_screen)
    path, door = ready_file or default_ready_file(), Door()
    stack = LocalStack(
        agent or default_agent_dir(),
        wire,
        port,
        ALWAYS_PAUSE if replay else None,
        real_aws=real_aws,
        docker=docker,
        on_record=display.record,
        mounts=door.mounts,
    )
    reloading.check_syntax(stack.agent_dir / "app.py")
    with _until_signalled(), stack, contextlib.ExitStack() as running:
        tempfile.tempdir = str(stack.folder)  # Then not even SIGKILL leaves a buyer's files behind.
        site = running.enter_context(door.opened(stack, secrets))
        stack.gateway.observe(display.exchange)
        loader = Loader(stack, display, site, secrets)
        saves = running.enter_context(contextlib.closing(reloading.saves(stack.agent_dir, path)))
        next(saves)  # From here on, no save is missed.
        running.enter_context(_published(stack.ready, path))
        display.say(_welcome(stack, path, real_aws, docker))
        loader.load()
        for names in reloading.worth_a_reload(_republishing(saves, stack.ready, path), loader.warn):
            loader.reload(names)


@contextlib.contextmanager
def _until_signalled() -> Iterator[None]:
    def stop(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
        raise Stopped

    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
            signal.signal(number, stop)
    # watchfiles turns whatever a signal handler raises into KeyboardInterrupt.
    with contextlib.suppress(Stopped, KeyboardInterrupt):
        yield


@contextlib.contextmanager
def _published(ready: Ready, path: Path) -> Iterator[None]:
    try:
        ready.write(path)
        yield
    finally:
        with contextlib.suppress(Problem):
            if Ready.read(path) == ready:  # Otherwise a later `dev` has taken the file over.
                path.unlink()


def _republishing(saves: Iterator[set[str]], ready: Ready, path: Path) -> Iterator[set[str]]:
    """A later `dev` takes the file over, and removes it when it stops. Then it is this one's again."""
    for names in saves:
        if path.parent.is_dir() and not path.exists():
            with contextlib.suppress(Problem):
                ready.write(path)
        yield names


def _welcome(stack: LocalStack, ready_file: Path, real_aws: bool, docker: bool) -> str:
    ready = stack.ready
    lines = [
        f"Serving {stack.agent_dir / 'app.py'} on {ready.wire}. Save it to reload; Ctrl-C stops.",
        "",
        f"  Console     {ready.console_url}",
        f"  Health      {ready.health_url}",
        f"  Invocation  {ready.invocation_url}",
        f"  Tasks       {ready.task_url}",
        f"  Direct API  {ready.direct_url}",
        f"  Keys        {ready_file}",
        "",
        f"AWS is a local stand-in (moto) at {ready.aws_endpoint}. Its state is not kept when this stops.",
        "The agent's own AWS calls go to your REAL account, and are billed. What resources.yaml declares is "
        "made only locally: name real resources in .env."
        if real_aws
        else "The agent's own AWS calls go there too. Use --real-aws to send them to your account.",
    ]
    if docker:
        lines.append(
            f"Containers reach it on Docker's bridge, {stack.bridge}."
            if stack.bridge
            else "There is no Docker bridge here, so it stays on loopback, which Docker Desktop can reach."
        )
    return "\n".join([*lines, ""])
