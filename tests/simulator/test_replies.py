"""The simulator takes a reply only in Finch's exact shape, and retries only where Finch does."""

import httpx
import pytest

from finch_devkit.simulator import Finch, Liberty, Violation, as_finch_does
from tests.simulator.scripted import GONE, MESSAGE, VERSION, accepted, completed_turn, event, merged, snapshot

QUESTION = {"id": "a", "question": "Which?"}
ASKING = {"status": "input_required", "message": GONE, "completed_at": GONE}
CANCELED = VERSION | {"status": "canceled", "merchant_task_id": "t/1"}


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"artifacts": None}, "null"),
        ({"message": MESSAGE | {"content": [{"type": "text", "text": None}]}}, "null"),
        ({"usage": {}}, "unknown-field"),
        ({"message": MESSAGE | {"id": "m"}}, "unknown-field"),
        ({"questions": [QUESTION]}, "unknown-field"),
        ({"protocol_version": GONE}, "missing-field"),
        ({"message": GONE}, "missing-field"),
        (ASKING, "missing-field"),
        ({"protocol_version": "1.0"}, "field-value"),
        ({"status": "accepted"}, "field-value"),
        ({"completed_at": "2026-01-02T03:04:05+00:00"}, "field-value"),
        ({"message": MESSAGE | {"role": "assistant"}}, "field-value"),
        ({"message": MESSAGE | {"content": []}}, "field-value"),
        (ASKING | {"questions": [QUESTION, QUESTION]}, "field-value"),
        ({"invocation_id": "another"}, "identity"),
    ],
)
def test_a_turns_reply_out_of_shape_is_refused(provider, finch, breaks, changes, rule):
    dispatch = finch.build("conversation_turn", "hello")
    provider.will(200, completed_turn(dispatch))
    assert finch.turn(dispatch).text == "Done."
    provider.will(200, completed_turn(dispatch, **changes))
    with breaks(rule):
        finch.turn(dispatch)


@pytest.mark.parametrize("body", [b"", b"[]", b'{"status": NaN}', b'\xef\xbb\xbf{"status": "ready"}'])
def test_a_body_that_javascript_would_not_read_as_an_object_is_refused(provider, finch, breaks, body):
    provider.will(200, body)
    with breaks("json"):
        finch.health()


@pytest.mark.parametrize(
    ("status", "changes", "rule"),
    [
        (200, {}, "status"),
        (307, {}, "status"),
        (400, {}, "missing-field"),
        (202, {"poll_after_ms": 3_600_001}, "field-value"),
        (202, {"poll_after_ms": True}, "field-value"),
        (202, {"merchant_task_id": GONE}, "missing-field"),
    ],
)
def test_an_acceptance_out_of_shape_is_refused(provider, finch, breaks, status, changes, rule):
    dispatch = finch.build("task", "hello")
    provider.will(status, accepted(dispatch, **changes))
    with breaks(rule):
        finch.start(dispatch)


def test_a_duplicate_must_get_the_first_task_or_reply(provider, finch, breaks):
    task = provider.start(finch)
    provider.will(202, accepted(task.dispatch, merchant_task_id="t2"))
    with breaks("duplicate"):
        task.send()
    chat = finch.conversation()
    provider.will(200, completed_turn)
    chat.say("hello")
    provider.will(200, completed_turn(chat.dispatch, completed_at="2027-01-01T00:00:00Z"))
    with breaks("duplicate"):
        chat.repeat()


@pytest.mark.parametrize("wire", ["finch_v2", "agenton_v0"])
def test_one_idempotency_key_never_has_two_bodies(provider, finch, wire):
    task, chat = provider.start(finch), finch.conversation()
    provider.will(200, completed_turn)
    chat.say("hello")
    for changes in ({}, {"new_key": True}, {"new_dispatch_id": True}, {"new_invocation_id": True}):
        provider.will(202, accepted)
        task.send(**changes)
        provider.will(200, completed_turn)
        chat.repeat(**changes)
    sent = {(request.headers["Idempotency-Key"], request.content) for request in provider.requests}
    assert len(sent) == len(dict(sent)) == 8
    assert len({body for _, body in sent}) == (6 if wire == "finch_v2" else 2)


def turn(**changes):
    def run(provider, finch):
        provider.will(200, lambda dispatch: completed_turn(dispatch, **changes))
        return finch.conversation().say("hello").questions

    return run


def acceptance(**changes):
    def run(provider, finch):
        provider.will(202, lambda dispatch: accepted(dispatch, **changes))
        return finch.task("hello").poll_after_ms

    return run


def replying(operation, *bodies):
    def run(provider, finch):
        task = provider.start(finch)
        calls = {"health": finch.health, "answer": task.answer, "cancel": task.cancel}
        for body in bodies:
            provider.will(200, body)
            result = calls.get(operation, lambda: task.poll().status)()
        return result

    return run


def calling_back(document):
    def run(provider, finch):
        task = provider.start(finch)
        provider.call_back(task, merged(document, {}))
        return task.wait_for_callback().status

    return run


@pytest.mark.parametrize(
    ("wire", "liberty", "read"),
    [
        ("finch_v2", replying("health", {"status": "ok"}), None),
        ("finch_v2", replying("health", {"status": "ready", "version": None}), None),
        ("finch_v2", calling_back(event("expired") | {"status": GONE}), "expired"),
        ("finch_v2", calling_back(event("expired", event_type=GONE)), "expired"),
        ("finch_v2", acceptance(poll_after_ms=GONE), 3000),
        ("finch_v2", replying("answer", VERSION | {"status": "accepted"}), None),
        ("finch_v2", replying("cancel", VERSION | {"status": "canceled"}), "canceled"),
        ("finch_v2", replying("cancel", CANCELED | {"sequence": 3}), "canceled"),
        ("finch_v2", turn(completed_at=GONE), {}),
        ("finch_v2", turn(status="input_required", completed_at=GONE), {"message": "Done."}),
        ("finch_v2", replying("poll", snapshot("input_required", message=MESSAGE)), "input_required"),
        ("finch_v2", replying("poll", snapshot(message=MESSAGE)), "working"),
        ("finch_v2", replying("poll", snapshot(sequence=0)), "working"),
        ("finch_v2", replying("poll", snapshot(), snapshot("expired")), "expired"),
        ("finch_v2", replying("poll", snapshot(sequence=2), snapshot("expired")), "expired"),
        ("agenton_v0", acceptance(protocol_version=GONE), 0),
        ("agenton_v0", replying("poll", snapshot(protocol_version=GONE)), "working"),
        ("agenton_v0", replying("cancel", {"status": "accepted"}), "accepted"),
    ],
)
def test_what_finch_accepts_is_read_but_is_not_the_strict_form(provider, finch, wire, liberty, read):
    with Finch(provider.ready, transport=httpx.MockTransport(provider), on_flaw=as_finch_does) as lenient:
        assert liberty(provider, lenient) == read
    with pytest.raises(Liberty):
        liberty(provider, finch)


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        (replying("health", {"status": "down"}), "field-value"),
        (replying("cancel", CANCELED | {"sequence": "3"}), "field-value"),
        (turn(completed_at="yesterday"), "field-value"),
        (acceptance(protocol_version=GONE), "missing-field"),
        (replying("poll", snapshot("input_required")), "missing-field"),
        (replying("poll", snapshot(invocation_id="any")), "unknown-field"),
        (replying("poll", snapshot("canceled"), snapshot("working")), "final"),
        (replying("poll", snapshot("canceled", 2), snapshot("completed", message=MESSAGE)), "final"),
        (calling_back(event("expired", event_type=GONE) | {"status": GONE}), "missing-field"),
    ],
)
def test_reading_as_finch_does_excuses_nothing_else(provider, breaks, fault, rule):
    lenient = Finch(provider.ready, transport=httpx.MockTransport(provider), on_flaw=as_finch_does)
    with lenient, breaks(rule):
        fault(provider, lenient)


def signed(status):
    return lambda provider: provider.will(status, {"code": "no"})


TROUBLE = {
    "not sent": lambda provider: provider.will_raise(httpx.ConnectError("refused")),
    "no reply": lambda provider: provider.will_raise(httpx.ReadTimeout("timed out")),
    "unsigned 503": lambda provider: provider.will(503, {"code": "no"}, edit=lambda headers: []),
    **{f"signed {status}": signed(status) for status in (422, 429, 500, 502, 503, 504)},
}


@pytest.mark.parametrize(
    ("operation", "trouble", "tries"),
    [
        *(("turn", f"signed {status}", 2) for status in (429, 502, 503, 504)),
        ("turn", "not sent", 2),
        *(("turn", trouble, 1) for trouble in ("no reply", "unsigned 503", "signed 500", "signed 422")),
        ("dispatch", "no reply", 2),
        ("dispatch", "signed 422", 1),
        ("poll", "signed 503", 3),
        ("answer", "not sent", 1),
        ("cancel", "signed 503", 1),
    ],
)
def test_finch_retries_this_often_with_a_new_nonce_and_the_same_key(
    provider, finch, operation, trouble, tries
):
    task = provider.start(finch)
    operations = {
        "turn": lambda: finch.conversation().say("hello"),
        "dispatch": task.send,
        "poll": task.poll,
        "answer": lambda: task.answer("yes"),
        "cancel": task.cancel,
    }
    provider.requests.clear()
    for _ in range(5):
        TROUBLE[trouble](provider)
    with pytest.raises(Violation):
        operations[operation]()
    assert len({request.headers["X-Platform-Nonce"] for request in provider.requests}) == tries
    assert len({request.headers["Idempotency-Key"] for request in provider.requests}) == 1


@pytest.mark.parametrize(
    ("later", "rule"),
    [
        (snapshot(sequence=6, invocation_id="any"), "unknown-field"),
        (snapshot(sequence=0), "field-value"),
        (snapshot("running", 6), "field-value"),
        (snapshot(sequence=6, progress={"percent": 101}), "field-value"),
        (snapshot("failed", 6), "missing-field"),
        (snapshot("completed", 6), "missing-field"),
        (snapshot(sequence=6, merchant_task_id="t2"), "identity"),
        (snapshot(sequence=4), "sequence"),
        (snapshot("completed", 5, message=MESSAGE), "sequence"),
    ],
)
def test_a_snapshot_out_of_shape_or_order_is_refused(provider, finch, breaks, later, rule):
    task = provider.start(finch)
    provider.will(200, snapshot(sequence=5))
    assert task.poll().sequence == 5
    assert provider.requests[-1].url.raw_path == b"/live/tasks/t%2F1"
    provider.will(200, later)
    with breaks(rule):
        task.poll()


def test_a_task_that_has_ended_or_was_canceled_cannot_go_on(provider, finch, breaks):
    ended, canceled = provider.start(finch), provider.start(finch)
    provider.will(200, snapshot("expired"))
    ended.poll()
    provider.will(200, CANCELED)
    canceled.cancel()
    for task in (ended, canceled):
        provider.will(200, snapshot("completed", 2, message=MESSAGE))
        with breaks("final"):
            task.poll()


def test_waiting_for_what_never_comes_is_a_violation(provider, finch, breaks):
    task = provider.start(finch)
    provider.will(200, snapshot())
    with breaks("stalled"):
        task.wait(timeout=0)
    with breaks("stalled"):
        task.wait_for_callback(timeout=0)
