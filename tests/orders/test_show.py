import json

import pytest

from finch_agent.adapters.models.apis import APIS
from finch_agent.adapters.models.exchange import Request
from finch_agent.durable.row import Kind, Row, State
from finch_devkit.operate.orders.contents import Contents
from finch_devkit.operate.orders.dialogue import read_reply
from finch_devkit.operate.orders.steps import outline, read_steps
from finch_devkit.testing.model.dialects import DIALECTS, Answer, ToolCall, refusal, speak
from tests.orders.calls import stored
from tests.orders.conftest import invoke


def test_the_step_that_failed_is_listed_after_what_the_earlier_ones_returned(shop):
    steps = [step for step in shop.show(shop.ids["loop"])["steps"] if step["kind"] == "step"]
    assert [
        (step["name"], step["state"], step["tries"], step.get("value"), step["error"]) for step in steps
    ] == [
        ("count-one", "done", 1, {"gloss": "About Gloss one", "number": 1}, None),
        ("count-two", "done", 1, {"gloss": "About Gloss two", "number": 2}, None),
        ("count-three", "failed", 1, None, "KeyError: 'three'"),
    ]
    text = shop.run("tasks", "show", shop.ids["loop"]).stdout
    assert '| {"gloss": "About Gloss two", "number": 2}' in text and "| KeyError: 'three'" in text
    assert "    | In what?\n    | → birds\n" in text


def test_with_no_stack_named_a_command_that_can_read_dev_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--local" in invoke("tasks", "show", "an-id").stderr
    assert "--local" not in invoke("failures").stderr


def test_a_model_call_has_only_its_new_messages_and_the_order_has_their_total(shop):
    shown = shop.show(shop.ids["loop"])
    calls = [step for step in shown["steps"] if step["kind"] == "model"]
    assert (calls[1]["earlier_messages"], calls[1]["messages"]) == (
        2,
        [{"role": "user", "text": "Use birds"}],
    )
    assert calls[1]["reply"] == "About Use birds"
    assert [call["within"] for call in calls[2:]] == [[f"step:count-{n}"] for n in ("one", "two", "three")]
    usage = shown["usage"]
    assert usage["input_tokens"] == sum(call["usage"]["input_tokens"] for call in calls) > 500
    assert usage["usd"] == pytest.approx(usage["input_tokens"] / 1000 + usage["output_tokens"] / 200)


def test_a_tool_shows_its_tries_and_a_turn_its_model_call_and_other_costs(shop):
    tools = [step for step in shop.show(shop.ids["tool"])["steps"] if step["kind"] == "tool"]
    assert "    | Try 1: KeyError: 'three'\n" in shop.run("tasks", "show", shop.ids["tool"]).stdout
    assert [(each["name"], each["state"], each["tries"]) for each in tools] == [
        ("look_up", "done", 1),
        ("look_up", "failed", 2),
    ]
    model, search = shop.show(shop.ids["turn hi"])["steps"]
    assert (model["reply"], search["name"], search["usage"]["usd"]) == ("About hi", "search", 0.05)


def test_a_steps_value_and_a_models_messages_lose_their_secrets(shop):
    shown = json.dumps([shop.show(shop.ids[name]) for name in ("leak", "stream")])
    assert "Read https://files.example/..." in shown
    assert "capability" not in shown and "sk-shop" not in shown and "a-token" not in shown


def test_rows_of_the_first_release_have_only_a_state():
    rows = [
        Row.read("step:a", {"state": "started"})._replace(saved_at=5),
        Row.read("sleep:b", {"state": "done", "until": 60})._replace(saved_at=6),
    ]
    assert [(step.row.name, step.state, step.document()["seconds"]) for step in read_steps(rows, 1)] == [
        ("a", "started", None),
        ("b", "until 1970-01-01T00:01:00.000Z", 54),
    ]


def test_a_call_is_shown_under_its_own_step_though_a_parallel_one_began_first():
    inside = {"a": (), "b": (), "in b": ("b",), "in running": ("running",), "in a": ("a",), "last": ()}
    rows = [
        Row(key, Kind.STEP, key, State.DONE, within, started_at=at)
        for at, (key, within) in enumerate(inside.items())
    ]
    shown = [step.row.key for step in outline(read_steps(rows, 0))]
    assert shown == ["a", "in a", "b", "in b", "in running", "last"]


def test_the_settled_reply_and_a_withdrawn_mark_are_not_shown():
    rows = [
        Row("reply:", Kind.REPLY, "the reply", State.DONE),
        Row("diverged:a", Kind.DIVERGED, "a question", State.DONE),
        Row("diverged:b", Kind.DIVERGED, "a model request", State.STARTED),
    ]
    assert [(step.row.key, step.state) for step in read_steps(rows, 1)] == [("diverged:b", "paid again")]


def test_a_model_call_that_raised_is_shown_with_no_reply_and_no_cost():
    row = Row("model:a#1", Kind.MODEL, "m", State.RAISED, error="ValueError: no", tries=1)
    (step,) = read_steps([row], 1)
    shown = step.document() | Contents([row], bytes, None).of(row)
    assert (shown["state"], shown["error"]) == ("failed", "ValueError: no")
    assert not shown.keys() & {"usage", "reply", "messages"}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", DIALECTS)
def test_a_reply_reads_the_same_from_every_api(api, stream):
    request = Request(next(each for each in APIS if each.name == api), "m", "", {"stream": stream}, [])
    calls = [ToolCall("1", "book", {"inn": "Ōyu"}), ToolCall("2", "pay", {"usd": 2})]
    assert (
        read_reply(speak(request, Answer("r", "m", "Two\nbirds sing", [], 1, 1), True)) == "Two\nbirds sing"
    )
    said = read_reply(speak(request, Answer("r", "m", "", calls, 1, 1), True))
    assert [(line.split()[1], json.loads(line.split(" ", 2)[2])) for line in said.splitlines()] == [
        (call.name, call.arguments) for call in calls
    ]
    assert read_reply(refusal(429, "", "Slow down.", 0)) == "Slow down."


@pytest.mark.parametrize(
    "body",
    [
        {
            "messages": [
                {"role": "system", "content": "Be brief"},
                {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}],
                },
                {"role": "tool", "name": "f", "content": '{"b": 2}'},
            ]
        },
        {
            "instructions": "Be brief",
            "input": [
                {"role": "user", "content": "Hi"},
                {"type": "function_call", "name": "f", "arguments": '{"a": 1}'},
                {"type": "function_call_output", "output": '{"b": 2}'},
            ],
        },
        {
            "system": [{"type": "text", "text": "Be brief"}],
            "messages": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": {"a": 1}}]},
                {"role": "user", "content": [{"type": "tool_result", "content": '{"b": 2}'}]},
            ],
        },
        {
            "system": [{"text": "Be brief"}],
            "messages": [
                {"role": "user", "content": [{"text": "Hi"}]},
                {"role": "assistant", "content": [{"toolUse": {"name": "f", "input": {"a": 1}}}]},
                {"role": "user", "content": [{"toolResult": {"content": [{"json": {"b": 2}}]}}]},
            ],
        },
        {
            "systemInstruction": {"parts": [{"text": "Be brief"}]},
            "contents": [
                {"role": "user", "parts": [{"text": "Hi"}]},
                {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"a": 1}}}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"b": 2}}}]},
            ],
        },
    ],
    ids=DIALECTS,
)
def test_messages_read_the_same_from_every_api(body):
    (row,) = stored([(body, "")])
    assert [tuple(each.values()) for each in Contents([row], bytes, None).of(row)["messages"]] == [
        ("system", "Be brief"),
        ("user", "Hi"),
        ("assistant", '→ f {"a": 1}'),
        ("tool", '{"b": 2}'),
    ]
