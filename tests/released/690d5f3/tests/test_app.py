"""Your agent's tests: `make test-agent` runs them. docs/testing.md describes the `finch` fixture."""

from unittest.mock import Mock

import pytest


@pytest.fixture(autouse=True)
def model(finch, monkeypatch):
    """Takes the place of ask_model(), so that no test calls your real model."""
    _ = finch.model  # sets dummy API keys, in case app.py makes a client when it is imported
    monkeypatch.setattr(finch.app, "ask_model", model := Mock(return_value="Finches sing."))
    return model


def test_a_chat_gives_the_model_the_history(finch, model):
    assert finch.conversation("Hello").answer("What do finches do?").text == "Finches sing."
    prompt, history = model.call_args.args
    assert prompt == "What do finches do?"
    assert [each["role"] for each in history] == ["user", "assistant"]


def test_a_task_asks_the_buyer_and_pays_for_each_step_once(finch, model):
    asked = finch.task("Summarise this", ("notes.txt", "All about finches"))
    assert "All about finches" in model.call_args.args[0]
    done = asked.answer("Two words")
    assert "Two words" in model.call_args.args[0]
    assert done.files == {"summary.md": b"Finches sing."}
    assert model.call_count == 2


def test_finchs_own_test_is_answered_outright(finch):
    assert finch.conversation("Describe your capabilities.").text.startswith("I answer questions")
    assert finch.task("Describe your capabilities.", contract_test=True).status == "completed"


def test_the_direct_api_returns_a_headline(finch):
    assert finch.direct({"text": "All about finches"}).data == {"text": "Finches sing."}
