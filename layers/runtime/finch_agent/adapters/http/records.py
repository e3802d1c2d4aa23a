"""An HTTP reply, to and from the bytes that are saved. Nothing of the request is stored.

Format 1 is zlib of one line of JSON followed by the body as it travelled. The line has `status`, `reason`,
`headers`, `ended`, and `error`, which is what the client raised, as codecs/raised.py stores one. Where the
reply quotes a credential of the request, it has a placeholder, which a replay fills from its own request.
Such a body is stored without its compression. Either changes its length, so `missing` has the number of bytes
by which it fell short of its Content-Length, and a replay works out that header afresh.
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
FIELD = re.compile(rb'"(\w{3,64})"\s*:\s*"[^"]')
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
    length = record.header("content-length")
    missing = int(length) - len(record.body) if length.isdecimal() else 0
    if keys and record.header("content-encoding"):
        plain = record.decoded(MAX_STEP_BYTES + 1)
        if len(plain) <= MAX_STEP_BYTES and any(key in plain for key in _spellings(keys).values()):
            headers = [each for each in record.headers if each[0].lower() != "content-encoding"]
            record = record._replace(headers=headers, body=plain)
    head = {name: value for name, value in record._asdict().items() if name != "body"}
    line, body = masked(encode(head | {"missing": missing}), keys), masked(record.body, keys)
    return zlib.compress(line + b"\n" + body, 1 if len(body) > QUICK_BYTES else 6)


def load(data: bytes, keys: Mapping[str, str]) -> Record:
    line, _, stored = zlib.decompress(data).partition(b"\n")
    head, body = json.loads(unmasked(line, keys)), unmasked(stored, keys)
    length = str(len(body) + head.pop("missing", 0))
    headers = [
        (name, length if body and name.lower() == "content-length" else value)
        for name, value in head.pop("headers")
    ]
    return Record(**head, headers=headers, body=body)


def masked(data: bytes, keys: Mapping[str, str]) -> bytes:
    for placeholder, key in _spellings(keys).items():
        data = data.replace(key, placeholder)
    return data


def unmasked(data: bytes, keys: Mapping[str, str]) -> bytes:
    for placeholder, key in reversed(_spellings(keys).items()):
        data = data.replace(placeholder, key)
    return data


def has_credential(record: Record, is_sign_in: bool, is_stream: bool) -> bool:
    """In the fields of a JSON object, or of an object in it. In a stream or a fragment, in any field."""
    text = record.decoded(MAX_STEP_BYTES if is_stream else SEARCHED_BYTES)
    try:
        top = json.loads(text)
    except (ValueError, RecursionError):
        names = {each[1].decode() for each in FIELD.finditer(text)} if is_stream or record.error else set()
    else:
        parts = (top, *top.values()) if isinstance(top, dict) else ()
        fields = [field for each in parts if isinstance(each, dict) for field in each.items()]
        names = {name for name, value in fields if value and isinstance(value, str)}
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
