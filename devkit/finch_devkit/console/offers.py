"""Which Offer ID an order is sent under. It is worked out for each order, so Run again follows a save."""

import re
import unicodedata
import uuid
from dataclasses import replace

from finch_devkit.console.guard import Refusal
from finch_devkit.project.listing import Listing, Offer

LONGEST_ID = 128
Handled = list[str | None]  # the Offer IDs that a mode has handlers for, with None for every other


def as_sent(listing: Listing) -> Listing:
    """Each Offer that Finch has not given an ID has a made-up one of its own."""
    offers = (replace(offer, id=offer.id or _made_up(offer)) for offer in listing.offers)
    return replace(listing, offers=tuple(offers))


def offer_id(option: str, offer: Offer | None, handled: Handled) -> str:
    """The option's, the Offer's or, with no Offer, one that has a handler. Empty means that any will do."""
    needs_one = bool(handled) and None not in handled
    if option := option.replace("\ufeff", "").strip():
        return _checked(option)
    if not offer:
        return _checked(handled[0] or "") if needs_one else ""
    if needs_one and not offer.id:
        raise Refusal(
            400,
            f"The Offer {offer.name!r} has no id in listing.toml, so no handler serves it. Set its id to a "
            f"handler's offer= ({', '.join(filter(None, handled))}), or add a bare @agent.{offer.mode}.",
        )
    return offer.id or _made_up(offer)


def _made_up(offer: Offer) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"offer:{offer.name}"))


def _checked(id: str) -> str:
    if len(id) > LONGEST_ID:
        raise Refusal(400, f"The Offer ID has {len(id):,} characters, and the most is {LONGEST_ID}.")
    if wrong := re.search(r"[^!-~]", id):
        named = f"U+{ord(wrong[0]):04X} {unicodedata.name(wrong[0], '')}".strip()
        raise Refusal(
            400,
            f"The Offer ID {id!r} has {named}. An ID is ASCII with no spaces, as Finch shows it, "
            "and is not the Offer's name.",
        )
    return id
