"""What each reply and callback may hold.

There are two forms. The strict one is what this project writes. Finch accepts a wider one, and each step
outside the first but inside the second is a `Liberty`. A liberty, a null and an unknown field are flaws: they
go to `on_flaw`, and if that returns, the document is mended in place and read on, so that a small fault
cannot hide a large one. Anything else leaves nothing to read, and is raised.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn

from finch_devkit.simulator.rules import Liberty, OnFlaw, Violation, strictly
from finch_devkit.simulator.traffic import Json

# Takes a value, the name to call it by, and where its flaws go.
Check = Callable[[Any, str, OnFlaw], None]
Fields = Mapping[str, Check]
NONE: Fields = {}
USUAL_POLL_MS = 3000


def loads(body: bytes) -> Any:
    """JSON as JavaScript reads it: UTF-8, with no NaN."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    return json.loads(body.decode(), parse_constant=refuse)


def parse(body: bytes, what: str) -> Json:
    try:
        document = loads(body)
    except (ValueError, RecursionError) as error:
        raise Violation("json", f"{what} is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise Violation("json", f"{what} is not a JSON object.")
    return document


def _value(wanted: str, test: Callable[[Any], object]) -> Check:
    def check(value: Any, name: str, on_flaw: OnFlaw) -> None:
        if not test(value):
            raise Violation("field-value", f"{name} must be {wanted}, not {json.dumps(value)[:60]}.")

    return check


def _one_of(*values: str) -> Check:
    return _value(" or ".join(map(json.dumps, values)), lambda value: value in values)


def _integer(least: int, most: int = 2**53 - 1) -> Check:
    return _value(f"an integer from {least} to {most}", lambda v: type(v) is int and least <= v <= most)


def _is_time(value: Any) -> bool:
    try:
        return bool(re.fullmatch(r"[\d-]{10}T[\d:]{8}(\.\d+)?Z", value) and datetime.fromisoformat(value))
    except (TypeError, ValueError):
        return False


def _record(
    required: Fields, optional: Fields = NONE, *, usual: Fields = NONE, unusual: Fields = NONE
) -> Check:
    """It is a liberty to leave out a `usual` field, or to send an `unusual` one."""
    known = {**required, **optional, **usual, **unusual}

    def check(value: Any, name: str, on_flaw: OnFlaw) -> None:
        OBJECT(value, name, on_flaw)
        for key, item in list(value.items()):
            if item is None:
                on_flaw(Violation("null", f"{name} has a null {key!r}. Leave the field out."))
                del value[key]
            elif key not in known:
                on_flaw(Violation("unknown-field", f"{name} has {key!r}, which Finch does not take there."))
                del value[key]
            else:
                known[key](item, f"{name}'s {key}", on_flaw)
        if missing := [key for key in required if key not in value]:
            raise Violation("missing-field", f"{name} has no {missing[0]!r}.")
        for key in sorted(usual.keys() - value.keys()):
            on_flaw(Liberty("missing-field", f"{name} has no {key!r}."))
        for key in sorted(unusual.keys() & value.keys()):
            on_flaw(Liberty("unknown-field", f"{name} has {key!r}, which is best left out there."))

    return check


def _list(item: Check, least: int) -> Check:
    whole = _value(
        "a list that is not empty" if least else "a list", lambda v: type(v) is list and len(v) >= least
    )

    def check(value: Any, name: str, on_flaw: OnFlaw) -> None:
        whole(value, name, on_flaw)
        for index, each in enumerate(value):
            item(each, f"{name}[{index}]", on_flaw)

    return check


def _tagged(tag: str, cases: Fields) -> Check:
    def check(value: Any, name: str, on_flaw: OnFlaw) -> None:
        OBJECT(value, name, on_flaw)
        _record({tag: _one_of(*cases)})({tag: value[tag]} if tag in value else {}, name, on_flaw)
        cases[value[tag]](value, name, on_flaw)

    return check


def _preferably(strict: Check, accepted: Check) -> Check:
    def check(value: Any, name: str, on_flaw: OnFlaw) -> None:
        accepted(value, name, on_flaw)
        try:
            strict(value, name, strictly)
        except Violation as violation:
            on_flaw(Liberty(violation.rule, violation.message.replace(" must be ", " is best ", 1)))

    return check


def _asking(always: Fields, maybe: Fields = NONE, usual: Fields = NONE) -> Check:
    """A message may stand in for the questions."""
    listed = _record({**always, "questions": QUESTIONS}, maybe, usual=usual)
    some = {"questions": _preferably(QUESTIONS, _list(QUESTION, 0))}
    told = _record(always, maybe, usual={**usual, **some}, unusual={"message": MESSAGE})
    return lambda value, name, on_flaw: (told if value.get("message") else listed)(value, name, on_flaw)


ANYTHING = _value("anything", lambda value: True)
OBJECT = _value("an object", lambda value: isinstance(value, dict))
TEXT = _value("text that is not empty", lambda value: isinstance(value, str) and value.strip())
TIME = _value("a UTC time that ends in Z", _is_time)
SHA256 = _value("64 lower-case hex digits", lambda v: isinstance(v, str) and re.fullmatch("[0-9a-f]{64}", v))
PERCENT = _value("a number from 0 to 100", lambda v: type(v) in (int, float) and 0 <= v <= 100)

PART = _tagged(
    "type", {"text": _record({"type": TEXT, "text": TEXT}), "json": _record({"type": TEXT, "json": ANYTHING})}
)
MESSAGE = _record({"role": _one_of("agent"), "content": _list(PART, 1)})
QUESTION = _record({"id": TEXT, "question": TEXT})
QUESTIONS = _list(QUESTION, 1)
ERROR = _record({"code": TEXT}, {"message": TEXT})
REPORT = _record(
    {"slot_id": TEXT, "asset_id": TEXT, "sha256": SHA256, "bytes": _integer(0), "filename": TEXT}
)
ARTIFACTS = _list(REPORT, 0)
PROGRESS = _record({}, {"percent": PERCENT, "stage": TEXT})

_REPLY = {"protocol_version": _one_of("2.0"), "status": TEXT}
_TURN = _REPLY | {"invocation_id": TEXT}
_TASK_ID = {"merchant_task_id": TEXT}


def _by_status(always: Fields, maybe: Fields, completed: Fields, usual: Fields) -> Check:
    maybe, early = {**maybe, "progress": PROGRESS}, {"message": MESSAGE}
    running = ("submitted", "queued", "working", "generating", "uploading")
    stopped = _record(always, {**maybe, "error": ERROR}, usual=usual, unusual=early)
    cases = dict.fromkeys(running, _record(always, maybe, usual=usual, unusual=early)) | {
        "input_required": _asking(always, maybe, usual),
        "completed": _record(always, {**maybe, **completed, **early, "artifacts": ARTIFACTS}, usual=usual),
        "failed": _record({**always, "error": ERROR}, maybe, usual=usual, unusual=early),
        "canceled": stopped,
        "expired": stopped,
    }
    return _tagged("status", cases)


HEALTH_STATUS = _record({"status": _preferably(_one_of("ready"), _one_of("ready", "ok"))})
TURN = _tagged(
    "status",
    {
        "completed": _record(
            _TURN | {"message": MESSAGE}, {"artifacts": ARTIFACTS}, usual={"completed_at": TIME}
        ),
        "input_required": _asking(_TURN),
        "failed": _record(_TURN | {"error": ERROR}),
    },
)
ACCEPTED = _record(
    _REPLY | _TASK_ID | {"status": _one_of("accepted"), "invocation_id": TEXT},
    usual={"poll_after_ms": _integer(0, 3_600_000)},
)
SNAPSHOT = _by_status(
    _REPLY | _TASK_ID, {}, {"completed_at": TIME}, {"sequence": _preferably(_integer(1), _integer(0))}
)
CALLBACK = _by_status(
    _REPLY | _TASK_ID | {"sequence": _integer(1), "event_id": TEXT},
    {"invocation_id": TEXT},
    {},
    {"event_type": TEXT},
)
ANSWERED = _record(_REPLY | {"status": _one_of("accepted")}, usual=_TASK_ID)
CANCELED = _record(
    _REPLY | {"status": _one_of("accepted", "canceled")}, usual=_TASK_ID, unusual={"sequence": _integer(0)}
)


@dataclass(frozen=True)
class Reader:
    """Holds each kind of document to its shape."""

    wire: str
    on_flaw: OnFlaw

    def health(self, reply: Json) -> None:
        status = {key: value for key, value in reply.items() if key == "status"}
        HEALTH_STATUS(status, "The health reply", self.on_flaw)
        if further := ", ".join(map(repr, sorted(reply.keys() - {"status"}))):
            self.on_flaw(Liberty("unknown-field", f"The health reply also has {further}."))

    def turn(self, reply: Json) -> None:
        TURN(reply, "The turn's reply", self.on_flaw)

    def about_task(self, shape: Check, document: Json, name: str, on_flaw: OnFlaw | None = None) -> None:
        if self.wire == "agenton_v0" and "protocol_version" not in document:
            self.on_flaw(Liberty("missing-field", f"{name} has no 'protocol_version'."))
            document["protocol_version"] = "2.0"
        shape(document, name, on_flaw or self.on_flaw)

    def callback(self, event: Json) -> None:
        """Finch turns a faulty callback away, so only its liberties are read past."""

        def on_flaw(flaw: Violation) -> None:
            (self.on_flaw if isinstance(flaw, Liberty) else strictly)(flaw)

        if "status" not in event and isinstance(event.get("event_type"), str):
            on_flaw(Liberty("missing-field", "The callback has no 'status'."))
            event["status"] = event["event_type"].removeprefix("task.")
        self.about_task(CALLBACK, event, "The callback", on_flaw)
        if event.get("event_type", wanted := f"task.{event['status']}") != wanted:
            raise Violation("field-value", f"The callback's event_type must be {wanted!r}.")

    def error(self, body: bytes, name: str) -> Json:
        """Finch's own providers send a flat code, but its docs fix no form."""
        try:
            error = parse(body, name)
            _record({"code": TEXT}, dict.fromkeys(error.keys() - {"code"}, ANYTHING))(error, name, strictly)
        except Violation as violation:
            self.on_flaw(Liberty(violation.rule, violation.message))
            return {"code": ""}
        return error
