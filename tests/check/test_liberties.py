"""A provider that takes every liberty that Finch allows passes, and its real faults still show."""

import pytest

from tests.check.test_faulty_providers import FAILURES, first_failure
from tests.long import long_except

# Each, with the warning that it gets.
LIBERTIES = {
    "403 for 401": "A request that fails authentication gets 403, not 401.",
    "no error code": "The 422 reply has no 'code'.",
    "health says ok": "The health reply also has 'uptime'.",
    "half-named callbacks": "The callback has no 'status'.",
    "no poll_after_ms": "The acceptance has no 'poll_after_ms'.",
    "unnamed receipts": "The cancel's reply has no 'merchant_task_id'.",
    "asks by message": "The turn's reply has no 'questions'.",
    "early message": "The callback has 'message', which is best left out there.",
    "sequence in a cancel's reply": "The cancel's reply has 'sequence', which is best left out there.",
    "no completed_at": "The turn's reply has no 'completed_at'.",
    "needs the flag": "With no contract_test flag, the turn 'Describe your capabilities.' "
    "asked 'How large?'.",
    "one snapshot sequence": "The task changed, but a snapshot's sequence did not.",
    "forbids an unknown task": "An unknown task got 403 on poll, 403 on answer, 403 on cancel.",
}
LEGACY = LIBERTIES | {"no protocol_version": "The snapshot has no 'protocol_version'."}
ASKING = ("--prompt", "Count these.")


@pytest.mark.parametrize(("wire", "liberties"), [("finch_v2", LIBERTIES), ("agenton_v0", LEGACY)])
def test_each_liberty_is_a_warning_and_skips_no_check(check, wire, liberties):
    outcome = check(*liberties, wire=wire, options=ASKING)
    assert (outcome.having("failed"), outcome.ids("skipped")) == ([], ["conversation.uploads"])
    warnings = [each["message"] for each in outcome.having("warning")]
    assert set(liberties.values()) <= set(warnings) and len(warnings) == len(set(warnings))
    assert outcome["provider.serves"]["message"] == "It serves: conversation, task, generation, direct."


@pytest.mark.parametrize(("wire", "liberties"), [("finch_v2", LIBERTIES), ("agenton_v0", LEGACY)])
def test_a_provider_that_also_never_calls_back_passes_with_one_more_warning(check, wire, liberties):
    outcome = check(*liberties, "no callbacks", wire=wire, options=(*ASKING, "--task-timeout", 1))
    assert (outcome.code, outcome.having("failed")) == (0, [])
    silence = [(each["id"], each["status"]) for each in outcome.checks if each["rule"] == "callback"]
    assert silence == [("task.callbacks", "warning")]
    assert {"task.answer", "task.cancel", "task.final", "generation.uploads"} <= set(outcome.ids("passed"))
    assert "would not show" in outcome["conversation.duplicate"]["message"]


@pytest.mark.parametrize("habits", [(), ("reads the flag at the root",)])
def test_on_the_legacy_wire_the_test_flag_is_wherever_a_provider_looks(check, habits):
    outcome = check(*habits, wire="agenton_v0", options=("--mode", "task"))
    assert (outcome.code, outcome["task.result"]["status"]) == (0, "passed")


NEAR_A_LIBERTY = ("null field", "reruns conversation_turn", "invocation_id in snapshot", "one event_id")


@pytest.mark.parametrize(
    ("fault", "mode", "id", "rule"),
    long_except(FAILURES, *(each for each in FAILURES if each[0] in NEAR_A_LIBERTY)),
)
def test_no_liberty_hides_a_fault(check, fault, mode, id, rule):
    # These two would turn the status that a fault is planted on into another.
    liberties = LIBERTIES.keys() - {"403 for 401", "forbids an unknown task"}
    outcome = check(*liberties, "never the same words", fault, options=("--mode", mode))
    assert first_failure(outcome) == (id, rule)


def test_every_planted_fault_is_named_in_one_run(check):
    faults = (
        "trips over deep JSON",
        "duplicates by invocation_id",
        "never the same words",
        "reruns generation",
        "completes after a cancel",
        "extra field in a cancel's reply",
    )
    outcome = check(*LIBERTIES, *faults, options=ASKING)
    assert [(each["id"], each["rule"]) for each in outcome.having("failed")] == [
        ("errors.nested", "bad-request"),
        ("conversation.duplicate", "duplicate"),
        ("task.cancel", "final"),
        ("task.cancel", "unknown-field"),
        ("generation.duplicate", "duplicate"),
    ]


def test_a_missing_protocol_version_is_a_liberty_only_on_the_legacy_wire(check):
    assert check("no protocol_version", options=("--mode", "task"))["task.result"]["rule"] == "missing-field"
