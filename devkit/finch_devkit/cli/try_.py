"""`finch-agent try`: be the buyer."""

from pathlib import Path

import click

from finch_devkit.cli.agent_options import MODE, REPLAY, agent_options, interrupt_on_termination, tunnel
from finch_devkit.problem import Problem
from finch_devkit.project.paths import default_ready_file

INTERRUPTED = 130
REFERENCE = """
An Offer with a form takes its values as JSON, in MESSAGE or in --data. A task is canceled if it asks more
often than its Offer's rounds, or if the input ends while it waits for an answer.

Answers and questions go to standard output, and everything else to standard error. Exits with 0 if every
call completed, 130 after Ctrl-C, and otherwise 1.
"""


@click.command("try", epilog=REFERENCE)
@click.argument("message", nargs=-1)
@click.option("--mode", type=MODE, help="What to buy.  [default: that of --offer, or conversation]")
@click.option(
    "--attach",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Send this file with the first message. Repeatable.",
)
@click.option("--data", metavar="JSON", help="Send this object or list with the first message.")
@click.option("--quantity", type=click.IntRange(1, 100), metavar="N", help="How many to buy.")
@click.option(
    "--save-to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to save the agent's files.  [default: .finch/files]",
)
@REPLAY
@agent_options
def command(
    message: tuple[str, ...],
    mode: str | None,
    attach: tuple[Path, ...],
    data: str | None,
    quantity: int | None,
    save_to: Path | None,
    replay: bool,
    agent: Path | None,
    wire: str | None,
    real_aws: bool,
    ready_file: Path | None,
    offer: str,
    output_contract: Path | None,
    public_url: str,
    port: int | None,
) -> None:
    """Be the buyer: chat, order a task, or call the Direct API.

    It uses the running `finch-agent dev`, or else starts the agent itself. With no MESSAGE it asks for one,
    and - reads it from standard input. Each further line, typed or piped, is a message or an answer.
    A line `/attach PATH` adds a file to the next one. Ctrl-C cancels. The terms are those of the Offer in
    agent/listing.toml, if there is one.

    \b
      finch-agent try
      finch-agent try --mode task --attach notes.md "Check this"
      finch-agent try --mode direct '{"text": "Hello"}'
    """
    from finch_devkit.buyer.keyboard import Keyboard
    from finch_devkit.buyer.provider import connect
    from finch_devkit.buyer.screen import Screen
    from finch_devkit.buyer.session import Session, terms_of
    from finch_devkit.check.documents import parse_json, read_outputs
    from finch_devkit.project.listing import Listing, read_listing
    from finch_devkit.simulator import Part

    if ready_file and (agent or wire or real_aws or replay):
        raise Problem(
            "Choose one provider: a local agent (--agent, --wire, --real-aws, --replay) or --ready-file."
        )
    public_url = tunnel(public_url, port)
    if pipe := next((path for path in attach if not path.is_file()), None):
        raise Problem(f"{pipe} is not a regular file. Save it as one, and attach that.")
    extras: list[Part] = [*attach]
    if data is not None:
        if not isinstance(document := parse_json(data, "--data"), dict | list):
            raise Problem("--data must be a JSON object or list.")
        extras.append(document)
    if mode == "direct" and extras:
        raise Problem("The Direct API takes no --attach or --data. Give its JSON as the message.")
    outputs = read_outputs(output_contract) if output_contract else None
    screen = Screen(save_to or default_ready_file().with_name("files"))
    interrupt_on_termination()
    try:
        keyboard = Keyboard(screen, " ".join(message), extras)
        with connect(screen, ready_file, agent, wire, real_aws, replay, public_url, port or 0) as finch:
            listing = read_listing(Path(finch.ready.agent_dir)) if finch.ready.agent_dir else Listing()
            mode = mode or (named.mode if (named := listing.named(offer)) else "conversation")
            chosen = None if mode == "direct" else listing.choose(mode, offer)
            terms = terms_of(mode, chosen, offer.strip(), quantity, outputs)
            completed = Session(finch, screen, keyboard, terms, chosen).buy(mode)
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    raise SystemExit(0 if completed else 1)
