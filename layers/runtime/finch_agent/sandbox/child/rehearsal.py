"""Has OpenAI's SDK work out its types once, in the imported process, and not again in each order's.

It does so on first use, which is a third of a warm turn. An empty request and reply go through its
converters alone. No client is made, so nothing is sent and a tracing library records nothing.
"""

import sys
from contextlib import suppress

from finch_agent.protocol.documents import Document

TOOL = {"type": "function", "name": "", "parameters": {}}
CALL = {"type": "function_call", "call_id": "", "name": "", "arguments": ""}
MESSAGE = {"role": "assistant", "content": "", "tool_calls": [{"id": "", "type": "function", "function": {}}]}
TEXT = {"type": "output_text", "text": "", "annotations": []}

# By the module that an order imports to use an API: its request's type and a request, and then its reply's.
SAMPLES: dict[str, tuple[tuple[str, str], Document, str, Document]] = {
    "openai.resources.responses.responses": (
        ("response_create_params", "ResponseCreateParamsNonStreaming"),
        {"input": [{"role": "user", "content": ""}, CALL], "tools": [TOOL], "include": []},
        "Response",
        {"output": [{"type": "message", "content": [TEXT]}, CALL], "tools": [], "tool_choice": "auto"},
    ),
    "openai.resources.chat.completions.completions": (
        ("completion_create_params", "CompletionCreateParamsNonStreaming"),
        {"messages": [MESSAGE], "tools": [{"type": "function", "function": TOOL}]},
        "ChatCompletion",
        {"choices": [{"message": MESSAGE}]},
    ),
}


def rehearse() -> None:
    for name, ((holder, request_type), request, reply_type, reply) in SAMPLES.items():
        if api := sys.modules.get(name):
            with suppress(Exception):  # another version works them out as it always did
                api.maybe_transform(request, getattr(getattr(api, holder), request_type))
                getattr(api, reply_type).construct(**reply)
