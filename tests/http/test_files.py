"""Uploads to Finch's slots, and the buyer's files. The simulator checks each report against the bytes."""

import pytest

from finch_devkit.simulator import Attachment, Fault, Outputs

ONE_FILE = Outputs(min_items=1, max_items=1)


def uploads(provider):
    return [each for each in provider.traffic if each.kind == "upload"]


def test_a_generation_uploads_its_quantity_to_wildcard_slots(provider, finch):
    task = finch.generation("hello", offer_id="birds", quantity=2, outputs=Outputs(("video/*",)))
    files = task.wait_for_callback("completed").files
    assert [(file.filename, file.media_type) for file in files] == [
        (f"BaoGao-v{n}.mp4", "video/mp4") for n in (0, 1)
    ]
    current = provider.ready.wire == "finch_v2"
    for upload, file in zip(uploads(provider), files, strict=True):
        assert upload.status == (204 if current else 200)
        assert upload.request_headers.get("X-Finch-Artifact-Filename") == (file.filename if current else None)
        assert "X-Agent-Signature" not in upload.request_headers


def test_a_file_goes_to_the_slot_that_takes_its_type(finch):
    body = finch.build("conversation_turn", "hello", outputs=Outputs(min_items=1, max_items=2))
    body["artifact_uploads"][0]["allowed_media_types"] = ["image/png"]
    assert finch.turn(body).body["artifacts"][0]["slot_id"] == body["artifact_uploads"][1]["slot_id"]


@pytest.mark.parametrize(
    ("slot", "limit"),
    [({"max_bytes": 4}, "allows 4 bytes"), ({"expires_at": "2020-01-01T00:00:00Z"}, "expired")],
)
def test_a_file_that_its_slot_cannot_take_fails_the_call_and_is_not_sent(provider, finch, slot, limit):
    body = finch.build("conversation_turn", "hello", outputs=ONE_FILE)
    body["artifact_uploads"][0].update(slot)
    error = finch.turn(body).error
    assert error["code"] == "output_rejected"
    assert limit in error["message"]
    assert uploads(provider) == []


def test_a_refused_upload_is_never_reported_as_completed(finch):
    with finch.inject(Fault("upload", status=409)):
        assert finch.conversation(outputs=ONE_FILE).say("hello").error["code"] == "upload_failed"


def test_a_409_on_a_repeated_put_means_that_the_first_one_arrived(provider, finch):
    with (
        finch.inject(Fault("upload", drop=True, after=True, times=1)),
        finch.inject(Fault("upload", status=409)),
    ):
        reply = finch.conversation(outputs=ONE_FILE).say("hello")
    assert [upload.status for upload in uploads(provider)] == [0, 409]
    assert reply.files[0].read() == b"\x00\xff\r\n0"


def test_a_legacy_upload_needs_a_receipt_that_matches(on_wire):
    finch = on_wire("agenton_v0").finch
    with finch.inject(Fault("upload", status=200, after=True)):
        assert "receipt" in finch.conversation(outputs=ONE_FILE).say("hello").error["message"]


@pytest.mark.parametrize("stated", [{"bytes": 2}, {"bytes": 4}, {"sha256": "0" * 64}], ids=str)
def test_an_input_file_is_checked_against_its_length_and_hash(finch, stated):
    body = finch.build("conversation_turn", "hello", Attachment(b"abc", "text/plain"))
    body["input"]["content"][1]["metadata"].update(stated)
    assert finch.turn(body).error["code"] == "input_corrupt"


def test_an_input_file_that_is_gone_fails_with_a_message(finch):
    with finch.inject(Fault("download", status=404)):
        error = finch.conversation().say(Attachment(b"abc", "text/plain")).error
    assert error["code"] == "input_unavailable"
