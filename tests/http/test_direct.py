"""The Direct API, which is the same on either wire."""

import dataclasses

import pytest

from finch_devkit.simulator import Request
from tests.http.provider import MODEL_KEY, refused

RICH = {"text": "00123", "count": 7, "exact": False, "tags": ["a&b", "鸟 +"], "where": {"x": [1.5]}}


@pytest.fixture
def provider(on_wire):
    return on_wire("finch_v2")


@pytest.fixture
def direct(finch):
    return finch.direct


def post(provider, body):
    request = Request("POST", f"{provider.ready.direct_url}/invoke", body=body)
    return provider.finch.client.send(request, credential=provider.ready.direct_headers)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_handler_gets_the_input_with_its_types(direct, method):
    assert direct.call(RICH, method=method) == RICH


def test_keys_pinned_in_the_url_win_and_those_that_the_schema_lacks_are_dropped(direct):
    output = direct.call({"text": "true", "count": 1, "tags": None}, method="GET", pinned="count=2&v=3")
    assert output == {"text": "true", "count": 2}


@pytest.mark.parametrize(("wire", "header"), [("finch_v2", "Authorization"), ("agenton_v0", "X-Bird-Key")])
def test_only_the_right_token_in_the_right_header_gets_in_and_health_needs_none(on_wire, wire, header):
    provider = on_wire(wire)
    direct, value = provider.finch.direct, provider.ready.direct_headers[header]
    token = value.removeprefix("Bearer ")
    assert direct.call({"text": "hi"}) == {"text": "hi"}
    runs = provider.runs("direct")
    elsewhere = {"X-Bird-Key": token} if header == "Authorization" else {"Authorization": f"Bearer {token}"}
    for credential in ({}, {header: value[:-1]}, {header: ""}, {"Authorization": token}, elsewhere):
        stranger = dataclasses.replace(direct, credential=credential)
        for call in (stranger.call, stranger.preflight):
            with refused(401, "auth_failed"):
                call({"text": "hi"})
    assert provider.runs("direct") == runs
    direct.health()


def test_a_public_api_needs_no_credential(fragile):
    assert fragile.ready.direct_headers == {}
    assert fragile.finch.direct.call({"text": "hi"}) == {"text": "hi"}


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_preflight_accepts_or_refuses_and_never_runs_the_handler(provider, direct, method):
    runs = provider.runs("direct")
    direct.preflight({"text": "hi"}, method=method)
    with refused(422, "too_many"):
        direct.preflight({"text": "hi", "count": 100_001}, method=method)
    with refused(422, "invalid_input"):
        direct.preflight({"count": 1}, method=method)
    assert provider.runs("direct") == runs


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{}", "$.text is missing"),
        (b'{"text": "a", "count": "7"}', "$.count"),
        (b'{"text": "a", "extra": 1}', "extra"),
        (b"text=a", "not valid JSON"),
        (b"", "not valid JSON"),
    ],
)
def test_bad_input_is_a_422_that_says_why_and_runs_nothing(provider, body, cause):
    runs, reply = provider.runs("direct"), post(provider, body)
    assert (reply.status, reply.json()["code"]) == (422, "invalid_input")
    assert cause in reply.json()["message"]
    assert provider.runs("direct") == runs


def test_input_may_have_65536_bytes_and_no_more(provider):
    def of_size(size):
        return b'{"give":1,"text":"%s"}' % (b"x" * (size - 20))

    assert len(of_size(65_536)) == 65_536
    assert [post(provider, of_size(size)).status for size in (65_536, 65_537)] == [200, 422]


def test_output_may_have_65536_bytes_and_no_more(provider, direct):
    assert len(direct.call({"text": "repeat", "count": 65_534})) == 65_534  # and two quotes
    with provider.logging("65,537 bytes"), refused(500, "invalid_output"):
        direct.call({"text": "repeat", "count": 65_535})


def test_chinese_output_within_the_limit_is_sent_within_it(direct):
    assert direct.call({"text": "鸟" * 20_000}) == {"text": "鸟" * 20_000}


@pytest.mark.parametrize("output", [None, "", [], {}, "...", "N/A", " todo ", "Placeholder"], ids=repr)
def test_useless_output_is_a_500_and_the_log_says_why(provider, direct, output):
    with provider.logging("placeholder"), refused(500, "invalid_output"):
        direct.call({"text": "a", "give": output})


@pytest.mark.parametrize("output", [0, False, [0], "no"], ids=repr)
def test_a_small_answer_is_useful(direct, output):
    assert direct.call({"text": "a", "give": output}) == output


def test_output_is_not_coerced_to_fit_its_schema(provider, direct):
    with provider.logging("$.count"), refused(500, "invalid_output"):
        direct.call({"text": "a", "give": {"count": "7"}})


@pytest.mark.parametrize(
    ("text", "status", "code"),
    [("fail", 422, "no_such_bird"), ("busy", 503, "busy"), ("crash", 500, "agent_error")],
)
def test_a_handler_that_raises_runs_once_and_gives_its_status(provider, direct, text, status, code):
    runs = provider.runs("direct")
    with refused(status, code) as caught:
        direct.call({"text": text})
    assert MODEL_KEY.encode() not in caught.value.exchange.body
    assert provider.runs("direct") == [*runs, text]


def test_a_call_in_doubt_is_logged_for_the_alarm(provider, direct):
    with provider.logging("ERROR", "the agent failed", "step_in_doubt"), refused(422, "step_in_doubt"):
        direct.call({"text": "doubt"})


def test_an_agent_without_a_direct_handler_answers_404(fragile):
    with fragile.flag("no-direct"), fragile.cold(), refused(404, "not_offered"):
        fragile.finch.direct.call({"text": "hi"})
