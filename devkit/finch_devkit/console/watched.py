"""One order of a stack that `finch-agent console` shows. It is read when its page asks, and no more often.

The task's own item is small, and is read each time. Its rows can only be read whole, so they are read only
while they may be changing, and less often the more there are.
"""

from collections.abc import Callable

from finch_agent.clock import Clock
from finch_agent.protocol.content import input_parts
from finch_agent.service.tasks.schedule import finished
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.feed import Feed
from finch_devkit.console.spans import Spans
from finch_devkit.console.timeline import shown
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.logs import LATE_SECONDS, Tail
from finch_devkit.operate.orders.contents import as_text
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.records import Records
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.stack.display import Mask, agents_part, last_error

LOOK_SECONDS = 2
ROWS_A_SECOND = 100
LAG_SECONDS = 30  # after a change, for the log to catch up
CLEAN_UP_SECONDS = 1800  # after a cancel or an expiry, with its retries
NO_LOG = "Until a step has ended, it is not shown."


class Watched:
    def __init__(
        self, records: Records, any_id: str, mask: Mask, listing: Listing, clock: Clock, withheld: str
    ) -> None:
        self.feed, self.warning = Feed(), ""
        self._record, self._mask, self._listing, self._clock = records.find(any_id), mask, listing, clock
        self._spans = Spans(any_id, self.feed, mask, withheld)
        since = self._record.created_at - LATE_SECONDS if isinstance(self._record, TaskRecord) else 0
        self._tail = Tail(self._record.invocation_id, since)
        self._told: object = None
        self._looked_at = self._rows_due = self._lags_until = 0.0
        self._read_at = 0.0  # the page has all that the rows and the log held then

    def read(self, stack: Deployment, records: Records) -> float | None:
        """Returns the seconds until it is worth asking again, or None if nothing more will happen."""
        if self._spans.unfilled:
            self._spans.fill()
        if (now := self._clock.now()) >= self._looked_at + LOOK_SECONDS:  # two tabs share one look
            self._look(stack, records, now)
            self._looked_at = now
        if self._spans.unfilled:
            return 0
        task = self._record
        is_over = not isinstance(task, TaskRecord) or (task.status.terminal and self._has_left(task, now))
        return None if is_over and not self._may_change() else LOOK_SECONDS

    def _look(self, stack: Deployment, records: Records, now: float) -> None:
        if isinstance(old := self._record, TaskRecord):
            self._record = task = records.tasks.reread(old)
            if now > (task.ended_at or now) + CLEAN_UP_SECONDS:
                task.run_id = None  # which stays stored if the worker died in the last run that it may have
            if not self._looked_at:
                self._lags_until = min(now, task.ended_at or now) + LAG_SECONDS
            elif (task.sequence, task.fence, task.run_id) != (old.sequence, old.fence, old.run_id):
                self._lags_until = now + LAG_SECONDS
            if task.status is not old.status:
                self._rows_due = 0
        if now < self._rows_due or not self._may_change():
            return
        since = self._read_at if self._tail.is_behind else now  # a search goes on as it began
        self._read_log(stack, now)
        order = Order(records, self._record)
        self._spans.update(order, self._tail.lines, self._listing)
        self._tell(order)
        self._read_at, self._rows_due = since, now + len(order.rows) / ROWS_A_SECOND

    def _may_change(self) -> bool:
        is_running = isinstance(self._record, TaskRecord) and self._record.run_id
        return bool(is_running or self._tail.is_behind or self._read_at <= self._lags_until)

    def _has_left(self, task: TaskRecord, now: float) -> bool:
        """Whether the last run that it will have is over."""
        return finished(task) or now > (task.ended_at or now) + CLEAN_UP_SECONDS

    def _read_log(self, stack: Deployment, now: float) -> None:
        if not isinstance(task := self._record, TaskRecord):
            return
        if "LogGroupName" not in stack.outputs:
            self.warning = f"The log of {stack} is in the terminal of `finch-agent dev`. {NO_LOG}"
            return
        cleans_up = task.status in ("canceled", "expired")
        until = min(now, (task.ended_at or now) + CLEAN_UP_SECONDS * cleans_up) + LATE_SECONDS
        try:
            with explained("read the log"):
                self._tail.read(stack, now, until)
            self.warning = "The log is still being searched." * self._tail.is_behind
        except Problem as problem:
            self.warning = f"{problem} {NO_LOG}"

    def _tell(self, order: Order) -> None:
        """What the buyer sent and was told, which `dev` shows in a pane of its own."""
        task = order.record if isinstance(order.record, TaskRecord) else None
        if self._told == (news := task.sequence if task else 0):
            return
        parts = (_readable("Input", _input, order) if task else {}) | _readable("Reply", _said, order)
        parts["Cause"], status = agents_part(task.cause or "") if task else "", parts.pop("status", "")
        texts = {title: shown(text, self._mask) for title, text in parts.items() if text}
        gists = {title: last_error(text) if title == "Cause" else text for title, text in texts.items()}
        self.feed.put(
            "told",
            "told",
            mode=task.mode.value if task else "conversation",
            title=self._mask(offer_of(task, self._listing)[1]) if task else "A conversation",
            status=task.status.value if task else status,
            parts=[
                {"title": title, "text": text, "gist": gists[title][:200]} for title, text in texts.items()
            ],
        )
        self._told = news


def offer_of(task: TaskRecord, listing: Listing) -> tuple[str, str]:
    """What to filter by, and what to show."""
    offer = listing.find(task.mode.value, task.offer_id)
    return (offer.name, offer.name) if offer else (task.offer_id, f"Offer {task.offer_id[:8]}")


def _readable(title: str, read: Callable[[Order], dict[str, str]], order: Order) -> dict[str, str]:
    """A long input or reply is in S3, which may be barred. The rest is still shown."""
    try:
        with explained(f"read the {title.lower()}"):
            return read(order)
    except Problem as problem:
        return {title: str(problem)}


def _input(order: Order) -> dict[str, str]:
    return {"Input": as_text(input_parts(order.request))}


def _said(order: Order) -> dict[str, str]:
    detail = order.detail
    progress = detail.get("progress")
    return {
        "status": detail.get("status", "no reply yet"),
        "Progress": f"{progress['percent']}% {progress['stage']}" if progress else "",
        "Question": "\n".join(each["question"] for each in detail.get("questions", ())),
        "Reply": as_text(detail["message"]["content"]) if "message" in detail else "",
        "Files": "\n".join(
            f"{each['filename']} ({each['bytes']:,} bytes)" for each in detail.get("artifacts", ())
        ),
        "The buyer was told": ": ".join((detail.get("error") or {}).values()),
    }
