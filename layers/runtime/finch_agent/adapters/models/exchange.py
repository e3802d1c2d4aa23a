"""A model call's request and reply, whichever HTTP client carries them."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from finch_agent.adapters.models import blocks
from finch_agent.adapters.models.apis import Route, bare_url
from finch_agent.adapters.models.events import dig
from finch_agent.adapters.models.makers import Api
from finch_agent.adapters.models.signatures import signer
from finch_agent.protocol.documents import Document

CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
SHORTEST_KEY = 8  # anything shorter is a placeholder, and hiding it would garble the text
# The headers of a body as it travelled. A reply here holds it whole and decompressed.
TRANSPORT = ("content-encoding", "content-length", "transfer-encoding")
# Under these fields a provider is given keys, to call an MCP server or a search service for the agent.
SERVICES = ("tools", "mcp_servers", "data_sources")
SERVICE_KEYS = re.compile(
    "authorization(_token)?|authentication|headers|api_?key|api_?auth|auth_?config|domain_secrets",
    re.IGNORECASE,
)
# DashScope is asked by a header for what other makers are asked in the body.
SWITCHES = {"x-dashscope-sse": "stream", "x-dashscope-async": "background"}
CUT_SHORT = "The model's reply did not come whole."
# What a request is filed under. The model never sees these, and they often hold a new ID in every run:
# OpenAI Agents makes up a prompt_cache_key, though only when it talks to OpenAI itself.
LABELS = {
    "prompt_cache_key",
    "safety_identifier",
    "user",
    "session_id",
    "metadata",
    "requestMetadata",
    "labels",
}


class Reply(NamedTuple):
    status: int = 0
    headers: Mapping[str, str] = {}
    body: bytes = b""
    lost: Literal["", "connection", "timeout"] = ""  # why it did not come whole
    error: Exception | None = None  # what the client raised then

    def broken_by(self, error: Exception | None, timed_out: bool) -> "Reply":
        return self._replace(lost="timeout" if timed_out else "connection", error=error)


def plain_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in TRANSPORT}


@dataclass(frozen=True)
class Request:
    api: Api
    model: str
    url: str
    body: Document
    keys: list[str] = field(repr=False)
    sign: Callable[[], dict[str, str]] = field(default=dict, repr=False)  # the headers for a try made now
    is_large: bool = False

    @cached_property
    def streamed(self) -> bool:
        asked = self.body.get("stream") in (True, "true") or self.body.get("stream_format") == "sse"
        return asked or bool(re.search(r"(-stream|:stream\w+)$", self.url))

    @property
    def origin(self) -> str:
        return "/".join(self.url.split("/")[:3])

    @property
    def later(self) -> str:
        """If it starts work that is paid for later, the name of that in `prices=`."""
        is_background = self.body.get("background") is True and not self.streamed
        return self.api.name if self.api.paid == "later" else "background" * is_background

    @cached_property
    def text(self) -> str:
        """All that makes it this request and no other, as JSON with no credential."""
        body = {name: value for name, value in self.body.items() if name not in LABELS}
        whole = {"api": self.api.name, "model": self.model, "stream": self.streamed, "body": body}
        if not self.is_large:
            return self.masked(json.dumps(whole, sort_keys=True, separators=(",", ":"), check_circular=False))
        text = ""
        for block in blocks.of_json(whole):  # which grows in place, where `join` would hold it twice
            text += block
        return self.masked(text)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for block in blocks.of_text(self.text):
            digest.update(block.encode())
        return digest.hexdigest()[:24]

    def masked(self, text: str) -> str:
        for key in self.keys:
            text = text.replace(key, "[secret]")
        return text


def read_request(route: Route, headers: Mapping[str, str], content: bytes) -> Request | None:
    """None if the body shows that this is no model call, or none that could succeed."""
    headers = plain_headers(headers)
    if boundary := re.search(r'boundary="?([^";]+)', headers.get("content-type", "")):
        body = _form(content, boundary[1].encode())
    else:
        try:
            body = json.loads(content or b"{}")
        except (ValueError, RecursionError):
            return None
    wanted = [set(names.split("+")) for names in route.api.fields.split()]
    if not isinstance(body, dict) or (wanted and not any(names <= body.keys() for names in wanted)):
        return None
    body |= {name: True for header, name in SWITCHES.items() if headers.get(header) == "enable"}
    _drop_credentials(body)
    if route.api.name == "gemini":
        _drop_call_ids(body)
    keys = [headers[name].split()[-1] for name in CREDENTIALS if headers.get(name, "").strip()]
    keys = [key for key in keys if len(key) >= SHORTEST_KEY and not key.isalpha()]
    model = str(body.get("model") or route.model or route.api.name)
    sign = signer(headers.get("authorization", ""))
    return Request(route.api, model, route.url, body, keys, sign, len(content) > blocks.LARGE)


def _form(content: bytes, boundary: bytes) -> Document:
    """A file stands as its hash. The boundary is random, and so may a temporary file's name be."""
    fields: dict[str, list[str]] = {}
    for part in content.split(b"--" + boundary)[1:-1]:
        head, _, value = part.removesuffix(b"\r\n").partition(b"\r\n\r\n")
        if name := re.search(rb'\bname="([^"]*)"', head):
            text = (
                hashlib.sha256(value).hexdigest() if b"filename=" in head else value.decode(errors="replace")
            )
            fields.setdefault(name[1].decode(errors="replace"), []).append(text)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _drop_credentials(body: Document) -> None:
    """A gateway takes a key in the body, and so does a provider that calls an MCP server for the agent."""
    body.pop("api_key", None)
    unread: list[Any] = [body.get(name) for name in SERVICES]
    while unread:
        if isinstance(value := unread.pop(), list):
            unread += value
        for name in list(value) if isinstance(value, dict) else ():
            if SERVICE_KEYS.fullmatch(name):
                del value[name]
            elif name in ("url", "server_url") and isinstance(value[name], str):
                value[name] = bare_url(value[name])
            elif name != "properties":  # a function's parameters, which may have any name
                unread.append(value[name])


def _drop_call_ids(body: Document) -> None:
    """Gemini may give a tool call no ID. pydantic-ai and Strands then send back a random one."""
    for content in dig(body, "contents") or ():
        for part in dig(content, "parts") or ():
            for kind in ("functionCall", "functionResponse", "toolCall", "toolResponse"):
                if isinstance(call := dig(part, kind), dict):
                    call.pop("id", None)
