"""The keys of listing.toml, with their defaults and limits."""

import re
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

from finch_agent.protocol.documents import MIB, Document, encode
from finch_agent.protocol.lifecycle import MAX_TASK_SECONDS
from finch_agent.protocol.schema_policy import BadSchema, check_policy
from finch_devkit.problem import Problem
from finch_devkit.project.listing.offers import TEST_PROMPT, Direct, Files, Listing, Offer, spelling
from finch_devkit.project.typed_toml import Source, Table

MODES = ("conversation", "task", "generation")
OFFER_KEYS = (
    *("name", "mode", "id", "price", "units", "min_quantity", "max_quantity", "seconds", "rounds"),
    *("files", "form", "test_input", "deliverable", "service_boundary"),
)
FILES_KEYS = ("types", "min", "max", "max_mb", "total_mb")
SYNC_SECONDS = (3, 120, ", since Finch waits no longer for a reply")
MEDIA_TYPE = re.compile(r"\*/\*|[\w.+-]+/(\*|[\w.+-]+)", re.ASCII)
MOST = 100  # files, rounds or items of one order; Finch's own limits are not known
MOST_UNITS = 10**15  # the highest price, at a unit price of a millionth


def read_listing(agent_dir: Path) -> Listing:
    """Raises a Problem that names the line of the first mistake."""
    path = agent_dir / "listing.toml"
    if not path.exists():
        return Listing()
    twice = "This is set twice. Remove one, or start each Offer with [[offer]], in double brackets."
    top = Source(path, twice).parse()
    if stray := next((key for key in top.values if key in OFFER_KEYS), None):
        mend = f"Write [offer.{stray}]" if isinstance(top.values[stray], dict) else "Put [[offer]] above it"
        top.refuse(stray, f"{stray} belongs to an Offer. {mend}.")
    top.allow(("offer", "direct"))
    listing = Listing(direct=_direct(top.table("direct", "[direct]")) if "direct" in top else None)
    for table in top.tables("offer"):
        offer = _offer(table)
        for key, value in (("name", offer.name), ("id", offer.id)):
            if listing.named(value):
                table.refuse(key, f"An earlier Offer has this {key} too. Give each its own.")
        listing = Listing((*listing.offers, offer), listing.direct)
    return listing


def _direct(table: Table) -> Direct:
    table.allow(("price", "seconds"))
    return Direct(_price(table), table.count("seconds", 0, *SYNC_SECONDS) if "seconds" in table else None)


def _offer(table: Table) -> Offer:
    table.allow(OFFER_KEYS)
    files, form = table.table("files", "[offer.files]"), table.table("form", "[offer.form]")
    _refuse_strays(files, files.values, "[offer.files]")
    _refuse_strays(form, [key for key in form.values if type(form.values[key]) is not dict], "[offer.form]")
    name, mode = table.text("name", None, "Review my CV"), _mode(table)
    least = table.count("min_quantity", 1, 1, MOST)
    most = table.count("max_quantity", least, least, MOST)
    seconds = (120, *SYNC_SECONDS) if mode == "conversation" else (Offer.seconds, 1, MAX_TASK_SECONDS, "")
    if mode == "generation" and "files" not in table:
        table.refuse("mode", 'A generation delivers files. Add [offer.files], with types = ["image/png"].')
    offer = Offer(
        name=" ".join(name.split()),
        mode=mode,
        id=_id(table),
        price=_price(table),
        units=table.count("units", 0, 1, MOST_UNITS) if "units" in table else None,
        min_quantity=least,
        max_quantity=most,
        seconds=table.count("seconds", *seconds),
        rounds=table.count("rounds", Offer.rounds, 0, MOST),
        files=_files(files, (least, most) if mode == "generation" else None) if "files" in table else Files(),
        form=_form(form) if "form" in table else None,
        test_input=_test_values(table) if "form" in table else _test_message(table),
        deliverable=table.text("deliverable", "", "A PDF of two pages"),
        service_boundary=table.text("service_boundary", "", "No legal advice"),
    )
    if offer.form:
        try:
            offer.check_values(offer.test_input)
        except Problem as problem:
            mend = "Give values that fit the form under [offer.test_input], for Finch's test to send."
            table.refuse("test_input" if "test_input" in table else "form", f"{problem} {mend}")
    return offer


def _refuse_strays(table: Table, keys: Collection[str], heading: str) -> None:
    """In TOML, a key belongs to the nearest heading above it, however it is indented."""
    for key in keys:
        if key in OFFER_KEYS:
            table.refuse(key, f"Here, {key} is part of {heading}. Move it up, to just below [[offer]].")


def _mode(table: Table) -> str:
    mode = spelling(table.text("mode", None, "task")).removesuffix("_turn")
    if mode not in MODES:
        direct = " The Direct API's price goes under [direct]." if "direct" in mode else ""
        table.refuse("mode", f'mode must be "conversation", "task" or "generation".{direct}')
    return mode


def _id(table: Table) -> str:
    offer_id = table.text("id", "", "62069cde-af85-4ad8-9ba4-8cd9d84d9fd4").lower()
    if not re.fullmatch(r"[!-~]{0,128}", offer_id) or "..." in offer_id:
        table.refuse(
            "id", "id must be the whole ID that Finch shows, alone. Leave it out until there is one."
        )
    return offer_id


def _price(table: Table) -> Decimal:
    value = table.value("price", None, "0.50")
    # Finch counts in millionths of a USDC.
    text = f"{Decimal(str(value)):f}" if type(value) is float else str(value).strip()
    if not re.fullmatch(r"\d{1,9}(\.\d{1,6})?", text):
        table.refuse("price", "price must be a number of USDC, such as 0.50, with at most six decimals.")
    return Decimal(text)


def _files(table: Table, quantities: tuple[int, int] | None) -> Files:
    table.allow(FILES_KEYS)
    given = table.value("types", None, '["application/pdf", "image/*"]')
    types = [str(each).strip().lower() for each in (given if isinstance(given, list) else [given])]
    if not types or not all(map(MEDIA_TYPE.fullmatch, types)):
        table.refuse("types", 'types must list media types, such as ["application/pdf", "image/*"].')
    for key in ("min", "max"):
        if quantities and key in table:
            table.refuse(key, f"A generation delivers one file for each item. Set {key}_quantity instead.")
    least = quantities[0] if quantities else table.count("min", 0, 0, MOST)
    most = quantities[1] if quantities else table.count("max", max(least, 4), max(least, 1), MOST)
    each = table.count("max_mb", 20, 1, 10_000)
    total = table.count("total_mb", each * most, each, 1_000_000, ", since max_mb is for one file")
    return Files(tuple(dict.fromkeys(types)), least, most, each * MIB, total * MIB)


def _form(table: Table) -> Document:
    if not table.values:
        table.refuse("", 'This form has no field. Add one, such as topic = { type = "string" }.')
    fields, required = {}, []
    for name, given in table.values.items():
        if not isinstance(given, dict):
            table.refuse(
                name, f'A field is a JSON Schema. Write {name} = {{ type = "string" }}, or the like.'
            )
        fields[name] = {keyword: value for keyword, value in given.items() if keyword != "optional"}
        optional = given.get("optional", "default" in given)
        if not isinstance(optional, bool) or isinstance(given.get("required"), bool):
            table.refuse(name, "A field is required unless it has a default, or optional = true.")
        if "format" in given:
            table.refuse(name, "Finch may not know this format. Remove it, and check it in the handler.")
        required += [] if optional else [name]
        _check_schema(table, name, _object({name: fields[name]}, []))
    _check_schema(table, "", form := _object(fields, required))
    return form


def _object(fields: Document, required: list[str]) -> Document:
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def _check_schema(table: Table, key: str, schema: Document) -> None:
    from finch_agent.protocol.direct import Contract  # jsonschema is slow to import

    try:
        check_policy(schema)
        Contract(schema).check_schema()
    except BadSchema as error:
        table.refuse(key, f"The form's schema {error}.")


def _test_message(table: Table) -> str:
    if isinstance(table.values.get("test_input"), dict):
        table.refuse("test_input", "Only a form takes values. Add [offer.form], or make test_input text.")
    if len(text := table.text("test_input", TEST_PROMPT, TEST_PROMPT)) > 10_000:
        table.refuse("test_input", "Finch's chat box takes 10,000 characters. Shorten test_input.")
    return text


def _test_values(table: Table) -> Document:
    given = table.table("test_input", "[offer.test_input]")
    fields = table.values["form"]
    _refuse_strays(given, [key for key in given.values if key not in fields], "[offer.test_input]")
    given.allow(fields)
    for key, value in given.values.items():
        try:
            encode(value)
        except (TypeError, ValueError):
            given.refuse(key, f"JSON has no dates, nan or inf. Put the value of {key} in quotes.")
    return {name: field["default"] for name, field in fields.items() if "default" in field} | given.values
