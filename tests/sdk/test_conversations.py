"""What a turn keeps from the turns before it, in the fixture."""

from datetime import date

import pytest

from finch_agent import Ask, Fail
from finch_agent.errors import Misuse


def test_a_file_is_still_there_after_a_question(finch, agent):
    @agent.conversation
    def chat(turn):
        if turn.text == "Look":
            return Ask("which", "Which part?")
        return [[file.read().decode() for file in files] for files in (turn.earlier_files, turn.files)]

    asked = finch.conversation("Look", ("a.txt", "first")).answer("Look", ("b.txt", "second"))
    assert asked.answer("This", ("c.txt", "third")).data == [["first", "second"], ["third"]]
    assert finch.conversation("Hi", ("a.txt", "first")).data == [[], ["first"]]


def test_memory_follows_each_branch_of_a_conversation_and_not_a_failed_turn(finch, agent):
    @agent.conversation
    async def chat(turn):
        turn.memory["said"] = turn.memory.get("said", "") + turn.text
        if turn.text == "!":
            raise Fail("no", "No.")
        return Ask("more", "And?") if turn.text == "?" else turn.memory["said"]

    start = finch.conversation("a").answer("?").answer("!")
    assert (start.answer("b").text, start.answer("c").text) == ("a?b", "a?c")
    assert finch.conversation("z").text == "z"


def test_memory_can_be_replaced_and_is_kept_by_a_turn_that_ignores_it(finch, agent):
    @agent.conversation
    def chat(turn):
        if turn.text == "set":
            turn.memory = {"pair": (1, 2)}
        return turn.memory if turn.text == "get" else "Fine"

    assert finch.conversation("set").answer("other").answer("get").data == {"pair": [1, 2]}


def test_a_question_that_becomes_the_message_is_remembered_too(finch, agent):
    @agent.conversation
    def chat(turn):
        turn.memory["turns"] = turn.memory.get("turns", 0) + 1
        return Ask("q", f"Turn {turn.memory['turns']}?")

    assert finch.conversation("a", contract_test=True).answer("b").text == "Turn 2?"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"day": date(2027, 1, 1)}, "date"),
        ({"a": [{7: "x"}]}, "key 7"),
        ({"n": float("nan")}, "JSON"),
        ([], "dict"),
    ],
)
def test_memory_that_would_not_come_back_the_same_is_a_misuse(finch, agent, value, cause):
    agent.conversation(lambda turn: setattr(turn, "memory", value) or "Fine")
    with pytest.raises(Misuse, match=cause):
        finch.conversation("a")


def test_memory_past_its_limit_fails_the_turn_and_keeps_what_was_there(finch, agent):
    @agent.conversation
    def chat(turn):
        turn.memory["x"] = turn.memory.get("x", "") + "x" * int(turn.text)
        return str(len(turn.memory["x"]))

    most = 4 * 2**20 - len('{"x":""}')
    full = finch.conversation(str(most)).answer("1")
    assert full.error.code == "memory_full" and "4 MiB" in full.error.message
    assert full.answer("0").text == str(most)
