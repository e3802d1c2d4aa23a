"""What the page sends, checked once and turned into the simulator's terms."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from finch_devkit.console.feed import Item
from finch_devkit.console.files import File, Files
from finch_devkit.console.guard import Refusal
from finch_devkit.console.offers import Handled, offer_id
from finch_devkit.project.listing import Offer
from finch_devkit.simulator import Attachment, Outputs, Part, Terms, shapes

LONGEST_REQUEST = 2**20
LONGEST_TEXT = 10_000
MOST_FILES = 10
MOST_LEVELS = 100
MEDIA_TYPE = re.compile(r"(\*|[\w.+-]+)/(\*|[\w.+-]+)", re.ASCII)


def _field(problem: str, **schema: object) -> Item:
    return {"description": problem, **schema}


def _form(*required: str, **fields: Item) -> Draft202012Validator:
    return Draft202012Validator(
        {"type": "object", "properties": fields, "required": list(required), "additionalProperties": False}
    )


# JSON that the developer typed travels as text, so that JavaScript cannot round its numbers.
TEXT: Item = {"type": "string"}
CONTENT = {
    "text": _field(
        f"A message is text of at most {LONGEST_TEXT:,} characters, as in Finch's chat box.",
        type="string",
        maxLength=LONGEST_TEXT,
    ),
    "files": _field(f"A message takes at most {MOST_FILES} files.", type="array", maxItems=MOST_FILES)
    | {"items": TEXT},
    "data": TEXT,
}
MESSAGE = _form(question=TEXT, **CONTENT)
ORDER = _form(
    "mode",
    mode={"enum": ["conversation", "task", "generation"]},
    offer=TEXT,
    offer_id=TEXT,
    quantity=_field("The quantity is a whole number from 1 to 100.", type="integer", minimum=1, maximum=100),
    seconds=_field("The deadline is 1 to 86,400 seconds.", type="number", minimum=1, maximum=86_400),
    parameters=TEXT,
    media_types=TEXT,
    contract_test={"type": "boolean"},
    **CONTENT,
)
OPTIONS = {
    "offer_id": "Offer ID {}",
    "quantity": "quantity {}",
    "seconds": "deadline {} s",
    "media_types": "result types {}",
    "parameters": "parameters {}",
    "contract_test": "contract test",
}
DIRECT = _form(
    "route",
    "method",
    "input",
    route={"enum": ["invoke", "preflight"]},
    method={"enum": ["GET", "POST"]},
    input=TEXT,
)


@dataclass(frozen=True)
class Message:
    text: str
    data: list[Any]
    files: list[File]
    question: str = ""  # the entry that an answer was written for

    @property
    def parts(self) -> list[Part]:
        files = [Attachment(file.path, file.media_type) for file in self.files]
        return [*filter(None, [self.text]), *self.data, *files]


def read(body: bytes, form: Draft202012Validator) -> Item:
    if len(body) > LONGEST_REQUEST:
        raise Refusal(413, "The request is larger than 1 MiB. Send long content as a file.")
    document: Item = _loads(body, "The request")
    if error := best_match(form.iter_errors(document)):
        schema = error.schema if isinstance(error.schema, dict) else {}
        raise Refusal(400, schema.get("description") or f"{error.json_path}: {error.message[:200]}")
    return document


def typed_json(text: str, what: str) -> Any:
    return _loads(text.removeprefix("\ufeff").strip().encode(), what)


def message(order: Item, files: Files) -> Message:
    data = [typed_json(order["data"], "The JSON part")] if order.get("data", "").strip() else []
    if data and not isinstance(data[0], dict | list):
        raise Refusal(400, "The JSON part must be an object or an array.")
    attached = [files.find(id) for id in order.get("files", [])]
    result = Message(order.get("text", "").strip(), data, attached, order.get("question", ""))
    if not result.parts:
        raise Refusal(400, "Write a message or attach a file.")
    return result


def check_form(message: Message, offer: Offer) -> None:
    if message.text or message.files:
        raise Refusal(400, f"The Offer {offer.name!r} has a form, so a buyer cannot send it text or files.")
    offer.check_values(message.data[0])


def terms(order: Item, offer: Offer | None, handled: Handled) -> Terms:
    """The Offer's, apart from those that the developer has set."""
    parameters = typed_json(order.get("parameters", "").strip() or "{}", "The parameters field")
    if not isinstance(parameters, dict):
        raise Refusal(400, "The parameters must be a JSON object.")
    types = order.get("media_types", "").replace(",", " ").lower().split()
    if wrong := next((each for each in types if not MEDIA_TYPE.fullmatch(each)), None):
        raise Refusal(400, f"{wrong[:100]!r} is not a media type, such as image/png or video/*.")
    quantity = int(order["quantity"]) if "quantity" in order else None
    result = offer.terms(quantity) if offer else Terms(quantity=quantity or 1, outputs=Outputs())
    result |= Terms(parameters=parameters, contract_test=order.get("contract_test", False))
    result["offer_id"] = offer_id(order.get("offer_id", ""), offer, handled)
    if types:
        outputs = result["outputs"] if result["outputs"].max_items else Outputs()
        result["outputs"] = replace(outputs, media_types=tuple(types))
    if "seconds" in order:
        result["seconds"] = order["seconds"]
    return result


def unusual(order: Item, offer: Offer | None) -> str:
    """The Offer, and each option that was set, in a line."""
    options = [told.format(order[name]) for name, told in OPTIONS.items() if order.get(name)]
    return " · ".join([offer.name, *options] if offer else options)


def _loads(body: bytes, what: str) -> Any:
    try:
        document = shapes.loads(body)
        _check_depth(document, MOST_LEVELS)
        # 1e999 and half of a surrogate pair can be read, and not sent.
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise Refusal(400, f"{what} has more than {MOST_LEVELS} levels.") from None
    except ValueError as error:
        raise Refusal(400, f"{what} is not JSON: {error}.") from None
    return document


def _check_depth(value: object, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for each in value.values() if isinstance(value, dict) else value:
            _check_depth(each, levels - 1)
