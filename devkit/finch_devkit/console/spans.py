"""One order's work as items for the page: an `order`, and a `span` for each step, call, sleep or question.

A result may be an object in S3, and a long order has thousands. So every line is put at once, and `fill`
then adds what each opens to, a batch at a time.
"""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import Document
from finch_agent.redaction import redacted
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.feed import Feed
from finch_devkit.console.logged import Logged
from finch_devkit.console.runs import resumes
from finch_devkit.console.timeline import LONGEST_TEXT, pretty, shown
from finch_devkit.console.work import merged, nested
from finch_devkit.operate.logs import Line
from finch_devkit.operate.orders.contents import changes_text
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.orders.steps import Step
from finch_devkit.operate.orders.usage import UNPRICED, dollars, usage_text
from finch_devkit.operate.terminal import duration
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.stack.display import Mask

LONGEST_GIST = 200
MOST_FILES = 200
FILL_SECONDS = 0.5


class Spans:
    def __init__(self, thread: str, feed: Feed, mask: Mask, withheld: str = "") -> None:
        """`withheld` is shown in place of each row's contents, if `mask` does not know the secrets."""
        self._thread, self._feed, self._mask, self._withheld = thread, feed, mask, withheld
        self._questions: dict[str, Step] = {}  # those that were seen while they were open
        self._read_at = 0.0
        self._dispatch: Dispatch | None = None
        self._load: Callable[[bytes | str], bytes] | None = None
        self._sent: dict[str, object] = {}
        self._ids: dict[str, str] = {}
        self.unfilled: dict[str, tuple[Order, Step]] = {}

    def update(self, order: Order, lines: Iterable[Line], listing: Listing) -> bool:
        """Returns whether the handler is running. `lines` must have been read before the order was."""
        task = order.record if isinstance(order.record, TaskRecord) else None
        running, logged, invocation_id = bool(task and task.run_id), Logged(lines), order.record.invocation_id
        # A model's request points into earlier ones, which need not be fetched again at each reading.
        order.load = self._load or order.load  # type: ignore[assignment]
        self._load = order.load if running else None
        unsaved = [*logged.steps(task), *self._asked(order, task)] if task else []
        steps = nested(merged(order.steps, unsaved), task)
        for step in steps:
            id = self._ids.setdefault(step.row.key, f"span-{invocation_id}-{len(self._ids)}")
            if self._is_news(id, (step, order.contents.rest(step.row))) or id in self.unfilled:
                self.unfilled[id] = order, step
        self.fill()
        for id, (_, step) in self.unfilled.items():
            if self._is_news(f"bare {id}", step):
                self._put(id, step, {}, "Its contents are still being read.")
        usage = order.usage
        item = {
            "thread": self._thread,
            "order_id": task.task_id if task else invocation_id,
            "terms": _terms(task, self._dispatched(order), listing) if task else [],
            "began": task.created_at if task else min((step.started_at for step in steps), default=None),
            "ended": task.ended_at
            if task
            else max((step.row.saved_at for step in order.steps), default=None),
            "running": running,
            "total": usage_text(usage) if usage.model_calls or usage.usd else "",
            "advice": UNPRICED if usage.unpriced_calls else "",
            "resumes": resumes(task, steps, logged.ended) if task else [],
        }
        ids = [self._ids[step.row.key] for step in steps]
        if self._is_news("", (item, ids)):
            self._feed.put("order", f"order-{invocation_id}", spans=ids, **redacted(item, self._mask))
        return running

    def fill(self) -> None:
        """The lines with an error come first."""
        until = time.monotonic() + FILL_SECONDS
        for id, (order, step) in sorted(self.unfilled.items(), key=lambda each: not each[1][1].row.error):
            try:
                with explained("read its contents"):
                    self._put(id, step, {} if self._withheld else order.contents.of(step.row), self._withheld)
            except Problem as problem:
                self._put(id, step, {}, str(problem))
            del self.unfilled[id]
            if time.monotonic() > until:
                return

    def _dispatched(self, order: Order) -> Dispatch | None:
        with suppress(Problem), explained("read the dispatch"):  # a long one is in S3, which may be barred
            self._dispatch = self._dispatch or order.dispatch
        return self._dispatch

    def _asked(self, order: Order, task: TaskRecord) -> list[Step]:
        """A question gets a row when it is answered, so one that a cancel closes never does."""
        if (key := task.question or task.asked) and key not in self._questions:
            row = Row.read(key, {"state": State.WAITING})
            row = row._replace(question=task.question and task.latest.detail, run=task.fence)
            # When it was asked is not stored. It was after the work before it, and after our last look.
            since = max(self._read_at, task.created_at, *(step.row.saved_at for step in order.steps))
            if task.question or all(step.row.key != key for step in order.steps):
                self._questions[key] = Step(row, "open", since)
        self._read_at = time.time()
        return [
            step if key == task.question else replace(step, state="unanswered", ended_at=task.ended_at)
            for key, step in self._questions.items()
        ]

    def _put(self, id: str, step: Step, contents: Document, lack: str = "") -> None:
        row, parts = step.row, [("", lack), *_parts(step.row, contents)]
        gist = _gist(row, contents) or lack
        self._feed.put(
            "span",
            id,
            what=row.kind,
            name=self._mask(row.name),
            state="asleep" if row.kind is Kind.SLEEP else step.state,
            depth=len(row.within),
            began=step.started_at,
            ended=None if step.state == "waiting" else step.ended_at,
            tries=row.tries or 1,
            arguments=self._mask(row.arguments),
            note=usage_text(step.usage) if step.usage else _note(contents),
            gist=self._brief(gist),
            earlier=self._brief(row.earlier_errors.partition("\n")[0]),
            trouble=bool(
                row.error or row.earlier_errors or step.state == "failed" or row.kind is Kind.DIVERGED
            ),
            parts=[{"title": title, "text": shown(text, self._mask)} for title, text in parts if text],
        )

    def _brief(self, text: str) -> str:
        return " ".join(self._mask(text)[: 5 * LONGEST_GIST].split())[:LONGEST_GIST]

    def _is_news(self, id: str, value: object) -> bool:
        is_news, self._sent[id] = self._sent.get(id) != value, value
        return is_news


def _terms(task: TaskRecord, dispatch: Dispatch | None, listing: Listing) -> list[str]:
    if dispatch is None:
        return []
    offer = listing.find(task.mode.value, task.offer_id)
    sold = [offer.name, f"sells for {dollars(float(offer.price * dispatch.quantity))}"] if offer else []
    return [
        *(sold or [f"Offer {task.offer_id[:8]}"]),
        f"quantity {dispatch.quantity}",
        f"deadline {duration(task.deadline - task.created_at)}",
        *(["contract test"] if dispatch.contract_test else []),
    ]


def _parts(row: Row, contents: Document) -> list[tuple[str, str]]:
    """What a span opens to, under headings."""
    messages = [(each["role"], each["text"]) for each in contents.get("messages", ())]
    if earlier := contents.get("earlier_messages"):
        messages.insert(0, ("", f"{earlier} earlier message{'s' * (earlier != 1)}, as in an earlier call"))
    value, params = contents.get("value"), contents.get("params", {})
    given = params.get("arguments") if contents.get("method") == "tools/call" else params
    return [
        (
            "path" if row.kind is Kind.HTTP else "arguments",
            pretty(given, 2 * LONGEST_TEXT) if given else row.arguments,
        ),
        *messages,
        *((name, contents.get(name, "")) for name in ("reply", "question", "answer")),
        (
            "reply" if row.kind is Kind.HTTP else "result",
            (value if isinstance(value, str) else pretty(value, 2 * LONGEST_TEXT)) * ("value" in contents),
        ),
        ("error", row.error),
        ("earlier tries", row.earlier_errors),
        ("files changed", changes_text(contents.get("changes", {}), MOST_FILES)),
    ]


def _note(contents: Document) -> str:
    status, files = contents.get("status"), len(contents.get("changes", ()))
    return f"status {status}" if status else f"{files:,} file{'s' * (files != 1)} changed" * bool(files)


def _gist(row: Row, contents: Document) -> str:
    if row.error:
        return row.error
    if "value" in contents:
        return json.dumps(contents["value"], ensure_ascii=False)
    if "bytes" in contents:
        return f"{contents['bytes']:,} bytes"
    return " → ".join(contents[name] for name in ("question", "answer", "reply") if contents.get(name))
