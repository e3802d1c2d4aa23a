"""What the simulator sends: dispatches like the recorded ones, and Direct calls by Finch's rules."""

import json
from pathlib import Path

import pytest

from finch_devkit.simulator import Attachment, Outputs

REQUESTS = Path(__file__).parents[1] / "wire" / "requests"
EVENTS = Path(__file__).parents[2] / "events"
NO_FILES, ONE_FILE = Outputs(max_items=0), Outputs(max_items=1)
BUILT = {
    "conversation": ("conversation_turn", ["hello"], {"outputs": NO_FILES}),
    "generation": ("generation", ["hello"], {"quantity": 2}),
    "task": ("task", ["hello", Attachment(b"1", "text/plain"), {"role": "any"}], {"outputs": ONE_FILE}),
    "task-contract-test": ("task", ["hello"], {"contract_test": True, "outputs": NO_FILES}),
}


def shape(value):
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    if isinstance(value, list) and not (value and isinstance(value[0], str)):
        return [shape(each) for each in value]
    return type(value)


@pytest.mark.parametrize("wire", ["finch_v2", "agenton_v0"])
@pytest.mark.parametrize("name", BUILT)
def test_a_dispatch_has_the_shape_of_the_recorded_one(finch, wire, name):
    mode, parts, terms = BUILT[name]
    recorded = json.loads((REQUESTS / f"{wire}.{name}.json").read_bytes())
    if recorded.get("contract_test"):  # Finch's own mock reads only the parameter, so both are sent.
        recorded["input"]["parameters"]["contract_test"] = True
    assert shape(finch.build(mode, *parts, **terms)) == shape(recorded)


@pytest.mark.parametrize("wire", ["agenton_v0"])
def test_the_locale_and_the_cancel_reason_are_the_only_ones_that_finch_sends(provider, finch, wire):
    task = provider.start(finch)
    provider.will(200, {"protocol_version": "2.0", "status": "canceled", "merchant_task_id": task.id})
    task.cancel()
    dispatch, cancel = (json.loads(request.content) for request in provider.requests)
    assert dispatch["subject"]["locale"] == "zh-CN"
    assert cancel == {"protocol_version": "2.0", "reason": "user_requested"}
    assert json.loads((EVENTS / "cancel.json").read_bytes())["body"] == cancel


def test_a_default_slot_starts_with_a_whole_media_type(finch):
    saved = [json.loads(path.read_bytes()).get("body", {}) for path in EVENTS.glob("*.json")]
    slots = [
        slot for body in (finch.build("task", "hi"), *saved) for slot in body.get("artifact_uploads", [])
    ]
    assert {slot["allowed_media_types"][0] for slot in slots} == {"text/plain", "image/png"}


def test_a_get_keeps_pinned_keys_drops_nulls_and_encodes_the_rest_as_json(provider, finch, traffic):
    provider.will(200, {"a": 1})
    finch.direct.call({"v": 2, "none": None, "text": "a b", "list": [True]}, method="GET", pinned="v=1")
    assert provider.requests[0].url.query == b"v=1&text=a+b&list=%5Btrue%5D"
    assert provider.requests[0].headers["Authorization"] == "Bearer the-token"
    assert "Authorization" not in traffic[0].request_headers


@pytest.mark.parametrize(
    "output",
    [None, "", [], {}, "...", "N/A", "todo", "placeholder", "x" * 65_535, b"<p>"],
    ids=lambda each: repr(each)[:15],
)
def test_direct_output_that_is_useless_too_long_or_not_json_is_refused(provider, finch, breaks, output):
    provider.will(200, output)
    with breaks("direct-output"):
        finch.direct.call({})


def test_direct_output_is_held_to_its_schema_with_no_coercion(provider, finch, breaks):
    provider.will(200, 0)
    assert finch.direct.call({}, output_schema={"type": "integer"}) == 0
    provider.will(200, "7")
    with breaks("direct-output"):
        finch.direct.call({}, output_schema={"type": "integer"})


@pytest.mark.parametrize(("status", "rule"), [(302, "status"), (503, "refused")])
def test_a_direct_call_is_neither_redirected_nor_retried(provider, finch, breaks, status, rule):
    provider.will(status, {"code": "no"}, edit=lambda _: [("Location", provider.ready.direct_url)])
    with breaks(rule):
        finch.direct.call({})
    assert len(provider.requests) == 1


def test_direct_health_is_anonymous_and_exactly_200_and_a_preflight_must_accept(provider, finch, breaks):
    provider.will(204, b"")
    with breaks("status"):
        finch.direct.health()
    assert "Authorization" not in provider.requests[0].headers
    provider.will(200, {"accepted": "true"})
    with breaks("direct-preflight"):
        finch.direct.preflight({})


def test_direct_input_over_the_limit_is_not_sent(provider, finch, breaks):
    with breaks("direct-input"):
        finch.direct.call("x" * 65_535)
    assert provider.requests == []
