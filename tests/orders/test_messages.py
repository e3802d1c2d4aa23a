"""Which of a model call's messages are shown, and which are only counted as seen in the calls above."""

import pytest

from finch_agent.durable.row import Kind, Row, State
from finch_agent.redaction import Secrets
from finch_devkit.operate.history import _state
from finch_devkit.operate.orders.contents import Contents
from finch_devkit.testing.model.dialects import ToolCall
from tests.orders.calls import chat, order_of, stored


def last_shown(rows):
    shown = Contents(rows, bytes, None, Secrets()).of(rows[-1])
    return shown["earlier_messages"], [each["text"] for each in shown["messages"]]


@pytest.mark.parametrize(
    ("sent_back", "shown"),
    [
        ("Two birds", (2, ["More"])),
        ("Three cats", (1, ["Three cats", "More"])),
        ("Two birds, I made sure", (1, ["Two birds, I made sure", "More"])),
        ("Two", (1, ["Two", "More"])),
    ],
)
def test_an_assistant_message_is_hidden_only_if_it_is_the_reply_above(sent_back, shown):
    assert last_shown(stored([(chat("Count"), "Two birds"), (chat("Count", sent_back, "More"), "")])) == shown


def test_an_assistant_message_that_the_agent_put_after_the_reply_is_shown():
    body = chat("Count", "Two birds", "More")
    body["messages"].insert(2, {"role": "assistant", "content": "Two birds"})
    assert last_shown(stored([(chat("Count"), "Two birds"), (body, "")])) == (2, ["Two birds", "More"])


def test_a_reply_that_comes_back_as_several_messages_is_hidden():
    tools = [ToolCall("1", "book", {"inn": "Ōyu"}), ToolCall("2", "pay", {"usd": 2})]
    history = [
        {"role": "user", "content": "Go"},
        {"type": "function_call", "name": "book", "arguments": '{"inn":"\\u014cyu"}'},
        {"type": "function_call", "name": "pay", "arguments": '{"usd":2}'},
        {"type": "function_call_output", "output": "Paid"},
    ]
    assert last_shown(stored([({"input": history[:1]}, tools), ({"input": history}, "")], "responses")) == (
        3,
        ["Paid"],
    )


def test_a_history_after_a_message_that_changed_is_counted_in_its_place():
    said = [f"{n}" * 300 for n in range(5)]
    rows = stored(
        (chat(*said[: 2 * n + 1]) | {"system": f"It is {n}"}, said[min(4, 2 * n + 1)]) for n in range(3)
    )
    assert last_shown(rows) == (0, ["It is 2", "4 earlier messages, as in the calls above", said[4]])


def test_what_is_stored_with_a_call_below_is_shown_in_the_one_above():
    long = "".join(f"Bird {n} sang.\n" for n in range(200))
    below, above = stored([(chat(long, "Yes", "One"), ""), (chat(long, "Yes", "Two"), "")])
    contents = Contents([above, below], bytes, None, Secrets())
    assert [[each["text"] for each in contents.of(row)["messages"]] for row in (above, below)] == [
        [long.strip(), "Yes", "Two"],
        ["One"],
    ]


def test_above_is_in_the_order_that_the_reader_has():
    """The console lists a call under its step, and `tasks show --json` at its time."""
    early, late = stored([(chat("Rules", "Yes", "Early"), ""), (chat("Rules", "Yes", "Late"), "")])
    step = Row("step:slow", Kind.STEP, "slow", State.FAILED, started_at=0.5, saved_at=3)
    order = order_of([step, early, late := late._replace(within=(step.key,))])
    assert [order.contents.of(row)["earlier_messages"] for row in (late, early)] == [0, 2]
    assert [each["earlier_messages"] for each in _state(order, withheld="")["steps"][1:]] == [0, 2]


def test_a_reply_to_another_conversation_is_shown():
    rows = stored([(chat("Birds?"), "Yes"), (chat("Cats?"), "No"), (chat("Birds?", "No", "Why?"), "")])
    assert last_shown(rows) == (1, ["No", "Why?"])


def test_a_text_that_was_only_in_a_tools_description_is_shown():
    long = "".join(f"Bird {n} sang.\n" for n in range(200))
    rows = stored([(chat("Go") | {"tools": [{"description": long}]}, ""), (chat(long + "Why?"), "")])
    assert last_shown(rows) == (0, [long + "Why?"])
