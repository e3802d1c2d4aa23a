"""The README's agent, on the real OpenAI Agents SDK. tests/slow/test_released.py runs this."""


def test_the_buyer_is_asked_and_nothing_is_paid_for_twice(finch):
    finch.model.calls("ask_buyer", question="Ritz or Savoy?")
    finch.model.calls("book", hotel="Savoy").says("You are at the Savoy.")

    asked = finch.task("Two nights in London")
    assert list(asked.questions.values()) == ["Ritz or Savoy?"]
    assert asked.answer("Savoy").text == "You are at the Savoy."
    assert len(finch.model.requests) == 3
    assert "Booked Savoy." in str(finch.model.requests[-1])


def test_the_budget_stops_an_order(finch):
    finch.model.tokens = 10_000_000, 1_000_000
    finch.model.calls("book", hotel="Savoy").says("You are at the Savoy.")

    assert finch.task("Two nights in London").error.code == "over_budget"
    assert len(finch.model.requests) == 1
