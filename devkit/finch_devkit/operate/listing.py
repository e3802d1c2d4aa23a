"""Everything that Finch's forms ask for, from a stack, its agent and its listing.toml."""

from collections.abc import Iterator
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path

from finch_agent.protocol.documents import Document
from finch_devkit.operate import keyring, offer_schemas
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.description import Description, describe_agent
from finch_devkit.operate.missing_secrets import lack, mend, missing, needed
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing, Offer, read_listing
from finch_devkit.project.listing.front_door import shortfall
from finch_devkit.project.listing.pricing import in_units, millionths, usdc
from finch_devkit.stack.display import harmless

SITE = "finchtech.ai"
RELEASE_GATES = [
    f"Save the runtime's URLs at {SITE}, and store its credentials with `keys add`.",
    "Create the Offers, or the Direct contract with a valid test input, there or through Finch's MCP server.",
    "Deploy exactly the version that you will submit, and run `finch-agent check --stack NAME`.",
    "Run Finch's live test. Run it again after any change: a new URL makes it stale.",
    "Write the disclosure, and an English profile with a support contact and an avatar (MP4 or WebM, up to "
    "20 MB).",
    "Submit for review.",
]
DIRECT_GATE = "For the Direct API, buy one call and run it."


def fill_in(stack: Deployment, agent_dir: Path) -> Document:
    """Each section has its fields in the order of Finch's form. None is a value that only the user knows."""
    listing = read_listing(agent_dir)
    lacks = list(_lacks(stack, agent_dir))
    agent = _describe(stack, agent_dir, lacks)
    if not (agent.modes or agent.direct):
        raise Problem("The agent has no handler. Decorate one, such as with @agent.conversation.")
    keys = stack.keyring.read()
    return {
        "format": 1,
        "site": SITE,
        "stack": stack.name,
        "runtime": _runtime(stack, keys) if agent.modes else None,
        "offers": _offers(stack, agent, listing) if agent.modes else None,
        "direct": _direct(stack, agent.direct, listing) if agent.direct else None,
        "warnings": [*lacks, *_disagreements(stack, agent, listing), *_warnings(stack, agent, keys)],
        "release_gates": [*RELEASE_GATES, *([DIRECT_GATE] if agent.direct else [])],
    }


def _lacks(stack: Deployment, agent_dir: Path) -> Iterator[str]:
    if names := missing(stack, needed(agent_dir)):
        yield f"{lack(stack, names)} {mend(stack, names)}"


def _describe(stack: Deployment, agent_dir: Path, lacks: list[str]) -> Description:
    secrets = stack.secret_values()
    try:
        return describe_agent(agent_dir, stack.agent_environment() | secrets)
    except Problem as problem:
        raise Problem("\n".join([harmless(stack.redact(str(problem))), *lacks])) from None


def _runtime(stack: Deployment, keys: Document) -> Document:
    revision = keyring.newest_revision(keys, stack.wire)
    return {
        "wire": stack.wire.value,
        "invocation_url": stack.outputs["InvocationUrl"],
        "health_url": stack.outputs["HealthUrl"],
        "task_url": stack.outputs["TaskUrl"],
        "timeout_seconds": stack.sync_seconds,
        "key_id": revision["key_id"] if revision else None,
    }


def _offers(stack: Deployment, agent: Description, listing: Listing) -> Document:
    handlers = [(mode, offer_id) for mode, ids in agent.modes.items() for offer_id in ids]
    unit, units = in_units(listing.offers) if listing.offers else (None, [])
    terms = list(map(_terms, listing.offers, units)) or [_open_terms(stack, *handler) for handler in handlers]
    return {
        **_unit_price(unit),
        "deliverable": _joined(terms, "deliverable"),
        "service_boundary": _joined(terms, "service_boundary"),
        "terms": terms,
        "handlers": [{"interaction_mode": mode, "offer_id": offer_id} for mode, offer_id in handlers],
        "input_schema": offer_schemas.INPUT,
        "output_schema": offer_schemas.OUTPUT,
    }


def _unit_price(unit: int | None) -> Document:
    return {"unit_price_usdc": usdc(unit) if unit else None, "unit_price_micro_usdc": unit}


def _joined(terms: list[Document], field: str) -> str | None:
    """Finch has one such text for the whole listing, so Offers that differ in it are named."""
    if len({each[field] for each in terms}) == 1:
        return terms[0][field] or None
    return "\n".join(f"{each['name']}: {each[field]}" for each in terms if each[field])


def _terms(offer: Offer, units: int | None) -> Document:
    message = {"content": [{"type": "text", "text": offer.test_input}]}
    return {
        "name": offer.name,
        "offer_id": offer.id or None,
        "interaction_mode": offer.interaction_mode,
        "price_usdc": usdc(millionths(offer.price, offer.name)) if units else None,
        "call_right_units": units,
        "min_quantity": offer.min_quantity,
        "max_quantity": offer.max_quantity,
        "max_duration_seconds": offer.seconds,
        "input_rounds": offer.rounds,
        "artifact_contract": asdict(offer.files),
        "input_schema": offer.form,
        "validation_input": offer.test_input if offer.form else message,
        "deliverable": offer.deliverable or None,
        "service_boundary": offer.service_boundary or None,
    }


def _open_terms(stack: Deployment, mode: str, offer_id: str | None) -> Document:
    """For a handler with no listing.toml: the defaults, less what no default can stand for."""
    seconds = stack.sync_seconds if mode == "conversation_turn" else Offer.seconds
    offer = Offer(
        name="", mode=mode.removesuffix("_turn"), id=offer_id or "", price=Decimal(0), seconds=seconds
    )
    return _terms(offer, None) | dict.fromkeys(("name", "artifact_contract"))


def _direct(stack: Deployment, api: Document, listing: Listing) -> Document:
    url, auth = stack.outputs["DirectUrl"].rstrip("/"), stack.parameters["DirectAuth"]
    # On Finch it is a Version of its own, so it shares no unit price with the Offers.
    price = millionths(listing.direct.price, "[direct]") if listing.direct else None
    return {
        "invocation_url": f"{url}/invoke",
        "method": "POST",
        "health_url": f"{url}/health",
        "preflight_url": f"{url}/preflight",
        "timeout_seconds": stack.sync_seconds,
        "authentication": auth,
        "header_name": stack.parameters["DirectHeaderName"] if auth == "Header" else None,
        "price_usdc": usdc(price) if price else None,
        **_unit_price(price),
        "call_right_units": 1,
        "input_schema": api["input_schema"],
        "output_schema": api["output_schema"],
        "test_input": api["example"],
    }


def _disagreements(stack: Deployment, agent: Description, listing: Listing) -> Iterator[str]:
    """Where listing.toml sells what the agent or the stack cannot deliver, or leaves something out."""
    if warning := shortfall(listing, stack.parameters, converses="conversation_turn" in agent.modes):
        yield warning
    for offer in listing.offers:
        if not {offer.id, None} & set(ids := agent.modes.get(offer.interaction_mode, [])):
            mend = "Set its id to a handler's offer=" if ids else f"Add an @agent.{offer.mode} handler"
            yield f"No handler serves the Offer {offer.name!r}, so its orders would fail. {mend}."
    if listing.direct and not agent.direct:
        yield "listing.toml has [direct], but the agent has no @agent.direct handler."
    for mode, ids in agent.modes.items() if listing.offers else ():
        listed = {offer.id for offer in listing.of_mode(mode)}
        for offer_id in ids:
            if not (offer_id in listed if offer_id else listed):
                which = f"the Offer {offer_id}" if offer_id else f"@agent.{mode.removesuffix('_turn')}"
                yield f"The agent has a handler for {which}, but listing.toml has no [[offer]] for it."


def _warnings(stack: Deployment, agent: Description, keys: Document) -> Iterator[str]:
    if not stack.outputs["InvocationUrl"].startswith("https://"):
        yield "Finch cannot reach these URLs. Run `make deploy`, then list the deployed stack."
    if agent.modes and not keyring.newest_revision(keys, stack.wire):
        yield f"There is no key yet. When Finch shows the credentials, run `{stack.command('keys add')}`."
    if not agent.direct:
        return
    if stack.parameters["DirectAuth"] == "None":
        yield "DirectAuth is None: anyone who learns the Direct API's URL can call it without paying."
    elif not keyring.newest_token(keys):
        add = stack.command("keys add --direct --generate")
        yield f"There is no Direct token yet. Make one with `{add}`."
    if agent.direct["example"] is None:
        yield "Finch needs a test input. Pass example= to @agent.direct."
