"""Finch's side of the world: its requests, and a record of all that it is told."""

import hashlib
import json
import uuid
from collections import defaultdict
from pathlib import Path

from finch_agent.protocol.times import write_time

REQUESTS = Path(__file__).parents[1] / "wire/requests"
TERMINAL = ("completed", "failed", "canceled", "expired")


def text(words):
    return [{"type": "text", "text": words}]


class Finch:
    def __init__(self, clock, wire, key_id):
        self._clock, self._wire, self._key_id = clock, wire, key_id
        self.callbacks = []  # each that arrived, taken or not
        self.taken = []
        self.snapshots = []
        self.puts = defaultdict(list)
        self.files = {}
        self.callback_status = lambda event: 204
        self.upload_status = lambda: None

    def order(self, kind="task", seconds=1800, content=None, slots=1):
        document = json.loads((REQUESTS / f"{self._wire}.{kind}.json").read_text())
        deadline = write_time(self._clock.now() + seconds)
        document |= {"invocation_id": str(uuid.uuid4()), "limits": {"deadline_at": deadline}}
        if "dispatch_id" in document:
            document["dispatch_id"] = str(uuid.uuid4())
        document["callback"] = {
            "url": "https://finch.example/callbacks?sig=SECRET",
            "callback_key_id": self._key_id,
        }
        document["input"]["content"] = content or text("Hello")
        document["output_contract"] = {"artifacts": {"min_items": 0, "max_items": slots}}
        document["artifact_uploads"] = [self._slot(deadline) for _ in range(slots)]
        return document

    def file(self, data):
        asset = str(uuid.uuid4())
        self.files[asset] = data
        return {
            "type": "file",
            "asset_id": asset,
            "download_url": f"https://finch.example/files/{asset}?sig=SECRET",
            "media_type": "text/plain",
            "metadata": {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()},
        }

    def _slot(self, expires_at):
        asset = str(uuid.uuid4())
        return {
            "slot_id": str(uuid.uuid4()),
            "asset_id": asset,
            "put_url": f"https://finch.example/uploads/{asset}?sig=SECRET",
            "allowed_media_types": ["text/*"],
            "max_bytes": 20 * 2**20,
            "expires_at": expires_at,
        }

    def receive(self, method, path, headers, body):
        asset = path.partition("?")[0].rpartition("/")[2]
        if method == "GET":
            return 200, self.files[asset]
        if method == "PUT":
            return self._store(asset, body)
        self.callbacks.append(event := json.loads(body) | {"headers": headers, "body": body})
        if (status := self.callback_status(event)) < 300:
            self.taken.append(event)
        return status, b""

    def _store(self, asset, body):
        if status := self.upload_status():
            return status, b""
        self.puts[asset].append(body)
        if self._wire == "finch_v2":
            return 204, b""
        digest = hashlib.sha256(body).hexdigest()
        return 200, json.dumps(
            {"status": "ready", "asset_id": asset, "sha256": digest, "bytes": len(body)}
        ).encode()

    def statuses(self):
        return [event["status"] for event in {event["sequence"]: event for event in self.taken}.values()]

    def questions(self):
        """The ID of each question, as often as it was asked."""
        reports = {each["sequence"]: each for each in self.callbacks + self.snapshots}
        return [each["id"] for _, report in sorted(reports.items()) for each in report.get("questions", [])]

    def verify(self):
        """What must hold of every task, whatever went wrong."""
        for task_id in {each["merchant_task_id"] for each in self.callbacks + self.snapshots}:
            callbacks = [each for each in self.callbacks if each["merchant_task_id"] == task_id]
            snapshots = [each for each in self.snapshots if each["merchant_task_id"] == task_id]
            for reports in (callbacks, snapshots):
                sequences = [each["sequence"] for each in reports]
                assert sequences == sorted(sequences), "a sequence went back"
            self._verify_events(callbacks, snapshots)

    def _verify_events(self, callbacks, snapshots):
        bodies, states = {}, {}
        for event in callbacks:
            assert bodies.setdefault(event["event_id"], event["body"]) == event["body"], (
                "two bodies for an event"
            )
        for report in callbacks + snapshots:
            state = [
                report.get(name)
                for name in ("status", "progress", "questions", "message", "artifacts", "error")
            ]
            assert states.setdefault(report["sequence"], state) == state, "two states for a sequence"
            self.verify_artifacts(report)
        before_last = [states[sequence][0] for sequence in sorted(states)[:-1]]
        assert not set(before_last) & set(TERMINAL), "something came after the ending"

    def verify_artifacts(self, report):
        for artifact in report.get("artifacts", []):
            stored = {
                (hashlib.sha256(body).hexdigest(), len(body)) for body in self.puts[artifact["asset_id"]]
            }
            assert stored == {(artifact["sha256"], artifact["bytes"])}, (
                "a slot got bytes other than those reported"
            )
