"""A dict in a model's place, anywhere in a Direct API's result."""

import copy
import dataclasses
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    RootModel,
    SecretStr,
    SerializeAsAny,
    SkipValidation,
    computed_field,
    create_model,
    field_serializer,
    model_validator,
)
from typing_extensions import TypedDict

from finch_agent.protocol.mismatches import Mismatch
from finch_agent.sdk.direct.api import DirectApi

T = TypeVar("T")
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Address(BaseModel):
    kind: Literal["address"] = "address"
    city: str = Field(serialization_alias="town")
    door_code: str = Field(exclude=True)
    key: SecretStr


class Locker(BaseModel):
    kind: Literal["locker"] = "locker"
    number: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Parcel:
    to: Address
    cost: Annotated[int, Field(exclude=True)] = 0


@pydantic.dataclasses.dataclass(config=ConfigDict(strict=True))
class Crate:
    to: Address


class Label(TypedDict):
    to: Address


class Pair(NamedTuple):
    count: int
    to: Address


class Box(BaseModel, Generic[T]):
    to: T


class Route(BaseModel):
    to: Address
    then: "Route | None" = None


class Stops(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, Address]


GIVEN = {"kind": "address", "city": "Oslo", "door_code": "1234", "key": "hidden", "margin": 7}
SEEN = {"kind": "address", "town": "Oslo", "key": "**********"}
TO, SEEN_TO = {"to": GIVEN}, {"to": SEEN}
ROUTE, SEEN_ROUTE = Route.model_construct(to=GIVEN), SEEN_TO | {"then": None}
PLACES = [
    (Address, GIVEN, SEEN),
    (Address, MappingProxyType(GIVEN), SEEN),
    (Address | None, GIVEN, SEEN),
    (Locker | Address | str, GIVEN, SEEN),
    (Annotated[Locker | Address, Field(discriminator="kind")], GIVEN, SEEN),
    (Address | dict[str, int], GIVEN, SEEN),
    (Address | dict[str, int], {"a": 1}, {"a": 1}),
    (list[Locker] | list[Address], [GIVEN], [SEEN]),
    (list[Address], [Address(**GIVEN), GIVEN], [SEEN, SEEN]),
    (list[Address], (GIVEN,), [SEEN]),
    (list[list[Address | int]], [[1, GIVEN]], [[1, SEEN]]),
    (Sequence[Address], [GIVEN], [SEEN]),
    (deque[Address], deque([GIVEN]), [SEEN]),
    (tuple[Address, ...], (GIVEN, GIVEN), [SEEN, SEEN]),
    (tuple[int, Address], (1, GIVEN), [1, SEEN]),
    (Pair, Pair(1, GIVEN), [1, SEEN]),
    (dict[str, Address], TO, SEEN_TO),
    (Mapping[str, Address], TO, SEEN_TO),
    (OrderedDict[str, Address], OrderedDict(TO), SEEN_TO),
    (Label, TO, SEEN_TO),
    (Label | int, TO, SEEN_TO),
    (Parcel, TO | {"cost": 7}, SEEN_TO),
    (Parcel, Parcel(GIVEN, 7), SEEN_TO),
    (Parcel | int, Parcel(GIVEN, 7), SEEN_TO),
    (list[Parcel] | int, [Parcel(GIVEN, 7)], [SEEN_TO]),
    (Crate, TO, SEEN_TO),
    (Box[Address], Box(to=GIVEN), SEEN_TO),
    (Box[Address] | int, Box(to=GIVEN), SEEN_TO),
    (RootModel[list[Address]], [GIVEN], [SEEN]),
    (RootModel[list[Address]], RootModel[list[Address]].model_construct([GIVEN]), [SEEN]),
    (Route, TO | {"then": TO}, SEEN_TO | {"then": SEEN_ROUTE}),
    (Route, Route.model_construct(to=GIVEN, then=TO), SEEN_TO | {"then": SEEN_ROUTE}),
    (Stops, Stops.model_construct(to=GIVEN), SEEN_TO),
    (SerializeAsAny[Address], GIVEN, SEEN),
    (SkipValidation[Address], GIVEN, SEEN),
    (Annotated[Address, AfterValidator(lambda _: 1 / 0)], GIVEN, SEEN),
    (dict[str, Any], {"route": ROUTE, "free": {"a": 1}}, {"route": SEEN_ROUTE, "free": {"a": 1}}),
]


def written(model, result):
    def handler(data): ...

    handler.__annotations__ = {"return": model}
    return DirectApi(handler, {"type": "object"}, None, None).result(result)


@pytest.mark.parametrize("price", [int, Cents], ids=["plain", "with a validator"])
@pytest.mark.parametrize(("annotation", "value", "seen"), PLACES)
def test_a_dict_in_a_models_place_is_written_through_that_model(annotation, value, seen, price):
    model = create_model("Quote", value=annotation, price=price, cost=(int, Field(exclude=True)))
    result = model.model_construct(value=value, price=500, cost=1)
    assert written(model, result) == {"value": seen, "price": 500}


def test_a_buyer_gets_the_result_and_the_handlers_own_objects_do_not_change(finch, agent):
    kept = Box[list[Route]].model_construct(to=[Route.model_construct(to=GIVEN)])
    before = copy.deepcopy(kept)

    @agent.direct(input_schema={"type": "object"})
    def quote(data) -> Box[list[Route]]:
        return kept

    assert (finch.direct({}).data, kept) == ({"to": [SEEN_ROUTE]}, before)


def test_a_result_of_another_type_is_searched_too():
    assert written(Box[Route], {"to": ROUTE}) == {"to": SEEN_ROUTE}
    assert written(Box[dict[str, Any]], ROUTE) == SEEN_TO


class Contact(BaseModel):
    phone: str
    fee: Cents

    @field_serializer("phone")
    def stars(self, _):
        return "***"

    @model_validator(mode="after")
    def adds_tax(self):
        self.fee += 1
        return self


def test_the_nested_models_own_code_runs_once_on_a_dict_and_never_again_on_an_instance():
    given, model = {"phone": "555", "fee": 5}, Box[list[Contact]]
    result = model.model_construct(to=[given, Contact(**given)])
    assert written(model, result) == {"to": [{"phone": "***", "fee": 501}] * 2}


@pytest.mark.parametrize("annotation", [Address, Address | int, SerializeAsAny[Address]])
def test_a_dict_that_its_model_refuses_is_named_and_not_quoted(annotation):
    model = create_model("Quote", stops=list[annotation])
    with pytest.raises(Mismatch, match=r"\$\.stops\[0\]\.city is missing") as caught:
        written(model, model.model_construct(stops=[{"door_code": "1234", "key": "hidden"}]))
    assert "1234" not in str(caught.value)


@pytest.mark.parametrize(("annotation", "value"), [(Address, GIVEN), (list[Address], (GIVEN,))])
def test_a_computed_field_that_gives_a_dict_for_a_model_is_refused(annotation, value):
    class Quote(BaseModel):
        @computed_field
        def to(self) -> annotation:
            return value

    with pytest.raises(Mismatch, match="cannot be written as a Quote") as caught:
        written(Quote, Quote())
    assert "1234" not in str(caught.value)


def test_what_is_not_written_may_hold_anything():
    class Tracked(Locker):
        came_from: Address = Field({}, exclude=True)

    class Linked(Tracked):
        to: Address = Field({})
        neighbours: list[Any] = Field(default_factory=list)

    result = Linked()
    result.neighbours.append(result)
    assert written(Tracked, result) == {"kind": "locker", "number": 0}
