"""An HTTP reply, to and from the bytes that are saved. Nothing of the request is stored.

Format 1 is zlib of one line of JSON followed by the body as it travelled. The line has `status`, `reason`,
`headers`, `ended`, and `error`, which is what the client raised, as codecs/raised.py stores one. Where the
reply quotes a credential of the request, it has a placeholder, which a replay fills from its own request.
Such a body is stored without its compression.
"""

import io
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from finch_agent.durable.codecs.values import MAX_STEP_BYTES
from finch_agent.protocol.documents import encode

# A row's encoding says how much of its reply it has.
WHOLE, STREAMED, TOO_LARGE, CREDENTIAL = "reply", "streamed", "too large", "credential"
REST = ":rest"  # ends the key of the row that has a stream's whole reply
TOKEN = re.compile(r"(?i)(?:\w+_)?(?:access|refresh)_?token|id_token|SecretAccessKey|SecretString")
SIGN_IN_TOKEN = re.compile(r"(?i)\w*token|jwt")
SEARCHED_BYTES = 64 * 1024
QUICK_BYTES = 1024 * 1024


class Record(NamedTuple):
    status: int = 0  # 0 if no reply came
    reason: str = ""
    headers: Sequence[tuple[str, str]] = ()
    body: bytes = b""
    ended: bool = True  # otherwise its reader stopped before the end
    error: Any = None

    def header(self, name: str) -> str:
        return next((value for each, value in self.headers if each.lower() == name), "")

    def decoded(self, most: int | None = None) -> bytes:
        """Its body without any compression."""
        if coding := self.header("content-encoding"):
            from urllib3 import HTTPResponse

            with suppress(Exception):
                headers = {"content-encoding": coding}
                return HTTPResponse(io.BytesIO(self.body), headers, preload_content=False).read(most, True)
        return self.body[:most]


def dump(record: Record, keys: Mapping[str, str]) -> bytes:
    spellings = _spellings(keys)
    if keys and record.header("content-encoding"):
        plain = record.decoded(MAX_STEP_BYTES + 1)
        if len(plain) <= MAX_STEP_BYTES and any(key in plain for key in spellings.values()):
            headers = [each for each in record.headers if each[0].lower() != "content-encoding"]
            record = record._replace(headers=headers, body=plain)
    head = {name: value for name, value in record._asdict().items() if name != "body"}
    line, body = encode(head), record.body
    for placeholder, key in spellings.items():
        line, body = (each.replace(key, placeholder) for each in (line, body))
    return zlib.compress(line + b"\n" + body, 1 if len(body) > QUICK_BYTES else 6)


def load(data: bytes, keys: Mapping[str, str]) -> Record:
    line, _, stored = zlib.decompress(data).partition(b"\n")
    body = stored
    for placeholder, key in _spellings(keys).items():
        line, body = (each.replace(placeholder, key) for each in (line, body))
    record = Record(**json.loads(line), body=body)
    is_resized = record.ended and not record.error and body
    headers = [
        (name, str(len(body)) if is_resized and name.lower() == "content-length" else value)
        for name, value in record.headers
    ]
    return record._replace(headers=headers)


def has_credential(record: Record, is_sign_in: bool) -> bool:
    """In the fields of a JSON object, or of an object in it."""
    try:
        top = json.loads(record.decoded(SEARCHED_BYTES))
    except (ValueError, RecursionError):
        return False
    objects = (
        [each for each in (top, *top.values()) if isinstance(each, dict)] if isinstance(top, dict) else []
    )
    names = [name for each in objects for name, value in each.items() if value and isinstance(value, str)]
    return any(TOKEN.fullmatch(name) or (is_sign_in and SIGN_IN_TOKEN.fullmatch(name)) for name in names)


def _spellings(keys: Mapping[str, str]) -> dict[bytes, bytes]:
    """By placeholder. A key in base64 has characters that a URL escapes, and that some JSON does."""
    found: dict[bytes, bytes] = {}
    for name, key in keys.items():
        label = re.sub(r"[^\w-]", "", name, flags=re.ASCII)
        ways = {
            "": key,
            " in a URL": quote(key, ""),
            " in a path": quote(key),
            " in JSON": key.replace("/", "\\/"),
        }
        found |= {f"[the request's {label}{way}]".encode(): text.encode() for way, text in ways.items()}
    return found
