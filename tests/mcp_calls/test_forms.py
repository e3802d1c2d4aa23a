"""The buyer's words as the values that an MCP server asked for."""

import pytest

from finch_agent.adapters.mcp.forms import DECLINE, Form

BOOLEAN, TEXT = {"type": "boolean"}, {"type": "string"}
COUNT = {"type": "integer", "minimum": 1, "maximum": 5000}
SEAT = {"type": "string", "enum": ["aisle", "window"], "enumNames": ["By the aisle", "靠窗"]}
GRADE = {"type": "string", "oneOf": [{"const": "a", "title": "First"}, {"const": "b", "title": "Second"}]}
EXTRAS = {"type": "array", "items": {"enum": ["tea", "cake"]}}
EMAIL, PRICE = {"type": "string", "format": "email"}, {"type": "number"}


def form(fields, required=None, message="Go on?"):
    schema = {"properties": fields, "required": list(fields) if required is None else required}
    return Form({"message": message, "requestedSchema": schema})


def accepted(**content):
    return {"action": "accept", "content": content}


@pytest.mark.parametrize(
    ("field", "value", "texts"),
    [
        (
            BOOLEAN,
            True,
            ["Yes", "y", "OK, go ahead!", "yes please", "是", "好的，谢谢", "可以。", "没问题", "ＯＫ"],
        ),
        (
            BOOLEAN,
            False,
            ["No.", "no thanks", "don't", "Don’t", "不", "不要", "不可以", "不是", "否", "不用了"],
        ),
        (COUNT, 3, ["3", "three", "3 please", "三个", "３", "3.0", "3 nights."]),
        (COUNT, 1200, ["1,200"]),
        (PRICE, 12.5, ["$12.50", "12.5元"]),
        (PRICE, 0, ["0"]),
        (SEAT, "window", ["Window", "靠窗", "window, please"]),
        (SEAT, "aisle", ["by the aisle."]),
        (GRADE, "b", ["second", "B"]),
        ({"enum": ["yes", "no"]}, "no", ["No", "不要"]),
        ({"enum": ["keep", "cancel"]}, "cancel", ["Cancel"]),
        (EXTRAS, ["tea", "cake"], ["tea and cake", "Tea、cake"]),
        (TEXT, "Ring: twice; then wait", ["Ring: twice; then wait"]),
        (EMAIL, "a@example.com", ["a@example.com", "It: a@example.com", '{"it": "a@example.com"}']),
    ],
)
def test_a_clear_answer_is_accepted(field, value, texts):
    assert [form({"it": field}).fill(text, []) for text in texts] == [accepted(it=value)] * len(texts)


@pytest.mark.parametrize(
    ("field", "texts"),
    [
        (
            BOOLEAN,
            ["", "please", "Yes?", "yes, but only two", "not ok", "yes no", "maybe", "yesterday", "yes 2"],
        ),
        (
            BOOLEAN,
            [
                "是吗",
                "要不要",
                "是不是",
                "好贵",
                "不确定",
                "可以吗？",
                "好，但是太贵了",
                "no problem",
                "不，好",
            ],
        ),
        (COUNT, ["2 or 3", "not 3", "3k", "3万", "0", "2.5", "-1", "9999", "1,2", "yes", "3?", "二十", ".5"]),
        (SEAT, ["not window", "aisle or window", "middle", "yes"]),
        (EXTRAS, ["tea, wine", ""]),
        (EMAIL, ["mine"]),
        (TEXT, [" "]),
    ],
)
def test_an_unclear_answer_is_never_accepted(field, texts):
    assert {text: found for text in texts if (found := form({"it": field}).fill(text, []))} == {}


@pytest.mark.parametrize("fields", [{}, {"it": COUNT}, {"it": SEAT}, {"it": TEXT}, {"a": TEXT, "b": BOOLEAN}])
@pytest.mark.parametrize("text", ["No", "cancel", "取消"])
def test_a_refusal_declines(fields, text):
    assert form(fields).fill(text, []) == DECLINE


def test_a_bare_confirmation_and_a_link_take_a_yes():
    link = Form({"mode": "url", "message": "Sign in.", "url": "https://example.com/in"})
    assert link.question().endswith("when you are done: https://example.com/in")
    assert (link.fill("done", []), form({}).fill("Yes", [])) == ({"action": "accept"}, accepted())
    assert form({}).fill("Hm", []) is None


def test_several_fields_are_listed_and_only_what_is_missing_is_asked_again():
    asking = form({"guests": COUNT | {"title": "How many"}, "seat": SEAT, "note": TEXT}, ["guests", "seat"])
    assert asking.question().splitlines() == [
        "Go on?",
        "- How many (a number; ≥ 1; ≤ 5000)",
        "- seat (By the aisle / 靠窗)",
        "- note (optional)",
        "Answer with a line for each, as name: value.",
    ]
    assert asking.fill("how many：2\nseat: the roof", []) is None
    assert asking.question() == "That was not clear.\nGo on?\n- seat (By the aisle / 靠窗)"
    assert asking.fill("window", []) == accepted(guests=2, seat="window")


@pytest.mark.parametrize("text", ["2, yes", "n: 2\nok: yes\nbut not today", "n: 2; n: 3; ok: yes", "yes"])
def test_words_that_belong_to_no_field_spoil_the_answer(text):
    assert form({"n": COUNT, "ok": BOOLEAN}).fill(text, []) is None


def test_a_buyers_program_may_answer_in_json():
    assert form({"n": COUNT, "ok": BOOLEAN}).fill("", [{"n": 2, "ok": False}]) == accepted(n=2, ok=False)
    assert form({"ok": BOOLEAN}).fill("", [True]) == accepted(ok=True)


def test_a_question_in_chinese_gets_its_hints_in_chinese():
    assert form({"ok": BOOLEAN}, message="确认付款？").question() == "确认付款？ (是或否)"
