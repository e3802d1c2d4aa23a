"""A typed result comes back with the values that were returned, or its first run names the field."""

import enum
import threading
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    PrivateAttr,
    RootModel,
    SecretStr,
    model_validator,
)

from finch_agent.errors import Misuse

T = TypeVar("T")
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Size(enum.Enum):
    SMALL = "s"


class Price(BaseModel):
    cents: Cents


class Login(BaseModel):
    ticket: SecretStr


class Picture(BaseModel):
    pixels: bytes


class Dearer(Price):
    reason: str


class Rounded(BaseModel):
    share: Annotated[float, PlainSerializer(lambda share: round(share, 1))]


class Stamped(BaseModel):
    stamp: str = ""

    @model_validator(mode="after")
    def restamp(self):
        self.stamp = uuid.uuid4().hex
        return self


class Loose(BaseModel):
    held: Any


class Page(BaseModel, Generic[T]):
    items: list[T]


class Reply(BaseModel):
    """As an API's SDK makes them: unvalidated, and open to new fields."""

    model_config = ConfigDict(extra="allow")
    text: str
    refusal: str | None = None


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True)
class Stay:
    first: date
    guests: list[str] = field(default_factory=list)


@dataclass
class Doubled:
    n: int

    def __post_init__(self):
        self.n *= 2


PRICE = Price(cents=5)
ODDS = {1: {Size.SMALL}, "$class": (Decimal("1.10"), HttpUrl("https://a.example/"), uuid.UUID(int=1))}


@pytest.fixture
def seen(finch, agent):
    """What the run that made a result sees of it, and then a replay. Only a nested step has both."""

    def seen(result, returns):
        values = []

        def outer(task):
            values.append(task.step("inner", lambda: result, returns=returns))
            if len(values) == 1:
                raise ConnectionError

        agent.task(lambda task: task.step("outer", outer, task, retries=1) or "done")
        assert finch.task("go").text == "done"
        assert len(values) == 2
        return values

    return seen


@pytest.mark.parametrize(
    ("result", "returns"),
    [
        (PRICE, Price),
        ([PRICE, Price(cents=7)], list[Price]),
        ({"a": PRICE}, dict[str, Price | None]),
        (Page[Price](items=[PRICE]), Page[Price]),
        (RootModel[list[Price]]([PRICE]), RootModel[list[Price]]),
        (Dearer(cents=5, reason="rush"), Price),
        (Login(ticket="made-up"), Login),
        (Picture(pixels=b"\x89PNG"), Picture),
        (Rounded(share=0.125), Rounded),
        (Stamped(), Stamped),
        (Loose(held=[date(2030, 1, 2), float("inf"), Point(1, 2), OrderedDict(b=1, a=2), ODDS]), Loose),
        (Loose(held="雀\ud800"), Loose),
        (Stay(date(2030, 1, 2), ["Ann"]), Stay),
        (Doubled(2), Doubled),
        (datetime(2030, 1, 2, 3, 4, tzinfo=UTC), datetime),
        ((1, "a"), tuple[int, str]),
        ({3, 4}, set[int]),
        (Size.SMALL, Size),
        (None, Price | None),
        (b"\xff", bytes),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_a_result_comes_back_as_it_was_returned(seen, result, returns):
    for value in seen(result, returns):
        assert (value, type(value)) == (result, type(result))


@pytest.mark.parametrize(("result", "returns"), [({"cents": 5}, Price), (5, Cents)])
def test_plain_data_is_validated_once(seen, result, returns):
    assert [getattr(value, "cents", value) for value in seen(result, returns)] == [500, 500]


@pytest.mark.parametrize("reply", [Reply(text="Hi", tier="new"), Reply.model_construct(text=None)])
def test_an_sdks_reply_would_be_sent_back_unchanged(seen, reply):
    sent = [each.model_dump(exclude_unset=True, warnings=False) for each in (reply, *seen(reply, Reply))]
    assert sent[1:] == [sent[0]] * 2


def test_private_and_excluded_fields_are_not_saved(seen):
    class Order(Price):
        client: Any = Field(None, exclude=True)
        _cache: list = PrivateAttr(default_factory=list)

    (order := Order(cents=5, client=threading.Lock()))._cache.append(1)
    assert [(each.cents, each.client, each._cache) for each in seen(order, Order)] == [(500, None, [])] * 2


def test_a_field_that_cannot_be_saved_is_named(seen):
    with pytest.raises(Misuse, match=r"result\.items\[0\]\.held is a lock.*exclude=True"):
        seen(Page[Loose](items=[Loose(held=threading.Lock())]), Page[Loose])


@pytest.mark.parametrize("default", ["USD", ...])
def test_a_deploy_may_add_a_field_that_has_a_default(finch, agent, default):
    added = {}

    @agent.task
    def job(task):
        fields = {"cents": Cents, **dict.fromkeys(added, str)}
        model = type("Quote", (BaseModel,), {"__annotations__": fields, "__module__": __name__, **added})
        return task.step("quote", lambda: model(cents=5), returns=model).model_dump()

    held = finch.task("go", until="quote")
    added["currency"] = Field(default)
    if default is ...:
        with pytest.raises(Misuse, match="give its new fields defaults"):
            held.wait()
    else:
        assert held.wait().data == {"cents": 500, "currency": "USD"}
