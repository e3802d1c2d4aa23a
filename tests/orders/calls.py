"""Model calls, stored as the runtime stores them, with no stack."""

from finch_agent.adapters.models.apis import APIS
from finch_agent.adapters.models.exchange import Request
from finch_agent.adapters.models.records import Recorder
from finch_agent.durable.row import Kind, Row, State
from finch_devkit.testing.model.dialects import Answer, speak


def stored(calls, api="chat"):
    """A row for each request's body and its reply, which is a text or a list of tool calls."""
    recorder, rows = Recorder(), []
    for number, (body, said) in enumerate(calls):
        request = Request(next(each for each in APIS if each.name == api), "m", "", body, [])
        text, tools = (said, []) if isinstance(said, str) else ("", said)
        value = recorder.dump(request, speak(request, Answer("r", "m", text, tools, 1, 1), True), False)
        key = f"model:{request.digest}#1"
        rows.append(Row(key, Kind.MODEL, "m", State.DONE, value=value, started_at=number, saved_at=number))
        recorder.remember(key, request)
    return rows


def chat(*said):
    """The user and the assistant take turns."""
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(said)]}
