"""One answer, as each model API would send it. Each dialect gives the plain reply and the stream's events."""

import json
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.protocol.documents import Document, encode

AWS_ERRORS = {400: "Validation", 403: "AccessDenied", 429: "Throttling", 503: "ServiceUnavailable"}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Document


class Answer(NamedTuple):
    id: str
    model: str
    text: str
    calls: list[ToolCall]
    read: int
    written: int

    @property
    def halves(self) -> list[str]:
        middle = len(self.text) // 2
        return [] if self.calls else [self.text[:middle], self.text[middle:]]


Spoken = tuple[Document, list[Document]]


def speak(request: Request, answer: Answer, finished: bool) -> Reply:
    api = request.api.name
    if api not in DIALECTS:
        return refusal(400, "", f"Script a reply from the {api} API with finch.model.returns(body).", 0)
    plain, events = DIALECTS[api](answer)
    if not request.streamed:
        body = encode(plain)
        return Reply(200, {"content-type": "application/json"}, body if finished else body[: len(body) // 2])
    if api == "chat" and not request.body.get("stream_options", {}).get("include_usage"):
        events.pop()
    events = events if finished else events[: max(1, len(events) // 2)]
    if api == "converse":
        frames = (aws_frame({":message-type": "event", ":event-type": e.pop("type")}, e) for e in events)
        return Reply(200, {"content-type": "application/vnd.amazon.eventstream"}, b"".join(frames))
    lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
    end = "data: [DONE]\n\n" if api == "chat" and finished else ""
    return Reply(200, {"content-type": "text/event-stream"}, "".join([*lines, end]).encode())


def refusal(status: int, code: str, message: str, retry_after: float) -> Reply:
    """In a shape that every SDK can read."""
    headers = {
        "content-type": "application/json",
        "retry-after": f"{retry_after:g}",
        "x-amzn-errortype": AWS_ERRORS.get(status, "InternalServer") + "Exception",
    }
    error = {"type": code or "error", "code": code or status, "message": message}
    return Reply(status, headers, encode({"type": "error", "error": error, "message": message}))


def aws_frame(headers: dict[str, str], payload: Document) -> bytes:
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = encode(payload)
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame = prelude + zlib.crc32(prelude).to_bytes(4) + head + body
    return frame + zlib.crc32(frame).to_bytes(4)


def _chat(answer: Answer) -> Spoken:
    head = {"id": answer.id, "created": 1, "model": answer.model}
    total = answer.read + answer.written
    usage = {"prompt_tokens": answer.read, "completion_tokens": answer.written, "total_tokens": total}
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in answer.calls
    ]
    reason = "tool_calls" if calls else "stop"
    message = {"role": "assistant"} | (
        {"content": None, "tool_calls": calls} if calls else {"content": answer.text}
    )
    choice = {"index": 0, "message": message, "finish_reason": reason}

    def chunk(delta: Document, reason: str | None = None) -> Document:
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        return {**head, "object": "chat.completion.chunk", "choices": choices}

    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        chunk({"role": "assistant"}),
        *(chunk({"content": half}) for half in answer.halves),
        *(chunk({"tool_calls": [{"index": n, **call}]}) for n, call in enumerate(calls)),
        chunk({}, reason),
        chunk({}) | {"choices": [], "usage": usage},
    ]


def _responses(answer: Answer) -> Spoken:
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    items: list[Document] = [
        {
            "type": "function_call",
            "id": f"fc_{id}",
            "call_id": id,
            "name": name,
            "arguments": json.dumps(arguments),
        }
        for id, name, arguments in answer.calls
    ] or [{"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": [part]}]
    items = [item | {"status": "completed"} for item in items]
    usage = {
        "input_tokens": answer.read,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": answer.written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": answer.read + answer.written,
    }
    begun = {"id": answer.id, "object": "response", "created_at": 1, "model": answer.model, "output": []}
    begun |= {"status": "in_progress", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = begun | {"status": "completed", "output": items, "usage": usage}
    events: list[tuple[str, Document]] = [("created", {"response": begun})]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        if answer.calls:
            events += [
                ("output_item.added", at | {"item": item | {"arguments": ""}}),
                ("function_call_arguments.delta", at | {"delta": item["arguments"]}),
            ]
        else:
            at |= {"content_index": 0, "logprobs": []}
            events += [
                ("output_item.added", at | {"item": item | {"content": []}}),
                ("content_part.added", at | {"part": part | {"text": ""}}),
                *(("output_text.delta", at | {"delta": half}) for half in answer.halves),
                ("output_text.done", at | {"text": answer.text}),
            ]
        events.append(("output_item.done", at | {"item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": n, **e} for n, (kind, e) in enumerate(events)
    ]


def _anthropic(answer: Answer) -> Spoken:
    blocks: list[Document] = [
        {"type": "tool_use", "id": id, "name": name, "input": arguments}
        for id, name, arguments in answer.calls
    ] or [{"type": "text", "text": answer.text}]
    ending = {"stop_reason": "tool_use" if answer.calls else "end_turn", "stop_sequence": None}
    begun: Document = {"id": answer.id, "type": "message", "role": "assistant", "model": answer.model}
    begun |= {"content": [], "usage": {"input_tokens": answer.read, "output_tokens": 1}}
    events: list[Document] = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(blocks):
        deltas = [{"type": "text_delta", "text": half} for half in answer.halves] or [
            {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        ]
        empty = {**block, "input": {}} if answer.calls else {**block, "text": ""}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    written = {"output_tokens": answer.written}
    events += [{"type": "message_delta", "delta": ending, "usage": written}, {"type": "message_stop"}]
    return begun | ending | {"content": blocks, "usage": begun["usage"] | written}, events


def _converse(answer: Answer) -> Spoken:
    blocks: list[Document] = [
        {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}
        for id, name, arguments in answer.calls
    ] or [{"text": answer.text}]
    ending = {"stopReason": "tool_use" if answer.calls else "end_turn"}
    usage = {
        "inputTokens": answer.read,
        "outputTokens": answer.written,
        "totalTokens": answer.read + answer.written,
    }
    metadata = {"usage": usage, "metrics": {"latencyMs": 1}}
    events: list[Document] = [{"type": "messageStart", "role": "assistant"}]
    for index, block in enumerate(blocks):
        at, deltas = {"contentBlockIndex": index}, list[Document]({"text": half} for half in answer.halves)
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            events.append({"type": "contentBlockStart", "start": start, **at})
            deltas = [{"toolUse": {"input": json.dumps(use["input"])}}]
        events += [{"type": "contentBlockDelta", "delta": delta, **at} for delta in deltas]
        events.append({"type": "contentBlockStop", **at})
    events += [{"type": "messageStop", **ending}, {"type": "metadata", **metadata}]
    return {"output": {"message": {"role": "assistant", "content": blocks}}, **ending, **metadata}, events


def _gemini(answer: Answer) -> Spoken:
    calls: list[Document] = [
        {"functionCall": {"name": name, "args": arguments}} for _, name, arguments in answer.calls
    ]
    total = answer.read + answer.written
    usage = {
        "promptTokenCount": answer.read,
        "candidatesTokenCount": answer.written,
        "totalTokenCount": total,
    }

    def reply(parts: list[Document], last: bool) -> Document:
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        ending = {"finishReason": "STOP"} if last else {}
        return {"candidates": [candidate | ending], "usageMetadata": usage, "modelVersion": answer.model}

    whole = reply(calls or [{"text": answer.text}], last=True)
    return whole, [reply([{"text": half}], last=n == 1) for n, half in enumerate(answer.halves)] or [whole]


DIALECTS: dict[str, Callable[[Answer], Spoken]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "converse": _converse,
    "gemini": _gemini,
}
