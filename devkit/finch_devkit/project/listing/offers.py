"""The terms that a listing states."""

import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING

from finch_agent.protocol.documents import MIB, Document
from finch_devkit.problem import Problem

if TYPE_CHECKING:
    from finch_devkit.simulator import Terms

TEST_PROMPT = "Describe your capabilities."
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def spelling(name: str) -> str:
    """Equal for two names that a reader would take for the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Files:
    """What an Offer delivers: Finch's artifact contract, under its names. The default is no files."""

    allowed_media_types: tuple[str, ...] = ("application/json",)  # Finch names a type even for no files
    min_items: int = 0
    max_items: int = 0
    max_bytes_per_asset: int = 20 * MIB
    max_total_bytes: int = 20 * MIB


@dataclass(frozen=True, kw_only=True)
class Offer:
    name: str
    mode: str  # conversation, task or generation
    id: str = ""  # in lower case, and empty until Finch has given one
    price: Decimal  # in USDC, for a quantity of one
    units: int | None = None  # None leaves them to be worked out from the prices
    min_quantity: int = 1
    max_quantity: int = 1
    seconds: int = 1800
    rounds: int = 3  # how many times the agent may ask the buyer
    files: Files = Files()
    form: Document | None = None  # a JSON Schema, or None for Finch's chat box
    test_input: str | Document = TEST_PROMPT  # what Finch's test sends: a message, or the form's values
    deliverable: str = ""
    service_boundary: str = ""

    @property
    def interaction_mode(self) -> str:
        """The mode as a dispatch spells it."""
        return "conversation_turn" if self.mode == "conversation" else self.mode

    def terms(self, quantity: int | None = None) -> "Terms":
        """For the simulator."""
        from finch_devkit.simulator import Outputs, Terms  # which the fixture has no need to import

        files = self.files
        outputs = Outputs(
            media_types=files.allowed_media_types,
            min_items=files.min_items,
            max_items=files.max_items,
            max_bytes=files.max_bytes_per_asset,
            max_total_bytes=files.max_total_bytes,
        )
        return Terms(
            outputs=outputs, quantity=self.quantity(quantity), seconds=self.seconds, offer_id=self.id
        )

    def quantity(self, wanted: int | None = None) -> int:
        """The least that is sold, or `wanted` if Finch would sell that many."""
        least, most = self.min_quantity, self.max_quantity
        if wanted is None or least <= wanted <= most:
            return least if wanted is None else wanted
        sold = least if least == most else f"{least} to {most}"
        raise Problem(
            f"The Offer {self.name!r} sells a quantity of {sold}, not {wanted}. "
            "Its min_quantity and max_quantity are in listing.toml."
        )

    def check_values(self, values: object) -> None:
        """Refuses what the Offer's form would not let a buyer send."""
        from finch_agent.protocol.direct import Contract, Mismatch  # jsonschema is slow to import

        try:
            Contract(self.form or {}).check(values)
        except Mismatch as error:
            raise Problem(f"The input for the form of {self.name!r} {error}.") from None


@dataclass(frozen=True)
class Direct:
    price: Decimal  # in USDC, for one call
    seconds: int | None  # None leaves it to the stack


@dataclass(frozen=True)
class Listing:
    """Empty, and false, for an agent that has no listing.toml."""

    offers: tuple[Offer, ...] = ()
    direct: Direct | None = None

    def __bool__(self) -> bool:
        return bool(self.offers or self.direct)

    def of_mode(self, mode: str) -> list[Offer]:
        """`mode` may also be spelled as in a dispatch, `conversation_turn`."""
        return [offer for offer in self.offers if offer.mode == mode.removesuffix("_turn")]

    def find(self, mode: str, offer_id: str) -> Offer | None:
        """The Offer that an order came under: the one with its ID, or the mode's only one that has none."""
        for wanted in (spelling(offer_id), ""):
            if len(found := [offer for offer in self.of_mode(mode) if offer.id == wanted]) == 1:
                return found[0]
        return None

    def named(self, wanted: str) -> Offer | None:
        """By its name or its ID."""
        key = spelling(wanted)
        return next((offer for offer in self.offers if key and key in (spelling(offer.name), offer.id)), None)

    def choose(self, mode: str, wanted: str = "") -> Offer | None:
        """The Offer that a user means by a name, an ID, or nothing, which is the mode's first.

        None means that the listing has no terms for this order, and that `wanted` is an ID to send as it is.
        """
        offers, key = self.of_mode(mode), spelling(wanted)
        if not key:
            return offers[0] if offers else None
        if offer := self.named(wanted):
            if offer not in offers:
                raise Problem(f"The Offer {offer.name!r} is a {offer.mode}, not a {mode}.")
            return offer
        if offers and not UUID.fullmatch(key):
            names = ", ".join(repr(offer.name) for offer in offers)
            raise Problem(f"listing.toml has no {mode} Offer with the name or id {wanted!r}. It has {names}.")
        return replace(offer, id=key) if (offer := self.find(mode, key)) else None

    @property
    def sync_seconds(self) -> int | None:
        """The longest that a turn or a Direct call is sold to take, if any is."""
        seconds = [offer.seconds for offer in self.of_mode("conversation")]
        if self.direct and self.direct.seconds:
            seconds.append(self.direct.seconds)
        return max(seconds, default=None)
