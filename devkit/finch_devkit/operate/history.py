"""What happened to a task or a conversation. No URL's path or query, and no secret, leaves here."""

from finch_agent.clock import Clock
from finch_agent.events import Event
from finch_agent.protocol.content import input_parts
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import write_time
from finch_agent.redaction import redacted
from finch_agent.service.tasks.executions import CALLBACK_GRACE_SECONDS
from finch_agent.storage.invocations import Claim
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.logs import read_log
from finch_devkit.operate.orders.contents import as_text
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.records import Records

TURN_SECONDS = 180  # more than any turn lasts


def summary(task: TaskRecord) -> Document:
    return {
        "task_id": task.task_id,
        "invocation_id": task.invocation_id,
        "mode": task.mode.value,
        "status": task.status.value,
        "created_at": write_time(task.created_at),
        "deadline_at": write_time(task.deadline),
        "ended_at": write_time(task.ended_at) if task.ended_at else None,
        "unsent_callbacks": len(task.unsent),
    }


def read_history(stack: Deployment, clock: Clock, any_id: str) -> Document:
    records = Records(stack, clock)
    found = records.find(any_id)
    order = Order(records, found, stack.known_secrets)
    if isinstance(found, TaskRecord):
        history = _task(order, found, stack.withheld)
        since, until = found.created_at - TURN_SECONDS, found.deadline + 2 * CALLBACK_GRACE_SECONDS
    else:
        history = _conversation(records, order, found, stack.withheld)
        ended = found.lease_until or clock.now()  # a turn that was put off has no lease
        since, until = ended - (TURN_SECONDS if found.lease_until else 86400), ended + TURN_SECONDS
    log = read_log(stack, found.invocation_id, since, until)
    if history["status"] == "failed" and not history.get("cause"):  # a turn's cause is only logged
        causes = [line.get("cause") for line in log["lines"] if Event.of(line) is Event.AGENT_FAILED]
        history["cause"] = causes[-1] if causes else None
    return dict(redacted({"format": 1, **history, "log": log}, stack.redact))


def _task(order: Order, task: TaskRecord, withheld: str) -> Document:
    return {
        **summary(task),
        "offer_id": task.offer_id,
        "key_id": task.key_id,
        "revision": task.revision,
        "execution": f"{task.task_id}-{task.generation}",
        "code": task.code,
        "runs": task.fence,
        "quantity": order.dispatch.quantity,
        "input": as_text(input_parts(order.request)),
        **_state(order, withheld),
        "cause": task.cause,
        "callbacks": {
            "enabled": task.callback_url is not None,
            "sequence": task.sequence,
            "unsent": [{"sequence": each.sequence, "status": each.status.value} for each in task.unsent],
            "failed_tries": task.refusals,
        },
    }


def _conversation(records: Records, order: Order, claim: Claim, withheld: str) -> Document:
    return {
        "invocation_id": claim.invocation_id,
        "mode": "conversation_turn",
        "status": order.detail.get("status", "no reply yet"),
        "rounds": records.invocations.count_rounds(claim),
        **_state(order, withheld),
    }


def _state(order: Order, withheld: str) -> Document:
    detail, contents = order.detail, order.contents_listed(order.steps)
    return {
        "steps": [step.document() | ({} if withheld else contents.of(step.row)) for step in order.steps],
        **({"withheld": withheld} if withheld else {}),
        "usage": order.usage._asdict(),
        "progress": detail.get("progress"),
        "questions": detail.get("questions", []),
        "result": as_text(detail["message"]["content"]) if "message" in detail else None,
        "files": [
            {name: each[name] for name in ("filename", "bytes")} for each in detail.get("artifacts", [])
        ],
        "error": detail.get("error"),
    }
