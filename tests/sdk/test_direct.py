"""Direct API handlers, with schemas or with pydantic models."""

from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from finch_agent import Busy, Fail
from finch_agent.errors import Misuse
from finch_agent.protocol.direct import Contract

ANY = {}
QUERY = {
    "type": "object",
    "properties": {
        "zip": {"type": "string", "maxLength": 5},
        "count": {"type": "integer"},
        "ratio": {"type": ["number", "null"]},
        "exact": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "place": {"$ref": "#/$defs/place"},
        "level": {"enum": [1, "2"]},
    },
    "anyOf": [{"properties": {"count": True}, "required": ["count"]}, {"minProperties": 1}],
    "$defs": {"place": {"type": "object", "properties": {"city": {"type": "string"}}}},
}


class Parcel(BaseModel):
    code: Annotated[str, Field(pattern=r"^\d{5}$")]
    sent: date = date(2030, 1, 1)


class Quote(BaseModel):
    week_day: int = Field(alias="weekDay")


@pytest.fixture
def echo(agent):
    agent.direct(input_schema=QUERY, output_schema=ANY)(lambda data: data)


@pytest.fixture
def quoting(agent):
    @agent.direct(example=Parcel(code="00123"))
    async def quote(parcel: "Parcel") -> Quote:
        return Quote(weekDay=parcel.sent.isoweekday())

    return agent._direct


def test_a_pydantic_handler_gets_and_gives_models(finch, quoting):
    assert finch.direct({"code": "00123", "sent": "2030-01-02"}).data == {"weekDay": 3}
    assert finch.direct({"code": "00123"}, method="GET").data == {"weekDay": 2}
    assert (quoting.example, finch.health()) == ({"code": "00123", "sent": "2030-01-01"}, {})


def test_a_pattern_is_left_out_of_the_schema_and_still_enforced(finch, quoting):
    assert quoting.input.schema["properties"]["code"] == {"title": "Code", "type": "string"}
    refused = finch.direct({"code": "secret"}).error
    assert refused.code == "invalid_input"
    assert "$.code" in refused.message and "secret" not in refused.message


def test_preflight_takes_the_input_as_it_is_annotated_and_may_refuse(finch, agent, quoting):
    assert finch.preflight({"code": "99999"}).data == {"accepted": True}
    assert finch.preflight({"code": "1"}).error.code == "invalid_input"

    @agent.preflight
    def reachable(parcel: Parcel):
        if parcel.code == "99999":
            raise Fail("too_far")

    assert finch.preflight({"code": "99999"}).error.code == "too_far"
    assert finch.preflight({"code": "00123"}).status == "completed"


@pytest.mark.parametrize(
    "data",
    [
        {"zip": "00123", "count": 7, "ratio": 0.5, "exact": False},
        {"zip": "true", "tags": ["a,b", "雀"], "place": {"city": "1"}},
        {"zip": '"a"', "level": 1},
        {"zip": "", "level": "2"},
    ],
)
def test_get_values_are_decoded_by_the_schema(finch, echo, data):
    assert finch.direct(data, method="GET").data == data


def test_keys_that_are_pinned_in_the_url_are_dropped_or_win():
    assert Contract(QUERY).read_query({"api-version": ["2"], "count": ["1", "9"]}) == {"count": 1}


@pytest.mark.parametrize(
    ("data", "method", "fault"),
    [
        ({"count": "7"}, "POST", "$.count must be a whole number"),
        ({"count": "many"}, "GET", "$.count must be a whole number"),
        ({"zip": "123456"}, "GET", "$.zip must have at most 5 characters"),
        ({"tags": ["x" * 65_524]}, "POST", "65,537 bytes, but the limit is 65,536"),
    ],
)
def test_bad_input_is_refused_with_its_place(finch, echo, data, method, fault):
    refused = finch.direct(data, method=method).error
    assert refused.code == "invalid_input" and fault in refused.message


def test_input_and_output_may_have_65536_bytes_of_utf8(finch, echo):
    assert finch.direct({"tags": ["雀" * 21_841]}).status == "completed"


@pytest.mark.parametrize(
    "output", [None, "", [], {}, "...", " n/A", "TODO", "placeholder", "x" * 65_535, {1}]
)
def test_output_that_finch_would_refuse_is_not_sent(finch, agent, output):
    agent.direct(input_schema=ANY, output_schema=ANY)(lambda data: output)
    with pytest.raises(AssertionError, match="Finch would refuse"):
        finch.direct({})


@pytest.mark.parametrize("output", [0, False])
def test_zero_and_false_are_useful(finch, agent, output):
    agent.direct(input_schema=ANY, output_schema=ANY)(lambda data: output)
    assert finch.direct({}).data is output


def test_output_is_not_coerced_to_its_schema(finch, agent):
    agent.direct(input_schema=ANY, output_schema=QUERY)(lambda data: {"count": "7"})
    with pytest.raises(AssertionError, match=r"\$\.count"):
        finch.direct({})


def test_busy(finch, agent):
    @agent.direct(input_schema=ANY, output_schema=ANY)
    def api(data):
        raise Busy

    assert finch.direct({}).status == "busy"


def test_an_example_that_breaks_the_schema_fails_health(finch, agent):
    agent.direct(input_schema=QUERY, output_schema=ANY, example={"count": "7"})(lambda data: data)
    with pytest.raises(Misuse, match=r"example is not valid: \$\.count must be"):
        finch.health()


def test_a_handler_needs_both_contracts_and_there_is_only_one(agent, quoting):
    with pytest.raises(Misuse, match=r"one @agent\.direct"):
        agent.direct(lambda data: data)
    with pytest.raises(Misuse, match="needs output_schema=, or a pydantic model"):
        type(agent)().direct(input_schema=ANY)(lambda data: data)
