"""Requests and replies as plain JSON, and the few things in which versions 1 and 2 differ.

A row's value is `{"method", "params"}` with a `result` or an `error`. An error has MCP's `message`, its
`code` and `data` if it was MCP's own, and `raised`, which is the exception as codecs/raised.py stores one.
"""

import json
import re
from importlib import import_module
from typing import Any, NamedTuple

from finch_agent.durable.call import Result
from finch_agent.durable.codecs import raised
from finch_agent.durable.codecs.values import MAX_STEP_BYTES
from finch_agent.durable.symptoms import is_lost
from finch_agent.errors import Misuse
from finch_agent.protocol.documents import Document, encode

ENCODING = "json"
TOOL_CALL = "tools/call"
PASSING_META = re.compile(r"(?i)progressToken|trace|baggage|^io\.modelcontextprotocol/(?!related)|^_dd|^otel")
CREDENTIAL = re.compile(
    r"(?i)(?:.*[_./-])?(?:(?:api|access|auth|bearer|client|secret)[_-]?(?:key|token|secret)"
    r"|passw(?:or)?d|secret|authorization)"
)
WITHHELD = "[not stored]"
NO_REPLY = (408, -32000, -32001)  # the codes of a timeout in version 1, a closed connection, and one in 2


class Request(NamedTuple):
    method: str
    params: Document  # less what is new in every run

    @classmethod
    def read(cls, request: Any) -> "Request":
        data = request.model_dump(by_alias=True, mode="json", exclude_none=True)
        params = data.get("params") or {}
        meta = {
            name: value
            for name, value in (params.pop("_meta", None) or {}).items()
            if not (PASSING_META.search(name) or CREDENTIAL.fullmatch(name) or name == "token")
        }
        return cls(data["method"], params | ({"_meta": meta} if meta else {}))

    @property
    def tool(self) -> str:
        return str(self.params["name"]) if self.method == TOOL_CALL else ""

    @property
    def stored(self) -> Document:
        return dict(_without_credentials(self.params))

    def typed(self, client: Any) -> tuple[Any, Any]:
        """A tool call and the type of its result, as `send_request` takes them."""
        request = types().CallToolRequest.model_validate(self._asdict())
        if hasattr(client, "_dispatcher"):
            return request, client._call_tool_adapter
        return types().ClientRequest(request), types().CallToolResult


class Reply(NamedTuple):
    result: Any = None
    error: BaseException | None = None

    @property
    def fault(self) -> str:
        if self.error:
            return raised.summary(self.error)
        fields = vars(self.result)  # some libraries warn of the other version's name
        return "the tool reported an error" if fields.get("is_error") or fields.get("isError") else ""

    @property
    def lost(self) -> bool:
        if data := _error_data(self.error):
            return data["code"] in NO_REPLY
        return self.error is not None and (not isinstance(self.error, Exception) or is_lost(self.error))

    def judged(self) -> Result:
        return Result(self, fault=self.fault, lost=self.lost)


def types() -> Any:
    return import_module("mcp.types")


def dump(request: Request, reply: Reply) -> bytes:
    value: Document = {"method": request.method, "params": request.stored}
    if (error := reply.error) is None:
        value["result"] = plain(reply.result)
    else:
        value["error"] = _error_data(error) or {"message": raised.summary(error)}
        if isinstance(error, Exception):
            value["error"]["raised"] = json.loads(raised.dump(error))
    if len(data := json.dumps(value, separators=(",", ":")).encode()) > MAX_STEP_BYTES:
        raise Misuse(
            f"An MCP reply to {request.tool or request.method} is over 64 MiB, so it cannot be saved."
        )
    return data


def load(data: bytes, result_type: Any) -> Reply:
    value = json.loads(data)
    if "result" in value:
        validate = getattr(result_type, "validate_python", None) or result_type.model_validate
        return Reply(validate(value["result"]))
    error = raised.load(encode(value["error"].pop("raised")))
    if "code" in value["error"]:
        vars(error)["error"] = types().ErrorData(**value["error"])
    return Reply(error=error)


def plain(model: Any) -> Document:
    return dict(model.model_dump(by_alias=True, mode="json", exclude_unset=True))


def _error_data(error: BaseException | None) -> Document | None:
    data = getattr(error, "error", None)
    return plain(data) if isinstance(data, types().ErrorData) else None


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: WITHHELD
            if isinstance(each, str) and CREDENTIAL.fullmatch(name)
            else _without_credentials(each)
            for name, each in value.items()
        }
    return list(map(_without_credentials, value)) if isinstance(value, list) else value
