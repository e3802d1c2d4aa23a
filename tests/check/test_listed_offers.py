"""`check` takes each Offer's terms from listing.toml."""

import pytest

from tests.check.provider import Provider
from tests.check.running import aimed_at, invoke

REPORT = "7d1f0c52-6b0e-4a8e-9f43-2f1c5a9b8e70"
LISTING = f"""
[[offer]]
name = "Chat"
mode = "conversation"
price = 0.05
seconds = 60

[[offer]]
name = "Report"
id = "{REPORT}"
mode = "task"
price = 1
seconds = 300
rounds = 1
files = {{ types = ["text/csv"], min = 2, max = 2 }}
form = {{ topic = {{ type = "string" }} }}
test_input = {{ topic = "wrens" }}

[[offer]]
name = "Cards"
mode = "generation"
price = 0.1
min_quantity = 3
max_quantity = 8
test_input = "Three cards"
files = {{ types = ["image/png"] }}
"""


@pytest.fixture
def listed(check, tmp_path):
    def run(*faults, listing=LISTING, options=(), **provider):
        (tmp_path / "listing.toml").write_text(listing)
        return check(*faults, ready={"agent_dir": str(tmp_path)}, options=options, **provider)

    return run


def test_each_offer_is_ordered_on_its_own_terms(listed):
    outcome = listed()
    assert (outcome.code, outcome.ids("warning")) == (0, [])
    assert [outcome[f"{mode}.result"]["offer"] for mode in ("conversation", "task", "generation")] == [
        "Chat",
        "Report",
        "Cards",
    ]
    chat, report, cards = (
        next(each for each in outcome.provider.workshop.dispatches if each["interaction_mode"] == mode)
        for mode in ("conversation_turn", "task", "generation")
    )
    assert chat["artifact_uploads"] == []
    assert (report["offer_id"], report["input"]["content"][0]["json"]) == (REPORT, {"topic": "wrens"})
    assert [slot["allowed_media_types"] for slot in report["artifact_uploads"]] == [["text/csv"]] * 2
    assert (cards["quantity"], cards["input"]["content"][0]["text"]) == ("3", "Three cards")
    assert outcome["task.form"]["status"] == "passed"


def test_an_offer_is_chosen_by_name_and_a_flag_comes_first(listed):
    sent = listed(options=("--offer", "cards", "--prompt", "Two")).provider.workshop.dispatches
    assert {(each["quantity"], each["input"]["content"][0]["text"]) for each in sent} == {("3", "Two")}


def test_a_listed_mode_may_not_be_declined(listed):
    assert listed(modes=("conversation_turn", "task")).ids("failed") == ["generation.result"]


def test_an_offer_that_no_handler_serves_is_told_of_its_id(listed):
    (failure,) = listed("has no such Offer", options=("--offer", "Chat")).having("failed")
    assert failure["rule"] == "contract-test" and "its id in listing.toml" in failure["mend"]


@pytest.mark.parametrize(
    ("fault", "change", "offer", "found"),
    [
        ("needs content", ("", ""), "Report", ("task.form", "warning", "form")),
        ("none", ("rounds = 1", "rounds = 0"), "Report", ("task.answer", "warning", "rounds")),
        ("slow turn", ("seconds = 60", "seconds = 3"), "Chat", ("conversation.result", "failed", "duration")),
    ],
)
def test_a_broken_term_is_named(listed, fault, change, offer, found):
    outcome = listed(fault, listing=LISTING.replace(*change), options=("--offer", offer))
    assert [(each["id"], each["status"], each["rule"]) for each in outcome.checks if each["rule"]] == [found]


def test_a_misspelled_offer_stops_the_run_before_any_call(tmp_path):
    (tmp_path / "listing.toml").write_text(LISTING)
    with Provider() as provider:
        result = invoke(*aimed_at(provider, tmp_path, agent_dir=str(tmp_path)), "--offer", "Reprot")
    assert (result.exit_code, provider.nonces) == (1, set())
    assert "'Reprot'" in result.stderr
