"""The bodies of Finch's dispatches, on both wires."""

import copy
import secrets
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TypedDict

from finch_devkit.ready import Ready
from finch_devkit.simulator.assets import Assets
from finch_devkit.simulator.orders import Attachment, Outputs, Part, Terms, kind_of
from finch_devkit.simulator.traffic import Json, encode

SECONDS = {"conversation_turn": 120, "task": 1800, "generation": 1800}


def new_id() -> str:
    return str(uuid.uuid4())


def mode_of(body: Json) -> str:
    return str(body.get("agent", body)["interaction_mode"])


def message(role: str, content: list[Json]) -> Json:
    return {"message_id": new_id(), "role": role, "content": content}


class Resending(TypedDict, total=False):
    """How a duplicate differs from the first dispatch. On the legacy wire, only its key can."""

    new_key: bool
    new_dispatch_id: bool
    new_invocation_id: bool


def as_sent(dispatch: Json, changes: Resending) -> tuple[Json, str]:
    """The body and its Idempotency-Key. A provider may refuse two bodies under one key, so none has two."""
    body = dict(dispatch)
    if "dispatch_id" in body and changes.get("new_dispatch_id"):
        body["dispatch_id"] = new_id()
    if "dispatch_id" in body and changes.get("new_invocation_id"):
        body["invocation_id"] = new_id()
    if any(changes.values()):
        return body, new_id()
    return body, str(uuid.uuid5(uuid.NAMESPACE_OID, encode(body).decode()))


@dataclass(frozen=True)
class Envelopes:
    ready: Ready
    assets: Assets
    clock: Callable[[], float]

    def build(self, mode: str, parts: Sequence[Part], terms: Terms, invocation_id: str = "") -> Json:
        legacy = self.ready.wire == "agenton_v0"
        invocation_id = invocation_id or (f"ivk_{uuid.uuid4().hex}" if legacy else new_id())
        quantity, outputs = terms.get("quantity", 1), terms.get("outputs", Outputs())
        if mode == "generation":
            outputs = replace(outputs, min_items=quantity, max_items=quantity)
        offer_id = terms.get("offer_id") or str(uuid.uuid5(uuid.NAMESPACE_URL, mode))
        deadline = self._time(terms.get("seconds", SECONDS[mode]))
        content = [self.assets.part(part, invocation_id) for part in parts]
        body: Json = {
            "protocol_version": "2.0",
            "invocation_id": invocation_id,
            **(_legacy if legacy else _current)(mode, offer_id, quantity),
            "limits": {"deadline_at": deadline},
            "callback": self._callback(invocation_id),
            "input": {"content": content, "parameters": dict(terms.get("parameters", {}))},
            "output_contract": {"artifacts": outputs.contract()},
            "artifact_uploads": [
                self.assets.open_slot(_slot(outputs, deadline), invocation_id)
                for _ in range(outputs.max_items)
            ],
        }
        if terms.get("contract_test"):
            body["input"]["parameters"]["contract_test"] = True
            if legacy:  # Finch's docs put the flag at the root, but its mock reads only the parameter.
                body["contract_test"] = True
        if mode == "conversation_turn":
            body["task_completed"] = False
            body["conversation"] = {
                "conversation_id": new_id(),
                "turn_id": new_id(),
                "context_mode": "platform_managed",
                "messages": [message("user", content)],
            }
        return body

    def refresh(self, recorded: Json, file: bytes) -> Json:
        body = copy.deepcopy(recorded)
        invocation_id, deadline = body["invocation_id"], self._time(SECONDS[mode_of(body)])
        body["limits"]["deadline_at"] = deadline
        body["callback"] = self._callback(invocation_id)
        body["artifact_uploads"] = [
            self.assets.open_slot(slot | {"expires_at": deadline}, invocation_id)
            for slot in body["artifact_uploads"]
        ]
        for part in body["input"]["content"]:
            if "download_url" in part:
                part.update(self.assets.part(Attachment(file, part["media_type"]), invocation_id))
        return body

    def _callback(self, invocation_id: str) -> Json:
        return {"url": self.assets.url("callback", invocation_id), "callback_key_id": self.ready.key_id}

    def _time(self, seconds: float) -> str:
        moment = datetime.fromtimestamp(self.clock() + seconds, UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _slot(outputs: Outputs, deadline: str) -> Json:
    return {
        "slot_id": new_id(),
        "asset_id": new_id(),
        "allowed_media_types": list(outputs.media_types),
        "max_bytes": outputs.max_bytes,
        "expected_kind": kind_of(*outputs.media_types),
        "expires_at": deadline,
    }


def _current(mode: str, offer_id: str, quantity: int) -> Json:
    return {
        "dispatch_id": new_id(),
        "service_version_id": new_id(),
        "offer_id": offer_id,
        "offer_revision": 1,
        "interaction_mode": mode,
        "quantity": str(quantity),
        "terms_hash": "0x" + secrets.token_hex(32),
        "request_hash": "0x" + secrets.token_hex(32),
    }


def _legacy(mode: str, offer_id: str, quantity: int) -> Json:
    return {
        "order": {"order_id": new_id(), "billable_entity_type": "task", "billable_entity_id": new_id()},
        "agent": {"agent_id": new_id(), "version": "1", "offer_id": offer_id, "interaction_mode": mode},
        "commercial": {
            "pricing_version": 1,
            "model": "per_completed_task",
            "currency": "USDC",
            "unit": "completed_task",
            "unit_price_micro_usdc": 0,
            "quantity": quantity,
            "authorized_amount_micro_usdc": 0,
        },
        "subject": {"user_id": "usr_" + secrets.token_hex(8), "locale": "zh-CN"},
    }
