"""`finch-agent listing`: what to paste into Finch's forms."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from finch_agent.protocol.documents import Document
from finch_devkit.cli.agent_options import AGENT
from finch_devkit.operate.listing import fill_in
from finch_devkit.operate.options import deployment_options, read_deployment
from finch_devkit.operate.terminal import as_json, columns
from finch_devkit.project.paths import default_agent_dir

FIELDS = {
    "wire": "Protocol",
    "invocation_url": "Invocation URL",
    "method": "Method",
    "health_url": "Health URL",
    "task_url": "Task URL",
    "preflight_url": "Preflight URL",
    "timeout_seconds": "Timeout (seconds)",
    "key_id": "Key ID",
    "authentication": "Authentication",
    "header_name": "Header name",
}
YOURS = "(yours to choose)"
UNITS = "Call Right units"
DEFAULT_SCHEMA = "leave Finch's default"
BLOCKS = {"input_schema": "input schema", "output_schema": "output schema", "test_input": "test input"}
MODES = {"conversation_turn": "P1 conversation", "task": "P2 task", "generation": "P3 generation"}
REFERENCE = """
With no listing.toml, it prints an Offer for each handler, and leaves the prices and files to you. Finch has
one deliverable and one service boundary for the whole listing, so those of your Offers are joined.

--json prints one object: format (1), site, stack, runtime, offers, direct, warnings and release_gates.
offers.terms has each Offer's fields. What the agent does not offer, or only you can know, is null.
"""


@click.command("listing", epilog=REFERENCE)
@click.option("--json", "json_", is_flag=True, help="Print JSON.")
@AGENT
@deployment_options
def command(json_: bool, agent: Path | None, **where: Any) -> None:
    """Print what to paste into Finch's forms, then the release gates.

    The URLs come from the deployed stack. The modes and Direct schemas come from the agent on this machine,
    so deploy it first. The Offers' terms come from its listing.toml. No secret is printed.
    """
    listing = fill_in(read_deployment(**where), agent or default_agent_dir())
    click.echo(as_json(listing) if json_ else "\n\n".join(_paragraphs(listing)))


def _paragraphs(listing: Document) -> Iterator[str]:
    yield f"Finch's forms\n  They are at {listing['site']}. Fill them in from top to bottom."
    if runtime := listing["runtime"]:
        yield _fields("Runtime", runtime)
    if offers := listing["offers"]:
        yield f"All Offers\n{columns([*_price_rows(offers), *_text_rows(offers)], '  ')}"
    for number, terms in enumerate(offers["terms"] if offers else [], 1):
        yield f"Offer {number}\n{columns(_offer_rows(terms), '  ')}"
        if terms["input_schema"]:
            yield f"Offer {number} input schema\n{as_json(terms['input_schema'])}"
        yield f"Offer {number} validation input\n{as_json(terms['validation_input'])}"
    if direct := listing["direct"]:
        yield _fields("Direct API", direct, *_price_rows(direct), (UNITS, direct["call_right_units"]))
        for name, label in BLOCKS.items():
            if direct[name] is not None:
                yield f"Direct API {label}\n{as_json(direct[name])}"
    if warnings := listing["warnings"]:
        yield "\n  - ".join(["Warnings", *warnings])
    gates = (f"{number}. {gate}" for number, gate in enumerate(listing["release_gates"], 1))
    yield "\n  ".join(["Release gates", *gates])


def _fields(title: str, section: Document, *more: tuple[str, object]) -> str:
    rows = [(label, section[name]) for name, label in FIELDS.items() if section.get(name)]
    return f"{title}\n{columns([*rows, *more], '  ')}"


def _price_rows(section: Document) -> Iterator[tuple[str, object]]:
    yield "Unit price (USDC)", section["unit_price_usdc"] or YOURS
    if millionths := section["unit_price_micro_usdc"]:
        yield "The same in millionths", millionths


def _text_rows(offers: Document) -> Iterator[tuple[str, object]]:
    for label, name in (("Deliverable", "deliverable"), ("Service boundary", "service_boundary")):
        for number, line in enumerate((offers[name] or YOURS).splitlines()):
            if line.strip():
                yield "" if number else label, line


def _offer_rows(terms: Document) -> Iterator[tuple[str, object]]:
    yield "Name", terms["name"] or YOURS
    if terms["offer_id"]:
        yield "Offer ID", terms["offer_id"]
    yield "Mode", MODES[terms["interaction_mode"]]
    units = terms["call_right_units"]
    yield UNITS, f"{units} (so the price is {terms['price_usdc']} USDC)" if units else YOURS
    yield "Minimum quantity", terms["min_quantity"]
    yield "Maximum quantity", terms["max_quantity"]
    yield "Maximum duration (seconds)", terms["max_duration_seconds"]
    yield "Input rounds", terms["input_rounds"]
    if (files := terms["artifact_contract"]) and files["max_items"]:
        yield "Artifacts, minimum", files["min_items"]
        yield "Artifacts, maximum", files["max_items"]
        yield "Artifact media types", ", ".join(files["allowed_media_types"])
        yield "Bytes per artifact", files["max_bytes_per_asset"]
        yield "Bytes in total", files["max_total_bytes"]
    else:
        yield "Artifacts", "none (minimum 0, maximum 0)" if files else YOURS
    yield "Input schema", "the form below" if terms["input_schema"] else f"{DEFAULT_SCHEMA}, for the chat box"
    yield "Output schema", DEFAULT_SCHEMA
    yield "Validation input", "below"
