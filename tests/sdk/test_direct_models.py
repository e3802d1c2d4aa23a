"""The pydantic models that people write, as a Direct API's input and output."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from enum import IntFlag
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    computed_field,
    create_model,
    field_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from finch_agent.errors import Misuse

if TYPE_CHECKING:
    from collections.abc import Mapping

OBJECT = {"type": "object"}


class Fare(BaseModel):
    cents: int = 1


class CostedFare(Fare):
    margin: int = 7


class OpenFare(Fare):
    model_config = ConfigDict(extra="allow")


class CostedOpenFare(OpenFare):
    margin: int = 7


class Trip(BaseModel):
    legs: list[Fare] = []
    best: Fare | int | None = None
    by_day: dict[str, Fare] = {}


class NamedTrip(Trip):
    name: Annotated[str, BeforeValidator(str)] = "n"


class Thread(BaseModel):
    votes: int = Field(ge=0)
    replies: list["Thread"] = []


def holding(annotation, default=..., **config):
    return create_model("Holder", __config__=ConfigDict(**config), value=(annotation, default))


def changed(instance, **values):
    return instance.model_copy(update=values)


@pytest.fixture
def serve(agent, finch):
    """Serves a model, and gives back the input, or `result`."""

    def register(model, result=None, takes=None, example=None):
        def handler(data):
            return data if result is None else result

        handler.__annotations__ = {"data": takes or (model if result is None else Fare), "return": model}
        agent.direct(example=example)(handler)
        assert finch.health() == {}
        return agent._direct

    return register


FARE = {"cents": 1}
TRIP = {"legs": [FARE], "best": FARE, "by_day": {"mon": FARE}}
COSTED = {"legs": [CostedFare()], "best": CostedFare(), "by_day": {"mon": CostedFare()}}


@pytest.mark.parametrize(
    ("model", "result", "seen"),
    [
        (Fare, CostedFare(), FARE),
        (Fare, {"cents": 1, "margin": 7}, FARE),
        (Fare, OpenFare(margin=7), FARE),
        (OpenFare, CostedOpenFare(note="n"), FARE | {"note": "n"}),
        (Trip, Trip(**COSTED), TRIP),
        (Trip, COSTED, TRIP),
        (Trip, changed(Trip(**TRIP), legs=[{"cents": 1, "margin": 7}]), TRIP),
    ],
)
def test_a_buyer_sees_only_the_declared_fields(finch, serve, model, result, seen):
    serve(model, result)
    assert finch.direct({}).data == seen


@pytest.mark.parametrize(
    ("annotation", "value", "fault"),
    [
        (Annotated[str, Field(pattern="^a$")], "b", "$.value must match pattern '^a$'"),
        (Annotated[int, Field(gt=0)], 0, "$.value must be greater than 0"),
        (Fare, changed(Fare(), cents="many"), "$.value.cents must be a valid integer"),
        (NamedTrip, changed(NamedTrip(), legs=[["hidden"]]), "$.value.legs[0] must be a valid dictionary"),
    ],
)
def test_an_instance_that_was_never_validated_is_refused(finch, serve, annotation, value, fault):
    model = holding(annotation)
    serve(model, model.model_construct(value=value))
    with pytest.raises(AssertionError, match=re.escape(fault)) as caught:
        finch.direct({})
    assert "hidden" not in str(caught.value)


def to_cents(dollars):
    assert dollars <= 100
    return dollars * 100


class Linked(BaseModel):
    link: HttpUrl = "https://a.example/"  # a default of another type than its field's


class Checked(Linked):
    cents: Annotated[int, AfterValidator(to_cents)]


class Converted(Linked):
    cents: int

    def model_post_init(self, _):
        self.cents *= 100


@dataclass
class Line:
    cents: int

    def __post_init__(self):
        self.cents *= 100


class Lined(Linked):
    line: Line


class Computed(Linked):
    cost: int = Field(0, exclude=True)

    @computed_field
    def cents(self) -> int:
        return self.cost * 100


class Summed(Linked):
    cost: int = Field(0, exclude=True)
    cents: int

    @model_validator(mode="after")
    def adds_up(self):
        assert self.cents == self.cost * 100
        return self


class Tagged(Checked):
    tags: tuple[str, ...] = []


class Fared(Checked):
    fare: Fare = Fare()


@pytest.mark.parametrize(
    ("result", "seen"),
    [
        (Checked(cents=5), {"cents": 500}),
        (Converted(cents=5), {"cents": 500}),
        (Lined(line=Line(5)), {"line": {"cents": 500}}),
        (Computed(cost=5), {"cents": 500}),
        (Summed(cost=5, cents=500), {"cents": 500}),
        (Tagged(cents=5), {"cents": 500, "tags": []}),
        (changed(Fared(cents=1), fare={"cents": 2, "margin": 7}), {"cents": 100, "fare": {"cents": 2}}),
    ],
)
def test_a_models_own_code_never_converts_a_value_twice(serve, result, seen):
    assert serve(type(result)).result(result) == {"link": "https://a.example/", **seen}


class Contact(BaseModel):
    name: str = "Li"
    phone: str = "555"


class Terse(Contact):
    def model_dump(self, **options):
        return super().model_dump(exclude={"phone"}, **options)


class Unlisted(Contact):
    phone: str = Field("555", exclude=True)
    margin: int = 7


class Starred(Contact):
    margin: int = 7

    @field_serializer("phone")
    def stars(self, _):
        return "***"


@pytest.mark.parametrize(
    ("model", "result", "seen"),
    [
        (Terse, Terse(), {}),
        (Terse, {"phone": "555"}, {}),
        (Contact, Terse(), {}),
        (Contact, Unlisted(), {}),
        (Contact, Starred(), {"phone": "***"}),
    ],
)
def test_what_a_result_hides_stays_hidden(serve, model, result, seen):
    assert serve(model).result(result) == {"name": "Li", **seen}


@pytest.mark.parametrize(
    ("model", "sent", "seen"),
    [
        (holding(Annotated[float, Field(multiple_of=0.01)]), 19.99, 19.99),
        (holding(Annotated[str | list[str], Field(min_length=1)]), ["a"], ["a"]),
        (holding(Annotated[str, Field(max_length=1)], str_strip_whitespace=True), " a ", "a"),
        (holding(Annotated[set[int], Field(max_length=1)]), [1, 1], [1]),
        (holding(Annotated[int, AfterValidator(lambda n: n * 100)]), 2, 200),
        (holding(Annotated[str, Field(pattern="^a$"), AfterValidator(lambda s: s.upper())]), "a", "A"),
        (holding(Annotated[str, AfterValidator(lambda s: s.split(":")[1])]), "a:b", "b"),
        (holding(Annotated[str, BeforeValidator(lambda s: s.split(":")[1])]), "a:b", "b"),
        (holding(Annotated[HttpUrl, AfterValidator(lambda url: str(url))]), "http://a.b", "http://a.b/"),
        (holding(Annotated[int, PlainSerializer(lambda n: f"{n} g")]), 2, "2 g"),
        (holding(str, None), ..., None),
        (holding(Fare, None), ..., None),
        (holding(int, Field(0, gt=0)), ..., 0),
        (holding(IntFlag("Extras", "meal seat")), 3, 3),
        (holding(SkipJsonSchema[int], extra="forbid"), 1, 1),
        (holding(date, "2030-01-02"), ..., "2030-01-02"),
        (holding(tuple[int, ...], []), ..., []),
        (holding(str, Field("", pattern="^a$")), ..., ""),
        (
            holding(Thread),
            {"votes": 1, "replies": [{"votes": 2}]},
            Thread(votes=1, replies=[Thread(votes=2)]),
        ),
    ],
)
def test_what_the_model_takes_is_served(finch, serve, model, sent, seen):
    serve(model)
    result = finch.direct({} if sent is ... else {"value": sent})
    assert (result.error or result.data) == {"value": seen.model_dump() if isinstance(seen, Thread) else seen}


def test_the_model_enforces_what_its_schema_leaves_out(finch, serve):
    price = (float, Field(multiple_of=0.01))
    serve(create_model("Both", price=price, text=(str | list[str], Field(min_length=1)), thread=Thread))
    sent = {"price": 0.001, "text": [], "thread": {"votes": 0, "replies": [{"votes": -1}]}}
    assert finch.direct(sent).error.message == (
        "The input is not valid: $.price must be a multiple of 0.01; $.text must have at least 1 item; "
        "$.thread.replies[0].votes must be greater than or equal to 0."
    )


def test_a_recursive_model_keeps_its_fields_at_the_top(serve):
    schema = serve(Thread).input.schema
    assert (schema["required"], schema["properties"]["replies"]["items"]) == (["votes"], {})


def test_a_model_past_finchs_limits_is_served_with_a_looser_schema(finch, serve):
    deep = int
    for _ in range(15):
        deep = list[deep]
    city = Literal[tuple(f"city number {n}" for n in range(3000))]
    schema = serve(create_model("Large", city=city, deep=deep)).input.schema
    assert schema["properties"]["city"] == {"type": "string"}
    assert finch.direct({"city": "city number 7", "deep": []}).status == "completed"
    assert "$.city must be" in finch.direct({"city": "Atlantis", "deep": []}).error.message


@pytest.mark.parametrize("extra", ["ignore", "forbid"])
@pytest.mark.parametrize(
    ("alias", "forms"),
    [
        ("in", [{"in": 1}, {"value": 1}]),
        (AliasChoices("id", "code"), [{"id": 1}, {"code": 1}, {"value": 1}]),
        (AliasPath("box", 1), [{"box": [None, 1]}, {"value": 1}]),
    ],
)
def test_a_field_is_read_under_each_of_its_names_and_needs_one(finch, serve, alias, forms, extra):
    field = Field(validation_alias=alias, serialization_alias="out")
    model = holding(int, field, populate_by_name=True, extra=extra)
    api = serve(model, example=model(value=1))
    assert api.example == forms[0]
    assert [finch.direct(form).data for form in forms] == [{"out": 1}] * len(forms)
    assert api.input.contract.faults({})


def test_an_example_is_in_the_form_that_the_model_reads(serve):
    model = holding(timedelta, ser_json_timedelta="float")
    assert serve(model, example=model(value=timedelta(seconds=1))).example == {"value": "PT1S"}


def test_a_strict_model_takes_a_result_of_json_values_or_of_python_values(serve):
    api = serve(holding(date, strict=True))
    assert api.result({"value": "2030-01-02"}) == api.result({"value": date(2030, 1, 2)})


def test_an_annotation_that_is_not_needed_may_be_only_for_the_type_checker(finch, agent):
    @agent.direct(output_schema=OBJECT)
    def price(fare: "Fare", *, notes: "Mapping[str, int] | None" = None) -> "Mapping[str, int]":
        return {"cents": fare.cents}

    @agent.preflight
    def look(data: "Mapping[str, int]") -> "Mapping":
        assert data == {"cents": 2}

    assert finch.direct({"cents": 2}).data == {"cents": 2}
    assert finch.preflight({"cents": 2}).data == {"accepted": True}


def test_an_annotation_that_is_needed_and_unknown_is_named(agent):
    def price(fare: "Mapping") -> Fare: ...

    with pytest.raises(Misuse, match=r"annotation 'Mapping'.*TYPE_CHECKING"):
        agent.direct(price)
