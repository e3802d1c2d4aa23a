"""The object behind `finch.model`."""

import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self
from unittest.mock import patch

from finch_agent.adapters.models.exchange import Reply, Request
from finch_agent.protocol.documents import Document, encode
from finch_devkit.problem import Problem
from finch_devkit.testing.model.dialects import Answer, ToolCall, refusal, speak
from finch_devkit.testing.model.stand_in import standing_in

# What the SDKs look for before they will make a client, and what keeps their traces at home.
VARIABLES = {
    "OPENAI_API_KEY": "scripted",
    "ANTHROPIC_API_KEY": "scripted",
    "GOOGLE_API_KEY": "scripted",
    "AWS_ACCESS_KEY_ID": "scripted",
    "AWS_SECRET_ACCESS_KEY": "scripted",
    "AWS_DEFAULT_REGION": "us-east-1",
}
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
RAN_OUT = (
    "The scripted model has no reply left for request {count}. Add one with finch.model.says(...). "
    "A task with autosave=False repeats each model call outside a step whenever it is replayed."
)

Tools = list[tuple[str, Document]]
Line = Tools | str | Callable[[Request], Reply]


class Model:
    """Each method adds a reply to the script, and returns the model so that they can be chained."""

    def __init__(self) -> None:
        self.requests: list[Document] = []
        """The body of each request that reached the model. A replayed call does not."""
        self.tokens = 100, 20
        """The input and output tokens that each reply reports."""
        self._lines = deque[Line]()
        self._otherwise: Callable[[Document], Tools | str] | None = None
        self._lock = threading.Lock()

    def says(self, text: str | Document) -> Self:
        """Answer in words. A dict is sent as JSON text, which is how structured output comes."""
        return self._add(text if isinstance(text, str) else json.dumps(text))

    def calls(self, tool: str, /, **arguments: Any) -> Self:
        return self._add([(tool, arguments)])

    def also(self, tool: str, /, **arguments: Any) -> Self:
        """Call another tool in the same reply."""
        if not self._lines or not isinstance(tools := self._lines[-1], list):
            raise Problem('also() follows calls(): finch.model.calls("one").also("another").')
        tools.append((tool, arguments))
        return self

    def returns(self, body: Document | bytes) -> Self:
        """Send exactly this, as for an embedding, an image or speech."""
        if isinstance(body, bytes):
            return self._add(lambda _: Reply(200, {"content-type": "application/octet-stream"}, body))
        return self._add(lambda _: Reply(200, {"content-type": "application/json"}, encode(body)))

    def fails(self, status: int = 500, code: str = "", *, retry_after: float = 0) -> Self:
        """Refuse one try, such as with 429 and "insufficient_quota"."""
        return self._add(lambda _: refusal(status, code, "The script says to fail.", retry_after))

    def breaks_off(self) -> Self:
        """Begin a reply, and stop half way."""

        def half(request: Request) -> Reply:
            whole = self._speak(request, "This reply is never finished.", finished=False)
            return whole._replace(headers={**whole.headers, "retry-after": "0"})

        return self._add(half)

    def answers(self, reply: Callable[[Document], Tools | str]) -> Self:
        """Once the script is used up, `reply(body)` gives words, or [(tool, arguments), ...]."""
        self._otherwise = reply
        return self

    def __call__(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request.body)
            line = self._lines.popleft() if self._lines else None
        if line is None and self._otherwise:
            line = self._otherwise(request.body)
        if line is None:
            return refusal(400, "script_ended", RAN_OUT.format(count=len(self.requests)), 0)
        return line(request) if callable(line) else self._speak(request, line)

    def _add(self, line: Line) -> Self:
        self._lines.append(line)
        return self

    def _speak(self, request: Request, line: Tools | str, finished: bool = True) -> Reply:
        text, tools = (line, []) if isinstance(line, str) else ("", line)
        number = len(self.requests)
        calls = [ToolCall(f"call_{number}_{n}", *tool) for n, tool in enumerate(tools)]
        return speak(request, Answer(f"reply_{number}", request.model, text, calls, *self.tokens), finished)


@contextmanager
def placeholder_keys() -> Iterator[None]:
    missing = {name: value for name, value in VARIABLES.items() if not os.environ.get(name)}
    with patch.dict(os.environ, missing | QUIET):
        yield


@contextmanager
def scripted() -> Iterator[Model]:
    with placeholder_keys(), standing_in(model := Model()):
        yield model
