"""Finds the provider to buy from: the one that is named, the running `dev`, or a stack of our own."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from finch_devkit.buyer.screen import Screen
from finch_devkit.check.reach import is_local
from finch_devkit.project.paths import default_agent_dir, default_ready_file
from finch_devkit.ready import Ready
from finch_devkit.simulator import Finch, Violation, as_finch_does
from finch_devkit.simulator.rules import OnFlaw, strictly


@contextmanager
def connect(
    screen: Screen,
    ready_file: Path | None,
    agent: Path | None,
    wire: str | None,
    real_aws: bool,
    replay: bool,
    public_url: str,
    port: int,
) -> Iterator[Finch]:
    with ExitStack() as running:
        if ready_file:
            ready = Ready.read(ready_file)
        elif not (agent or wire or real_aws or replay) and (dev := _running_dev()):
            screen.note("Using the running `finch-agent dev`, which shows the agent's log.")
            ready = dev
        else:
            folder = agent or default_agent_dir()
            ready = running.enter_context(_started(screen, folder, wire, real_aws, replay))
        listen = ("127.0.0.1", port) if public_url or is_local(ready) else None
        if not listen:
            screen.note("With no --public-url, this provider can neither fetch nor send a file.", "yellow")
        # Somebody else's provider is held only to what Finch itself refuses.
        on_flaw = strictly if ready.agent_dir else _warning_once(screen)
        yield running.enter_context(Finch(ready, listen=listen, advertise=public_url, on_flaw=on_flaw))


def _warning_once(screen: Screen) -> OnFlaw:
    warned: dict[str, Violation] = {}

    def on_flaw(flaw: Violation) -> None:
        as_finch_does(flaw)
        if warned.setdefault(flaw.message, flaw) is flaw:
            screen.note(f"Warning: {flaw.message} Finch accepts that.", "yellow")

    return on_flaw


def _running_dev() -> Ready | None:
    """A `dev` that was killed leaves its file behind."""
    if not default_ready_file().is_file():
        return None
    ready = Ready.read(default_ready_file())
    url = urlsplit(ready.invocation_url)
    try:
        socket.create_connection((url.hostname, url.port or 80), timeout=2).close()
    except OSError:
        return None
    return ready


@contextmanager
def _started(screen: Screen, folder: Path, wire: str | None, real_aws: bool, replay: bool) -> Iterator[Ready]:
    # Imported here, so that buying from a running provider starts at once.
    from finch_devkit.check.targets import describe, logged_error
    from finch_devkit.stack import LocalStack, Record
    from finch_devkit.stack.local import ALWAYS_PAUSE

    def show(record: Record) -> None:
        """What the agent prints, and why it failed."""
        if text := record.text if record.json is None else logged_error(record):
            screen.note(text)

    parameters = ALWAYS_PAUSE if replay else None
    stack = LocalStack(folder, wire or "finch_v2", parameters=parameters, real_aws=real_aws, on_record=show)
    screen.note(f"Starting {stack.agent_dir / 'app.py'}")
    with stack:
        describe(stack, real_aws)  # An agent that cannot load says why now.
        yield stack.ready
