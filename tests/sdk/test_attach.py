"""Files for the buyer."""

from contextlib import suppress

import pytest

from finch_agent import Fail
from finch_agent.errors import Misuse
from finch_agent.adapters.filenames import media_type_of, safe_filename

MIB = 2**20
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"


@pytest.mark.parametrize("mode", ["conversation", "task"])
def test_bytes_text_and_paths_arrive_in_order_and_stand_in_for_a_message(finch, agent, mode):
    def deliver(call):
        (call.tmp / "source").write_bytes(b"disk")
        call.attach("c.bin", b"\xff")
        call.attach("b.txt", "雀\r\n")
        call.attach("a.txt", call.tmp / "source")

    getattr(agent, mode)(deliver)
    done = getattr(finch, mode)("go")
    assert done.files == {"c.bin": b"\xff", "b.txt": "雀\r\n".encode(), "a.txt": b"disk"}
    assert done.text == "c.bin, b.txt, a.txt"


def test_a_name_is_uploaded_once_inside_a_step_or_outside(world, agent):
    versions = iter(["first", "second"])

    @agent.task
    def job(task):
        task.attach("outside.txt", next(versions))
        task.step("write", task.attach, "inside.txt", "inside")
        task.sleep("nap", 1)
        return "done"

    ending = world.ending(world.start(slots=2))
    assert [each["filename"] for each in ending["artifacts"]] == ["outside.txt", "inside.txt"]
    assert list(world.finch.puts.values()) == [[b"first"], [b"inside"]]


def test_a_file_takes_the_narrowest_slot_that_fits(world, agent):
    agent.task(lambda task: task.attach("a.md", "a") or task.attach("b.txt", "b"))
    order = world.finch.order(slots=2)
    wide, narrow = order["artifact_uploads"]
    narrow["allowed_media_types"] = ["text/markdown"]
    ending = world.ending(world.dispatch(order).json["merchant_task_id"])
    assert [each["slot_id"] for each in ending["artifacts"]] == [narrow["slot_id"], wide["slot_id"]]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"max_items": 1}, "b.pdf cannot be attached: this Offer allows 1 file(s)"),
        ({"allowed_media_types": ["text/*"]}, "b.pdf is application/pdf, but this Offer allows text/*"),
        ({"max_bytes_per_asset": 2 * MIB}, "b.pdf is 2.5 MB, but this Offer allows 2 MB per file"),
        ({"max_total_bytes": 3 * MIB}, "b.pdf brings the files to 3.5 MB, but this Offer allows 3 MB in all"),
        ({"min_items": 3}, "This Offer needs 3 file(s), but the agent attached 2."),
    ],
)
def test_a_broken_limit_is_named_and_fails_the_call(finch, agent, outputs, message):
    agent.task(lambda task: task.attach("a.txt", bytes(MIB)) or task.attach("b.pdf", bytes(5 * MIB // 2)))
    failed = finch.task("go", outputs=outputs)
    assert (failed.status, str(failed.error)) == ("failed", f"output_rejected: {message}")


def test_a_refused_file_uses_no_slot_and_outputs_says_what_would_do(finch, agent):
    @agent.task
    def job(task):
        with suppress(Fail):
            task.attach("report.pdf", b"%PDF")
        task.attach("report.md", "12345")
        return [task.outputs.allows("application/pdf"), task.outputs.allows("Text/Markdown; charset=utf-8")]

    outputs = {"max_items": 1, "allowed_media_types": ["text/*"], "max_bytes_per_asset": 5}
    done = finch.task("go", outputs=outputs)
    assert (done.data, list(done.files)) == ([False, True], ["report.md"])


def test_a_generation_needs_its_quantity_of_files_and_no_message(finch, agent):
    agent.generation(lambda task: task.attach("1.png", b"1") or task.attach("2.png", b"2"))
    assert [finch.generation("go", quantity=n).status for n in (1, 2, 3)] == ["failed", "completed", "failed"]
    assert finch.generation("go", quantity=2).text == ""


@pytest.mark.parametrize(
    ("name", "given", "is_text", "media_type"),
    [
        ("CV.DOCX", None, False, DOCX),
        ("简历．ｐｄｆ ", None, False, "application/pdf"),
        ("notes", None, True, "text/plain"),
        ("blob.xyz1", None, False, "application/octet-stream"),
        ("a.txt", "Text/CSV; charset=utf-8", True, "text/csv"),
    ],
)
def test_the_media_type_is_concrete(name, given, is_text, media_type):
    assert media_type_of(name, given, is_text) == media_type


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("Résumé (final).docx", "Resume-final.docx"),
        ("报告.pdf", "file-2.pdf"),
        ("../up/C:\\in\\it.txt", "it.txt"),
        ("a\r\nb: c.txt", "a-b-c.txt"),
        ("x" * 190 + ".md", "x" * 100 + ".md"),
    ],
)
def test_the_file_name_is_safe_ascii_and_keeps_its_extension(name, sent):
    assert safe_filename(name, taken=["file.pdf"]) == sent


@pytest.mark.parametrize(
    ("job", "mend"),
    [
        (lambda task: task.attach("a.json", {}), r"bytes, text or a pathlib\.Path"),
        (lambda task: task.attach("a.mp4", b"x", "video/*"), "one concrete type"),
        (lambda task: task.attach(task.tmp / "a.txt", b"x"), "name must be a string"),
        (
            lambda task: task.step("w", (task.tmp / "a").touch) or task.attach("a.txt", task.tmp / "a"),
            "attach it in that same step",
        ),
    ],
)
def test_misuse_says_how_to_mend_it(finch, agent, job, mend):
    agent.task(job)
    with pytest.raises(Misuse, match=mend):
        finch.task("go")
