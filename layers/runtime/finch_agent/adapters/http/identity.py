"""An HTTP request, whichever client carries it, and what makes it this request and no other.

That is its method, URL and body, less what is new in every run and changes nothing: signatures, keys, and the
boundaries of a form. Headers do not count, but for the few that say what is to be done.
"""

import hashlib
import io
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from finch_agent.protocol.documents import MIB

BLOCK_BYTES = 64 * 1024
FIELDS_BYTES = MIB  # a longer body is not searched for fields
OPERATION = ("x-amz-target", "x-amz-copy-source", "soapaction", "range", "x-http-method-override")
IDEMPOTENCY = ("idempotency-key", "x-idempotency-key", "paypal-request-id")
KEY = re.compile(r"(?i)api[_-]?key|access[_-]?token|client[_-]?secret|subscription-key")
MAYBE_KEY = re.compile(r"(?i).*(?:key|token|secret|password)")  # or it may say what is asked for
KEY_HEADER = re.compile(r"(?i)(?:.*-)?(?:authorization|key|apikey|token|secret)")
SIGNATURE = re.compile(
    r"(?i)x-(?:amz|goog|oss|tos)-(?:signature|date|credential|security-token|expires)"
    r"|oauth_(?:signature|nonce|timestamp)|signature(?:nonce)?|sig|awsaccesskeyid"
)
SIGNED = re.compile(r"(?i)expires|s[et]|sk[et]")  # these count as part of a signature only beside one
TEMPORARY_NAME = re.compile(rb'(?<=; filename="tmp)[a-z0-9_]{8}')
SECRET_SEGMENT = re.compile(r"[^/]*(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20}[^/]*")
WORD = re.compile(r"[!-~]+")
COOKIE_VALUE = re.compile(r'="?([^;"\s\\]+)')
SHORTEST_KEY = 8


class Body:
    """What a request sends. One that can be read only once is copied, to disk if it is large."""

    def __init__(self, chunks: Iterable[bytes] = ()) -> None:
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(8 * MIB)  # noqa: SIM115
        for chunk in chunks:
            self.write(chunk)

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(BLOCK_BYTES), b"")

    def __del__(self) -> None:
        self._file.close()

    def lines(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.readline(BLOCK_BYTES), b"")

    @property
    def size(self) -> int:
        return self._file.seek(0, io.SEEK_END)


class Request:
    def __init__(self, method: str, url: str, headers: Mapping[Any, Any]) -> None:
        self.method, self.url, parts = method.upper(), url, urlsplit(url)
        self.headers = {_text(name).lower(): _text(value) for name, value in headers.items()}
        self.host, self.path, self._query = parts.hostname or "", unquote(parts.path) or "/", parts.query
        self.port = parts.port or (443 if parts.scheme == "https" else 80)
        self.target = parts.path + f"?{parts.query}" * bool(parts.query)
        self.body = Body()

    @cached_property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(self._query, keep_blank_values=True, encoding="latin-1")

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Those of a body that is a JSON object or a form."""
        text = b"".join(self.body).decode("latin-1") if self.body.size <= FIELDS_BYTES else ""
        with suppress(ValueError, RecursionError):
            return json.loads(text) if text.lstrip().startswith("{") else dict(parse_qsl(text))
        return {}

    @cached_property
    def digest(self) -> str:
        is_signed = any(SIGNATURE.fullmatch(name) for name, _ in self.query)
        dropped = (KEY, SIGNATURE, SIGNED) if is_signed else (KEY,)
        query = [pair for pair in self.query if not any(each.fullmatch(pair[0]) for each in dropped)]
        head = [self.method, self.host, self.port, self.target.partition("?")[0], query]
        found = hashlib.sha256(json.dumps([*head, *map(self.headers.get, OPERATION)]).encode())
        if boundary := re.search(r'boundary="?([^";]+)', self.headers.get("content-type", "")):
            for line in self.body.lines():
                found.update(TEMPORARY_NAME.sub(b"", line.replace(boundary[1].encode(), b"")))
        elif keys := [
            each.encode() for name, each in self.fields.items() if KEY.fullmatch(name) and _is_key(each)
        ]:
            found.update(re.sub(b"|".join(map(re.escape, keys)), b"", b"".join(self.body)))
        else:
            for block in self.body:
                found.update(block)
        return found.hexdigest()[:24]

    @cached_property
    def keys(self) -> dict[str, str]:
        """The credentials that it carries, by name. A reply may quote them."""
        pairs = [pair for pair in (*self.query, *self.fields.items()) if MAYBE_KEY.fullmatch(pair[0])]
        pairs += [
            (name, value)
            for name, value in self.headers.items()
            if KEY_HEADER.fullmatch(name) and name not in IDEMPOTENCY
        ]
        # By the word, since an error that quotes a stray line break escapes it.
        return _named(
            (name, word) for name, each in pairs if isinstance(each, str) for word in WORD.findall(each)[::-1]
        )

    @cached_property
    def cookies(self) -> dict[str, str]:
        """Masked only in an error. A page may quote one that has left the jar by the time of a replay."""
        return _named(("cookie", each) for each in COOKIE_VALUE.findall(self.headers.get("cookie", "")))

    @property
    def idempotency_header(self) -> str | None:
        return next((name for name in IDEMPOTENCY if self.headers.get(name)), None)

    @property
    def shown(self) -> str:
        """For the operator. A webhook's path is its key."""
        return self.headers.get("x-amz-target") or SECRET_SEGMENT.sub("…", self.path[:300])


def _is_key(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and len(value) >= SHORTEST_KEY and not value.isalpha()


def _named(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Those that look like keys. A name that comes again is numbered."""
    found, counts = {}, Counter[str]()
    for name, value in pairs:
        if _is_key(value):
            counts[name] += 1
            found[name if counts[name] == 1 else f"{name}-{counts[name]}"] = value
    return found


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
