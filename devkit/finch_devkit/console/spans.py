"""One order's work as items for the page: an `order`, and a `span` for each step, call, sleep or question.

The records have what is finished. Two things are known only from the log: which step is running now, since
a step is written once, at its end; and where one run of the handler ended and the next began.
"""

import json
from dataclasses import replace

from finch_agent.clock import Clock
from finch_agent.durable.row import Kind, Row, State
from finch_agent.events import Event
from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets, redacted
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.feed import Feed, Item
from finch_devkit.console.runs import Runs
from finch_devkit.console.timeline import LONGEST_TEXT, pretty, shown
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.orders.contents import changes_text
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.orders.steps import Step
from finch_devkit.operate.orders.usage import UNPRICED, dollars, usage_text
from finch_devkit.operate.records import Records
from finch_devkit.operate.terminal import duration
from finch_devkit.project.listing import Listing
from finch_devkit.stack.display import Mask

LONGEST_GIST = 200
MOST_FILES = 200
as_logged = Secrets().for_log


class Spans:
    def __init__(self, thread: str, invocation_id: str, feed: Feed, mask: Mask) -> None:
        self._thread, self._id, self._feed, self._mask = thread, invocation_id, feed, mask
        self._begun: dict[str, Step] = {}  # what has no row yet, or only that of an earlier try
        self._runs = Runs()
        self._sent: dict[str, object] = {}
        self._ids: dict[str, str] = {}

    def hear(self, line: Item, at: float) -> None:
        match Event.of(line):
            case Event.STEP_STARTED:
                head = str(line["step"]), Kind(line["kind"]), str(line["label"]), State.WAITING
                row = Row(*head, within=tuple(line["within"]), tries=line["tries"])
                self._begun[row.key] = Step(row, "running", at)
            case Event.STEP_ENDED if begun := self._begun.get(line["step"]):
                self._begun[begun.row.key] = replace(begun, state="saving")
            case Event.RUN_ENDED:
                self._runs.ended(int(line["run"]), str(line["outcome"]), at)
                self._interrupt(at)

    def update(self, stack: Deployment, listing: Listing) -> bool:
        """Returns whether the handler is running."""
        records = Records(stack, Clock())
        order = Order(records, records.find(self._id))
        task = order.record if isinstance(order.record, TaskRecord) else None
        running = bool(task and task.run_id)
        if task:
            self._follow_question(task)
        steps = self._with_unsaved(order.steps)
        for step in steps:
            self._put_span(order, step)
        usage = order.usage
        item = {
            "thread": self._thread,
            "order_id": task.task_id if task else self._id,
            "terms": _terms(order, listing) if task else [],
            "began": task.created_at if task else min((step.started_at for step in steps), default=None),
            "ended": task.ended_at if task else max((step.row.saved_at for step in steps), default=None),
            "running": running,
            "total": usage_text(usage) if usage.model_calls or usage.usd else "",
            "advice": UNPRICED if usage.unpriced_calls else "",
            "spans": [self._ids[step.row.key] for step in steps],
            "resumes": self._runs.resumes(task, steps) if task else [],
        }
        if self._is_news("", item):
            self._feed.put("order", f"order-{self._id}", **redacted(item, self._mask))
        return running

    def _interrupt(self, at: float) -> None:
        for key, step in list(self._begun.items()):
            if step.state == "running":
                self._begun[key] = replace(step, state="interrupted", ended_at=at)
            elif step.state == "saving":
                del self._begun[key]

    def _follow_question(self, task: TaskRecord) -> None:
        """A question gets a row when it is answered, so one that a cancel closes never does."""
        for key, step in list(self._begun.items()):
            if step.state == "open" and key != task.question:
                self._begun[key] = replace(step, state="unanswered", ended_at=task.ended_at)
        if task.question and task.question not in self._begun:
            row = Row.read(task.question, {"state": State.WAITING})
            row = row._replace(question=task.latest.detail, run=task.fence)
            self._begun[row.key] = Step(row, "open", Clock().now())

    def _with_unsaved(self, saved: list[Step]) -> list[Step]:
        steps, left = [], dict(self._begun)
        for step in saved:
            row = step.row
            begun = left.pop(row.key, None) or left.pop(as_logged(row.key), None)
            if begun and row.kind is Kind.QUESTION:
                step = replace(step, started_at=min(begun.started_at, row.saved_at))
            elif begun and begun.state in ("running", "interrupted") and row.state is not State.DONE:
                step = Step(row._replace(tries=begun.row.tries), begun.state, step.started_at, begun.ended_at)
            steps.append(step)
        return sorted([*steps, *left.values()], key=lambda step: step.place)

    def _put_span(self, order: Order, step: Step) -> None:
        row = step.row
        id = self._ids.setdefault(row.key, f"span-{self._id}-{len(self._ids)}")
        if not self._is_news(id, (step, order.contents.rest(row))):
            return
        contents = order.contents.of(row)
        parts = [
            {"title": title, "text": shown(text, self._mask)} for title, text in _parts(row, contents) if text
        ]
        self._feed.put(
            "span",
            id,
            what=row.kind,
            name=self._mask(row.name),
            state="asleep" if row.kind is Kind.SLEEP else step.state.replace("saving", "running"),
            depth=len(row.within),
            began=step.started_at,
            ended=None if step.state == "waiting" else step.ended_at,
            tries=row.tries or 1,
            arguments=self._mask(row.arguments),
            note=usage_text(step.usage) if step.usage else _note(contents),
            gist=" ".join(self._mask(_gist(row, contents))[: 5 * LONGEST_GIST].split())[:LONGEST_GIST],
            parts=parts,
        )

    def _is_news(self, id: str, value: object) -> bool:
        is_news, self._sent[id] = self._sent.get(id) != value, value
        return is_news


def _terms(order: Order, listing: Listing) -> list[str]:
    task, dispatch = order.task, order.dispatch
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
        messages.insert(0, ("", f"{earlier} earlier message{'s' * (earlier != 1)}, as in the calls above"))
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
