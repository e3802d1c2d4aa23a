"""Each way in which a dispatch can come twice. A provider that trusts one ID alone runs paid work again."""

from collections.abc import Callable

from finch_devkit.check.rules import Broken
from finch_devkit.simulator import Refused, Violation
from finch_devkit.simulator.envelopes import Resending

SAME_BYTES: dict[str, Resending] = {
    "the same request": {},
    "the same body under a new Idempotency-Key": {"new_key": True},
}
OTHER_BYTES: dict[str, Resending] = {
    "the same invocation_id with a new dispatch_id": {"new_dispatch_id": True},
    "the same dispatch_id with a new invocation_id": {"new_invocation_id": True},
}


def repeat_every_way(wire: str, repeat: Callable[..., object], outcome: str) -> None:
    """`outcome` says what a second run looks like."""
    ran, refused = [], []
    for way, changes in (SAME_BYTES | OTHER_BYTES if wire == "finch_v2" else SAME_BYTES).items():
        try:
            repeat(**changes)
        except Violation as violation:
            if violation.rule == "duplicate":
                ran.append(way)
            elif way in OTHER_BYTES and isinstance(violation, Refused) and violation.status == 409:
                refused.append(way)
            elif ran:
                break  # a second run can break other rules too, and it is the cause
            else:
                raise
    if ways := "; ".join(ran):
        raise Broken("duplicate", f"A repeated dispatch {outcome}: {ways}.", fault=ways)
    if ways := "; ".join(refused):
        raise Broken("changed-duplicate", f"A repeated dispatch got 409: {ways}.", fault=ways)
