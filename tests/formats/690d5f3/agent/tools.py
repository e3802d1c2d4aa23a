"""@saved tools, with each kind of argument, result and ending."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import effects
import model
from effects import work
from pydantic import BaseModel, Field

from finch_agent import saved


class Cabin(Enum):
    ECONOMY = "economy"


@dataclass
class Leg:
    to: str
    day: date


class Fare(BaseModel):
    seller: str = Field(alias="soldBy")
    price: Decimal
    cabin: Cabin
    legs: tuple[Leg, ...]
    held_until: datetime = Field(repr=False)  # the repr of its time zone is pydantic's to change
    seats: set[int]


class SoldOut(Exception):
    def __init__(self, message, seats):
        super().__init__(message)
        self.seats = seats


class Throttled(Exception):
    response = SimpleNamespace(headers={"retry-after": "60"})


class RunContext:
    """Named as pydantic-ai's is, so only its `deps` count."""

    def __init__(self, deps):
        self.deps, self.run_id = deps, effects.release


class Desk:
    def __init__(self, city):
        self.city, self._session = city, effects.release

    @saved
    def hours(self, day: str) -> str:
        return work(f"hours {self.city} {day}")


@saved
def fare(leg: Leg, cabin: Cabin = Cabin.ECONOMY) -> Fare:
    until = datetime(2026, 2, 28, 9, 30, tzinfo=UTC)
    return Fare(soldBy=work("fare"), price="12.50", cabin=cabin, legs=[leg], held_until=until, seats={7})


@saved
def ticket(fare: Fare) -> bytes:
    return b"\xff\x00" + work("ticket").encode()


@saved
def pack(context, desk, things, **labels):
    return {"行李": work("pack")}


@saved
def weather(city: str) -> str:
    return work(f"weather {city}")


@saved
def upgrade() -> str:
    raise SoldOut(work("upgrade"), seats=0)


@saved
def guide(city: str) -> list[str]:
    return [weather(city), model.ask("guide"), work("guide")]


@saved(once=True)
def book(hotel: str) -> str:
    return work(f"book {hotel}")


@saved(retries=2)
def visa() -> str:
    """Its first tries are throttled, and none repeats the call inside it."""
    forecast, stamp = weather("the embassy"), work("visa")
    if effects.release == "then":
        raise Throttled(stamp)
    return f"{stamp} after {forecast}"


@saved(retries=1)
def insure() -> str:
    raise ConnectionResetError(work("insure"))


@saved
async def translate(language: str) -> str:
    return work(f"translate {language}")


@saved
async def phrases(language: str) -> list[str]:
    return [await translate(language), work("phrases")]
