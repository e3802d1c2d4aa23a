"""Each fault is caught by the right check, on the right rule."""

import re

import pytest

from finch_devkit.check.rules import ADVISORY, MENDS, RULES

IMPATIENT = ("--task-timeout", 1)

# The fault, the one mode that is enough to show it, the first check to fail, and its rule.
FAILURES = [
    ("not ready", "conversation", "health.ready", "health"),
    ("unsigned 200", "conversation", "health.ready", "unsigned"),
    ("wrong key ID", "conversation", "health.ready", "key-id"),
    ("milliseconds", "conversation", "health.ready", "skew"),
    ("any signature", "conversation", "auth.forged", "authentication"),
    ("any key ID", "conversation", "auth.forged", "authentication"),
    ("parses first", "conversation", "auth.forged", "authentication"),
    ("open cancel route", "task", "auth.missing", "authentication"),
    ("future timestamps", "conversation", "auth.skew", "request-skew"),
    ("narrow window", "conversation", "auth.skew", "request-signature"),
    ("no replay check", "conversation", "auth.replay", "replay"),
    ("replay race", "conversation", "auth.replay", "replay"),
    ("one nonce", "conversation", "errors.unauthenticated", "nonce"),
    ("unsigned 401", "conversation", "errors.unauthenticated", "unsigned"),
    ("unsigned 400", "conversation", "errors.malformed", "unsigned"),
    ("unsigned 404", "task", "errors.unknown_task", "unsigned"),
    ("unsigned 409", "task", "task.final", "unsigned"),
    ("crashes on bad JSON", "conversation", "errors.malformed", "bad-request"),
    ("trips over deep JSON", "conversation", "errors.nested", "bad-request"),
    ("completes after a cancel", "task", "task.cancel", "final"),
    ("any version", "conversation", "conversation.version", "bad-request"),
    ("null field", "conversation", "conversation.result", "null"),
    ("reruns conversation_turn", "conversation", "conversation.duplicate", "duplicate"),
    ("reruns task", "task", "task.duplicate", "duplicate"),
    ("accepts with 200", "task", "task.result", "status"),
    ("invocation_id in snapshot", "task", "task.result", "unknown-field"),
    ("asks in the contract test", "task", "task.result", "contract-test"),
    ("cancels a completed task", "task", "task.final", "final"),
    ("callback:other secret", "task", "task.callbacks", "signature"),
    ("decodes the callback URL", "task", "task.callbacks", "callback-url"),
    ("one event_id", "task", "task.callbacks", "event-id"),
    ("wrong hash", "generation", "generation.result", "artifact"),
    ("reports without uploading", "generation", "generation.result", "artifact"),
    ("wrong media type", "generation", "generation.result", "upload"),
    ("no files", "generation", "generation.result", "output-contract"),
    ("private direct health", "direct", "direct.health", "direct-health"),
    ("any token", "direct", "direct.credential", "direct-auth"),
    ("wrong preflight", "direct", "direct.preflight", "direct-preflight"),
    ("empty output", "direct", "direct.result", "direct-output"),
    ("output off schema", "direct", "direct.result", "direct-output"),
]
SILENCES = [
    ("never finishes", "task.result", "stalled"),
    ("ignores cancel", "task.cancel", "cancel"),
]
WARNINGS = [
    ("needs the flag", "conversation", "conversation.unflagged", "unflagged-test"),
    ("no completed_at", "conversation", "provider.strict", "strict-form"),
    ("sequence in a cancel's reply", "task", "provider.strict", "strict-form"),
    ("accepts its own signature", "conversation", "auth.reflection", "reflection"),
    ("takes the first header", "conversation", "auth.ambiguous", "ambiguous-request"),
    ("refuses a changed duplicate", "conversation", "conversation.duplicate", "changed-duplicate"),
    ("refuses a changed duplicate", "task", "task.duplicate", "changed-duplicate"),
    ("forbids an unknown task", "task", "errors.unknown_task", "unknown-task"),
    ("trips over deep JSON", "direct", "direct.bad_input", "direct-bad-input"),
    ("serves only the test", "task", "task.ordinary", "ordinary-call"),
    ("no idempotency", "task", "task.answer", "idempotency"),
    ("crashes on bad input", "direct", "direct.bad_input", "direct-bad-input"),
]


def first_failure(outcome):
    assert (outcome.code, outcome.report["ok"]) == (1, False)
    failure = outcome.having("failed")[0]
    assert failure["message"] and failure["mend"]
    return failure["id"], failure["rule"]


@pytest.mark.parametrize(("fault", "mode", "id", "rule"), FAILURES)
def test_a_fault_fails_on_its_rule(check, fault, mode, id, rule):
    assert first_failure(check(fault, options=("--mode", mode))) == (id, rule)


@pytest.mark.parametrize(("fault", "id", "rule"), SILENCES)
def test_what_never_comes_fails_on_its_rule(check, fault, id, rule):
    outcome = check(fault, options=("--mode", "task", *IMPATIENT))
    assert (outcome.code, outcome[id]["status"], outcome[id]["rule"]) == (1, "failed", rule)


@pytest.mark.parametrize(("fault", "mode", "id", "rule"), WARNINGS)
def test_a_rule_that_finch_may_not_insist_on_only_warns(check, fault, mode, id, rule):
    outcome = check(fault, options=("--mode", mode))
    assert [(each["id"], each["rule"]) for each in outcome.having("warning")] == [(id, rule)]
    assert outcome.code == 0


def test_a_callback_that_is_not_retried_warns(check):
    retry = check("no callback retry", options=("--mode", "task", "--task-timeout", 2))["task.retry"]
    assert (retry["status"], retry["rule"]) == ("warning", "callback-retry")


def test_a_second_run_shows_even_when_the_clock_has_whole_seconds(check):
    outcome = check("reruns conversation_turn", "whole seconds", options=("--mode", "conversation"))
    assert first_failure(outcome) == ("conversation.duplicate", "duplicate")


def test_callbacks_under_one_sequence_fail(check):
    assert first_failure(check("one sequence", options=("--mode", "task"))) == ("task.callbacks", "event-id")


@pytest.mark.parametrize("mode", ["conversation", "task"])
@pytest.mark.parametrize(
    ("wire", "trusted", "missed"),
    [
        ("finch_v2", "invocation_id", ["the same dispatch_id"]),
        ("finch_v2", "dispatch_id", ["the same invocation_id"]),
        ("finch_v2", "Idempotency-Key", ["the same body", "the same invocation_id", "the same dispatch_id"]),
        ("agenton_v0", "Idempotency-Key", ["the same body"]),
    ],
)
def test_each_duplicate_that_runs_again_is_named(check, mode, wire, trusted, missed):
    outcome = check(f"duplicates by {trusted}", wire=wire, options=("--mode", mode))
    assert first_failure(outcome) == (f"{mode}.duplicate", "duplicate")
    assert re.findall(r"the same \w+", outcome[f"{mode}.duplicate"]["message"]) == missed
    assert {job.status for job in outcome.provider.workshop.jobs.values()} <= {"completed", "canceled"}


@pytest.mark.parametrize(
    ("faults", "reported", "repeats"),
    [
        (["duplicates by Idempotency-Key"], ["conversation.duplicate"], ["task", "generation"]),
        (["refuses a changed duplicate"], ["conversation.duplicate"], ["task", "generation"]),
        (["reruns task"], ["task.duplicate"], []),
        (["any version"], ["conversation.version"], ["task", "generation"]),
        (["callback:other secret"], ["task.callbacks"], ["generation"]),
        (
            ["duplicates by invocation_id", "reruns task"],
            ["conversation.duplicate", "task.duplicate"],
            ["generation"],
        ),
        (["accepts with 200"], ["task.result", "generation.result"], []),
    ],
)
def test_a_fault_is_reported_once_but_every_offer_that_does_not_work_fails(check, faults, reported, repeats):
    outcome = check(*faults)
    assert [each["id"] for each in outcome.checks if each["rule"]] == reported
    same = [each for each in outcome.checks if each["message"] == f"The same fault as in {reported[0]}."]
    assert [each["id"].partition(".")[0] for each in same] == repeats


def test_one_fault_does_not_hide_another_in_the_same_check(check):
    faults = ("completes after a cancel", "extra field in a cancel's reply", "reruns an unfinished task")
    failures = check(*faults, options=("--mode", "task")).having("failed")
    rules = [each["rule"] for each in failures if each["id"] == "task.cancel"]
    assert rules == ["final", "duplicate", "unknown-field"]


@pytest.mark.parametrize(
    ("fault", "wire", "warnings"),
    [
        ("one round", "finch_v2", [("conversation.answer", "next-round")]),
        ("needs the flag", "agenton_v0", [("conversation.unflagged", "unflagged-test")]),
        (
            "serves only the test",
            "agenton_v0",
            [("conversation.ordinary", "ordinary-call"), ("conversation.unflagged", "unflagged-test")],
        ),
    ],
)
def test_an_ordinary_turn_only_warns(check, fault, wire, warnings):
    outcome = check(fault, wire=wire, options=("--mode", "conversation", "--prompt", "Count."))
    assert (outcome.code, [(each["id"], each["rule"]) for each in outcome.having("warning")]) == (0, warnings)


def test_a_task_that_outlasts_the_check_is_canceled(check):
    jobs = check("never finishes", options=("--mode", "task", *IMPATIENT)).provider.workshop.jobs
    assert [job.status for job in jobs.values()] == ["canceled"]


def test_every_rule_has_a_mend():
    assert MENDS.keys() == RULES.keys() > ADVISORY.keys()
