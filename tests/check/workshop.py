"""The conversations and tasks of the provider in provider.py."""

import hashlib
import json
import threading
import time
import uuid
from datetime import UTC, datetime
from http.client import HTTPConnection
from urllib.parse import urlsplit

ENDED = ("completed", "failed", "canceled")
QUESTION = {"questions": [{"id": "size", "question": "How large?"}]}
FAILURE = {"error": {"code": "broken", "message": "\x1b[2J[bold]It\npass broke"}}
VERSION = {"protocol_version": "2.0"}
SENTENCE = [{"type": "text", "text": "Describe your capabilities."}]


def saying(text):
    return {"message": {"role": "agent", "content": [{"type": "text", "text": text}]}}


def without(document, *fields):
    return {field: value for field, value in document.items() if field not in fields}


class Refusal(Exception):
    def __init__(self, status, code):
        self.status, self.code = status, code


class Workshop:
    def __init__(self, provider):
        self.provider, self.has = provider, provider.has
        self.dispatches, self.replies, self.jobs, self.bodies = [], {}, {}, {}
        self.lock = threading.RLock()

    def dispatch(self, order, key):
        if not isinstance(order, dict) or "invocation_id" not in order:
            raise Refusal(422, "bad_envelope")
        if order["protocol_version"] != "2.0" and not self.has("any version"):
            raise Refusal(400, "bad_version")
        mode = order.get("agent", order)["interaction_mode"]
        if mode not in self.provider.modes:
            raise Refusal(422, "unsupported_mode")
        self.dispatches.append(order)
        ids = {
            "Idempotency-Key": key,
            "dispatch_id": order.get("dispatch_id"),
            "invocation_id": order["invocation_id"],
        }
        trusted = [name for name in ids if self.has(f"duplicates by {name}")] or list(ids)
        turn = (
            order["conversation"]["turn_id"] if "conversation" in order and not self.has("one round") else ""
        )
        claims = [(ids[name], turn) for name in trusted if ids[name]]
        with self.lock:
            if self.bodies.setdefault(key, order) != order:
                raise Refusal(409, "key_reused")
            first, reply = next(
                (self.replies[each] for each in claims if each in self.replies), (order, None)
            )
            if first != order and self.has("refuses a changed duplicate"):
                raise Refusal(409, "differs")
            job = self.jobs.get((reply or {}).get("merchant_task_id"))
            forgotten = job and job.status not in ENDED and self.has("reruns an unfinished task")
            if reply is None or forgotten or self.has(f"reruns {mode}"):
                reply = self.turn(order) if mode == "conversation_turn" else self.accept(order)
                reply = {"invocation_id": order["invocation_id"]} | reply
                self.replies |= dict.fromkeys(claims, (order, reply))
        if mode == "conversation_turn":
            return 200, VERSION | reply
        return 200 if self.has("accepts with 200") else 202, self.version() | reply

    def version(self):
        return {} if self.has("no protocol_version") else VERSION

    def question(self):
        return saying("How large?") if self.has("asks by message") else QUESTION

    def turn(self, order):
        if self.has("has no such Offer"):
            return {"status": "failed", "error": {"code": "not_offered"}}
        if self.fails(order):
            return {"status": "failed"} | FAILURE
        time.sleep(3.1 * self.has("slow turn"))
        outright = order["input"]["content"] == SENTENCE and not self.has("needs the flag")
        if self.asks(order) and not outright and len(order["conversation"]["messages"]) == 1:
            return {"status": "input_required"} | self.question()
        reply = {"status": "completed", "completed_at": self.now()} | self.result(order, files=0)
        if self.has("no completed_at"):
            del reply["completed_at"]
        return reply | ({"artifacts": None} if self.has("null field") else {})

    def accept(self, order):
        job = Job(self, order)
        self.jobs[job.id] = job
        hint = {} if self.has("no poll_after_ms") else {"poll_after_ms": 0}
        return {"status": "accepted", "merchant_task_id": job.id} | hint

    def task_route(self, task_id, action="poll", *, key, body):
        if task_id not in self.jobs:
            raise Refusal(403 if self.has("forbids an unknown task") else 404, "no_such_job")
        job = self.jobs[task_id]
        with job.lock:
            if action == "poll":
                return 200, job.snapshot()
            if key in job.receipts and not self.has("no idempotency"):
                if job.receipts[key] != body:
                    raise Refusal(409, "key_reused")
            else:
                job.answer() if action == "messages" else job.cancel()
                job.receipts[key] = body
        named = {} if self.has("unnamed receipts") else {"merchant_task_id": job.id}
        extra = (
            {"stopping": True} if action == "cancel" and self.has("extra field in a cancel's reply") else {}
        )
        if action == "cancel" and self.has("sequence in a cancel's reply"):
            extra["sequence"] = len(job.events)
        return 202, self.version() | {"status": "accepted"} | named | extra

    def is_test(self, order):
        flagged = order if self.has("reads the flag at the root") else order["input"]["parameters"]
        return flagged.get("contract_test")

    def asks(self, order):
        return not self.is_test(order) or self.has("asks in the contract test")

    def fails(self, order):
        if self.has("needs content") and not order["input"]["content"]:
            return True
        return self.has("fails everything") or (self.has("serves only the test") and not self.is_test(order))

    def now(self):
        precision = "seconds" if self.has("whole seconds") else "microseconds"
        return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")

    def result(self, order, files):
        slots = [] if self.has("no files") else order["artifact_uploads"][:files]
        words = f" {uuid.uuid4()}" if self.has("never the same words") else ""
        content = [{"type": "text", "text": f"I count things.{words}"}]
        return {"message": {"role": "agent", "content": content}, "artifacts": list(map(self.upload, slots))}

    def upload(self, slot):
        data = b"1, 2, 3"
        media_type = "font/woff" if self.has("wrong media type") else slot["allowed_media_types"][0]
        headers = {"Content-Type": media_type.replace("*", "plain"), "X-Finch-Artifact-Filename": "count.bin"}
        if not self.has("reports without uploading"):
            send("PUT", slot["put_url"], data, headers)
        digest = hashlib.sha256(data + b"!" * self.has("wrong hash")).hexdigest()
        name = "../../.count\x1b[2J.bin" if self.has("unsafe file name") else "count.bin"
        report = {"sha256": digest, "bytes": len(data), "filename": name}
        return {"slot_id": slot["slot_id"], "asset_id": slot["asset_id"]} | report


class Job:
    def __init__(self, workshop, order):
        self.id, self.order = f"job-{uuid.uuid4().hex}", order
        self.shop, self.has = workshop, workshop.has
        self.events, self.receipts, self.lock = [], {}, threading.RLock()
        self.polls, self.sent, self.sending = 0, 0, threading.Lock()
        if workshop.fails(order):
            self.change("failed", FAILURE)
        elif self.has("never finishes"):
            self.change("working")
        elif workshop.asks(order):
            self.change("input_required", workshop.question())
        else:
            self.finish()

    @property
    def status(self):
        return self.events[-1]["status"]

    def snapshot(self):
        self.polls += 1
        if self.status == "canceled" and self.polls == 3 and self.has("completes after a cancel"):
            self.finish()
        extra = (
            {"invocation_id": self.order["invocation_id"]} if self.has("invocation_id in snapshot") else {}
        )
        return self.events[-1] | extra | ({"sequence": 1} if self.has("one snapshot sequence") else {})

    def answer(self):
        if self.status != "input_required":
            raise Refusal(409, "not_waiting")
        self.finish()

    def cancel(self):
        if self.status in ENDED and not self.has("cancels a completed task"):
            raise Refusal(409, "over")
        if not self.has("ignores cancel"):
            self.change("canceled")

    def finish(self):
        early = saying("Counting") if self.has("early message") else {}
        self.change("working", {"progress": {"percent": 50, "stage": "Counting"}} | early)
        files = max(self.order["output_contract"]["artifacts"]["min_items"], 1)
        self.change("completed", self.shop.result(self.order, files))

    def change(self, status, detail=None):
        sequence = 1 if self.has("one sequence") else len(self.events) + 1
        event = self.shop.version() | {"merchant_task_id": self.id, "status": status, "sequence": sequence}
        self.events.append(event | (detail or {}))
        if not self.has("no callbacks"):
            threading.Thread(target=self.call_back, daemon=True).start()

    def call_back(self):
        with self.sending:
            event = self.events[self.sent]
            self.sent += 1
            event_id = self.id if self.has("one event_id") else f"{self.id}-{self.sent}"
            event = event | {"event_id": event_id, "event_type": f"task.{event['status']}"}
            if self.has("half-named callbacks"):
                event = without(event, "status" if self.sent % 2 else "event_type")
            body = json.dumps(event).encode()
            url = self.order["callback"]["url"]
            url = url.replace("%2F", "/") if self.has("decodes the callback URL") else url
            for _ in range(1 if self.has("no callback retry") else 3):
                headers = self.shop.provider.sign("callback", "POST", target(url), body)
                if send("POST", url, body, headers) != 503:
                    break
                time.sleep(0.01)


def target(url):
    parts = urlsplit(url)
    return f"{parts.path}?{parts.query}"


def send(method, url, body, headers):
    """The status, or 0. It calls loopback only, and so stands for a provider that is far away."""
    parts = urlsplit(url)
    if parts.hostname != "127.0.0.1":
        return 0
    connection = HTTPConnection(parts.hostname, parts.port, timeout=30)
    try:
        connection.request(method, target(url), body, headers)
        return connection.getresponse().status
    except OSError:
        return 0
    finally:
        connection.close()
