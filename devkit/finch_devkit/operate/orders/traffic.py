"""An HTTP request's or an MCP call's result, as a person reads it."""

import json
from contextlib import suppress

from finch_agent.adapters.http import records
from finch_agent.adapters.http.records import Record
from finch_agent.durable.codecs.values import MAX_STEP_BYTES
from finch_agent.protocol.documents import MAX_DEPTH, Document, depth

SHOWN_BYTES = 64 * 1024
UNSTORED = {records.TOO_LARGE: "It is over 64 MiB.", records.CREDENTIAL: "It is a credential."}


def read_request(record: Record, encoding: str) -> Document:
    """With `value` for a reply in JSON, `reply` for other text, and `bytes` for the rest."""
    head: Document = {"status": record.status or None}
    if encoding in UNSTORED:
        return head | {"reply": f"[The reply is not stored. {UNSTORED[encoding]}]"}
    if record.error and not record.body:
        return head | {"reply": json.loads(record.error.replace("\0", "/..."))["str"]}
    body = record.decoded(SHOWN_BYTES + 1)
    if is_cut := len(body) > SHOWN_BYTES:  # between words, so that no half of a secret gets past the redactor
        body = body[: max(body.rfind(each) for each in (b" ", b"\n", b'"')) + 1]
    try:
        text = body.decode()
    except UnicodeDecodeError:
        text = body.decode(errors="replace") if record.header("content-type").startswith("text/") else "\0"
    if "\0" in text or (is_cut and not text):
        return head | {"bytes": len(record.decoded(MAX_STEP_BYTES))}
    with suppress(ValueError, RecursionError):
        if not is_cut and depth(value := json.loads(text)) <= MAX_DEPTH:
            json.dumps(value, allow_nan=False)
            return head | {"value": value}
    return head | {"reply": text + "…" * is_cut}


def read_mcp_call(saved: Document) -> Document:
    """With `reply` for a tool's text or an error's, and `value` for any other result."""
    head, result = {"method": saved["method"], "params": saved["params"]}, saved.get("result")
    if result is None:
        return head | {"reply": saved["error"]["message"]}
    if not isinstance(parts := result.get("content"), list):
        return head | {"value": result}
    texts = [
        part["text"] if "text" in part else f"[{part.get('mimeType') or part['type']}]" for part in parts
    ]
    data = result.get("structuredContent")
    return head | {"reply": "\n".join(texts)} | ({} if data is None else {"value": data})
