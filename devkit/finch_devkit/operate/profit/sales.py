"""Each order of a period, cut down to what the report adds up.

Tasks come from their records. A turn's record has no Offer and is in no index, and a Direct API call has no
record at all, so those come from the log: a line for each model call, and one when the handler has ended.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from botocore.exceptions import ClientError

from finch_agent.events import Event
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.storage.aws import error_code
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.local import LOG_GROUP
from finch_devkit.operate.logs import search
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.orders.usage import Usage, logged_usage, total
from finch_devkit.operate.profit.lines import COSTS, PATTERN, is_reported
from finch_devkit.operate.records import Records
from finch_devkit.operate.trouble import explained

READERS = 8
MAX_PAGES = 500


class Sale(NamedTuple):
    mode: str  # as a listing spells it, or "direct"
    offer_id: str
    status: str
    cause: str | None  # the code of a failure
    at: float
    seconds: float | None
    usage: Usage
    quantity: int = 1
    contract_test: bool = False


def stored_sales(records: Records, since: float, until: float) -> list[Sale]:
    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(_sale, (Order(records, task) for task in records.newest(Status, since, until))))


def logged_sales(stack: Deployment, since: float, until: float) -> tuple[list[Sale], bool]:
    """With whether the log had more than could be searched."""
    group = stack.outputs.get("LogGroupName", LOG_GROUP)
    with explained("read the log"):
        try:
            events, more = search(stack, group, PATTERN, int(since * 1000), int(until * 1000) + 1, MAX_PAGES)
        except ClientError as error:
            if error_code(error) != "ResourceNotFoundException":
                raise
            return [], False  # nothing has been logged yet
    return list(_sales_in(events)), more


def _sale(order: Order) -> Sale:
    task, dispatch = order.task, order.dispatch
    cause = order.detail["error"]["code"] if task.status is Status.FAILED else None
    seconds = None if task.ended_at is None else task.ended_at - task.created_at
    head = task.mode.value, task.offer_id, task.status.value, cause, task.created_at, seconds
    return Sale(*head, order.usage, dispatch.quantity, dispatch.contract_test)


def _sales_in(events: Iterable[Document]) -> Iterator[Sale]:
    """A conversation's rounds share an invocation, and are one order."""
    costs, ends = defaultdict[str, list[Usage]](list), defaultdict[str, list[Sale]](list)
    sales: dict[str, Sale] = {}
    for event in sorted(events, key=lambda each: each["timestamp"]):
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # the agent can print anything
            if not is_reported(line := json.loads(event["message"])):
                continue
            order, mode = line.get("invocation_id") or line["request_id"], _mode(line)
            sale = Sale(mode, "", "unfinished", None, event["timestamp"] / 1000, None, Usage())
            if Event.of(line) in COSTS:
                costs[order].append(logged_usage(line))
            elif Event.of(line) in (Event.REPLIED, Event.REFUSED):
                ends[order].append(_ended(sale, line))
            else:
                continue
            sales.setdefault(order, sale)
    for order, sale in sales.items():
        if rounds := ends[order]:
            sale = rounds[-1]._replace(at=sale.at, seconds=sum(each.seconds or 0 for each in rounds))
        yield sale._replace(usage=total(costs[order]))


def _mode(line: Document) -> str:
    return "direct" if line["function"] == "direct" else "conversation"


def _ended(sale: Sale, line: Document) -> Sale:
    refused = Event.of(line) is Event.REFUSED
    return sale._replace(
        offer_id=str(line.get("offer_id", "")),
        status="failed" if refused else str(line.get("outcome", "completed")),
        cause=str(code) if (code := line.get("code")) else None,
        seconds=float(line["seconds"]),
        contract_test=line.get("contract_test") is True,
    )
