"""A test's arguments, as the request that Finch would send."""

import hashlib
import json
import math
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

from finch_agent.adapters.filenames import media_type_of
from finch_agent.protocol.artifacts import Outputs, Slot
from finch_agent.protocol.content import read_content
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import MIB, Document, encode
from finch_agent.protocol.lifecycle import MAX_TASK_SECONDS
from finch_agent.protocol.wire import Mode
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.testing.memory import Memory

# Text, a file on disk, a (name, content) file, or a JSON part.
Part = str | Path | tuple[str, bytes | str] | dict[str, Any] | list[Any]

SYNC_SECONDS = 29
TASK_SECONDS = 1800
ANY_OFFER = "test-offer"


class Terms(TypedDict, total=False):
    offer: str
    quantity: int
    parameters: dict[str, Any]
    outputs: dict[str, Any]
    seconds: float
    contract_test: bool
    rounds: int


def under(
    listing: Listing, mode: Mode, parts: tuple[Part, ...], terms: Terms
) -> tuple[tuple[Part, ...], Terms]:
    """The order as the listed Offer would sell it. A term that the test gives comes first."""
    __tracebackhide__ = True
    if not (offer := listing.choose(mode, terms.get("offer", ""))):
        return parts, terms
    parts = parts or (offer.test_input,)
    if offer.form:
        if len(values := [part for part in parts if isinstance(part, dict)]) != 1:
            raise Problem(f"The Offer {offer.name!r} has a form. Pass its values as one dict.")
        offer.check_values(json.loads(encode(values[0])))
    quantity, files = offer.quantity(terms.get("quantity")), asdict(offer.files)
    if mode is Mode.GENERATION:
        files |= {"min_items": quantity, "max_items": quantity}
    listed = Terms(quantity=quantity, seconds=offer.seconds, rounds=offer.rounds)
    settled = Terms(offer=offer.id or ANY_OFFER, outputs=files | terms.get("outputs", {}))
    return parts, listed | terms | settled


def check_rounds(terms: Terms, asked: int) -> None:
    """Finch's request does not state this limit, so a deployed agent cannot keep to it by itself."""
    __tracebackhide__ = True
    if asked > terms.get("rounds", math.inf):
        raise AssertionError(
            f"The agent asked the buyer {asked} time(s), but the Offer allows {terms['rounds']}. "
            "Ask several questions at once, or raise rounds in listing.toml."
        )


def content(parts: tuple[Part, ...], memory: Memory) -> list[Document]:
    if not 1 <= len(parts) <= 100:
        raise Problem(f"A message has 1 to 100 parts (text, files or JSON), not {len(parts)}.")
    return [_part(part, memory) for part in parts]


def _part(part: object, memory: Memory) -> Document:
    match part:
        case str():
            return {"type": "text", "text": part}
        case dict() | list():
            return {"type": "json", "json": json.loads(encode(part))}
        case Path():
            return _file(part.name, part.read_bytes(), memory)
        case (str(name), bytes() | str() as data):
            return _file(name, data.encode() if isinstance(data, str) else data, memory)
    raise Problem(
        f'A part is a str, a dict, a list, a Path or ("name.txt", content), not {type(part).__name__}.'
    )


def _file(name: str, data: bytes, memory: Memory) -> Document:
    memory.inputs[asset_id := str(uuid.uuid4())] = data
    return {
        "type": "file",
        "asset_id": asset_id,
        "download_url": "",
        "media_type": media_type_of(name, None, is_text=False),
        "metadata": {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()},
    }


def dispatch(mode: Mode, parts: list[Document], terms: Terms, now: float, invocation_id: str) -> Dispatch:
    _refuse_unknown(terms, Terms, "option")
    quantity, contract_test = terms.get("quantity", 1), terms.get("contract_test", False)
    outputs = _outputs(terms.get("outputs", {}), quantity if mode is Mode.GENERATION else 0)
    seconds = terms.get("seconds", SYNC_SECONDS if mode is Mode.CONVERSATION else TASK_SECONDS)
    parameters = terms.get("parameters", {}) | ({"contract_test": True} if contract_test else {})
    limits = outputs.allowed_media_types, outputs.max_bytes_per_asset, None, math.inf
    return Dispatch(
        invocation_id=invocation_id,
        dispatch_id=None,
        mode=mode,
        offer_id=terms.get("offer", ANY_OFFER),
        quantity=quantity,
        contract_test=parameters.get("contract_test") is True,
        deadline=now + min(seconds, MAX_TASK_SECONDS),
        content=read_content(json.loads(encode(parts))),
        parameters=json.loads(encode(parameters)),
        outputs=outputs,
        slots=[Slot(f"slot-{n}", f"asset-{n}", *limits, url="") for n in range(outputs.max_items)],
        callback_url=None,
        callback_key_id=None,
    )


def _outputs(given: Document, required: int) -> Outputs:
    _refuse_unknown(given, Outputs, "key in outputs=")
    if isinstance(media_types := given.get("allowed_media_types", ["*/*"]), str):
        media_types = [media_types]
    count, each = given.get("max_items", required or 4), given.get("max_bytes_per_asset", 20 * MIB)
    total = given.get("max_total_bytes", count * each)
    return Outputs(given.get("min_items", required), count, tuple(media_types), each, total)


def _refuse_unknown(given: Terms | Document, shape: type, what: str) -> None:
    if unknown := [name for name in given if name not in shape.__annotations__]:
        raise Problem(f"Unknown {what}: {unknown[0]!r}. Use {', '.join(shape.__annotations__)}.")
