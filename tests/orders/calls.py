"""Model calls, stored as the runtime stores them, and an order of them that needs no stack."""

from types import SimpleNamespace

from finch_agent.adapters.models.apis import APIS
from finch_agent.adapters.models.exchange import Request
from finch_agent.adapters.models.records import Recorder
from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.dispatch import read_dispatch
from finch_agent.protocol.wire import Wire
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.operate.orders.export import export_order
from finch_devkit.operate.orders.order import Order
from finch_devkit.testing.model.dialects import Answer, speak

REQUEST = {
    **dict.fromkeys(("invocation_id", "dispatch_id", "offer_id"), "an-id"),
    "interaction_mode": "task",
    "input": {"content": [{"type": "text", "text": "Go"}]},
    "limits": {"deadline_at": "1970-01-01T12:00:00Z"},
}
RECORDS = SimpleNamespace(payloads=SimpleNamespace(load=bytes, download=None))


def stored(calls, api="chat"):
    """A row for each request's body and its reply, which is a text or a list of tool calls."""
    recorder, rows = Recorder(), []
    for number, (body, said) in enumerate(calls, 1):
        request = Request(next(each for each in APIS if each.name == api), "m", "", body, [])
        text, tools = (said, []) if isinstance(said, str) else ("", said)
        value = recorder.dump(request, speak(request, Answer("r", "m", text, tools, 1, 1), True), False)
        same = sum(request.digest in row.key for row in rows)
        row = Row(f"model:{request.digest}#{same + 1}", Kind.MODEL, "m", State.DONE, value=value)
        rows.append(row._replace(started_at=number, saved_at=number))
        recorder.remember(row.key, request)
    return rows


def chat(*said):
    """The user and the assistant take turns."""
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(said)]}


def order_of(rows):
    task = TaskRecord.queued(read_dispatch(REQUEST, Wire.FINCH_V2), Wire.FINCH_V2, "key", 1, 0, 0)
    order = Order(RECORDS, task)
    vars(order).update(request=REQUEST, detail={}, rows=rows)
    return order


def export(rows, folder, **secrets):
    return export_order(SimpleNamespace(secret_values=lambda: secrets), RECORDS, order_of(rows), folder)
