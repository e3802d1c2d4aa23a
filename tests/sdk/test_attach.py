"""Files for the buyer."""

from contextlib import suppress

import pytest

from finch_agent import Fail, current_task, saved
from finch_agent.adapters.filenames import media_type_of, safe_filename
from finch_agent.errors import Misuse
from tests.world import Fault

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


def test_the_run_that_replies_uploads_its_own_files_and_those_of_the_steps_that_it_skipped(world, agent):
    versions = iter(["first", "second"])

    @agent.task
    def job(task):
        task.attach("outside.txt", version := next(versions))
        task.step("write", task.attach, "inside.txt", "inside")
        task.sleep("nap", 1)
        assert not world.finch.puts
        return version

    ending = world.ending(world.start(slots=2))
    assert [each["filename"] for each in ending["artifacts"]] == ["outside.txt", "inside.txt"]
    assert (said(ending), list(world.finch.puts.values())) == ("second", [[b"second"], [b"inside"]])


def said(ending):
    return ending["message"]["content"][0]["text"]


def test_a_later_file_replaces_the_earlier_and_needs_no_slot_of_its_own(finch, agent):
    @saved
    def write(text: str) -> None:
        current_task().attach("bill.txt", text)

    agent.task(lambda task: write("$900") or write(task.ask("sum", "How much?").text))
    assert finch.task("go", outputs={"max_items": 1}).answer("$90").files == {"bill.txt": b"$90"}


@pytest.mark.parametrize("nested", [False, True], ids=["after a pause", "on the spot"])
def test_the_files_of_a_try_that_was_rejected_are_not_delivered(finch, agent, nested):
    drafts = iter(["bad", "good"])

    def write(task):
        task.attach("report.txt", draft := next(drafts))
        task.attach(f"{draft}.txt", draft)
        if draft == "bad":
            raise ValueError

    def checked(task):
        task.step("write", write, task, retries=1)

    agent.task(lambda task: task.step("outer", checked, task) if nested else checked(task))
    assert finch.task("go").files == {"report.txt": b"good", "good.txt": b"good"}


def test_a_loop_round_a_step_that_raised_drops_that_trys_files(world, agent):
    drafts = iter(["bad", "good"])

    def write(task):
        task.attach(f"{(draft := next(drafts))}.txt", draft)
        return {"good": "Written"}[draft]

    @agent.task
    def job(task):
        while True:
            with suppress(KeyError):
                return task.step("write", write, task)

    assert [each["filename"] for each in world.ending(world.start(slots=2))["artifacts"]] == ["good.txt"]


def test_every_check_of_a_wait_for_may_attach(finch, agent):
    pages = ["1", "2", "3"]

    def collect(task):
        task.attach(f"{pages[0]}.txt", pages.pop(0))
        return None if pages else "All attached"

    agent.task(lambda task: task.wait_for("pages", collect, task))
    assert finch.task("go").files == {"1.txt": b"1", "2.txt": b"2", "3.txt": b"3"}


def test_after_a_death_in_an_upload_the_reply_still_describes_the_file(world, agent, ran):
    @agent.task
    def job(task):
        ran.append(draft := f"draft {len(ran) + 1}")
        task.attach("report.txt", draft)
        return draft

    world.fail(lambda call: call.operation == "PUT", Fault.DEATH)
    assert (said(world.ending(world.start())), ran) == ("draft 1", ["draft 1"])
    assert list(world.finch.puts.values()) == [[b"draft 1"] * 2]


def test_a_turn_that_is_sent_again_keeps_its_reply_file_and_memory_together(world, agent, ran):
    @agent.conversation
    def chat(turn):
        if "sent" in turn.memory:
            return turn.memory["sent"]
        ran.append(draft := f"draft {len(ran) + 1}")
        turn.attach("quote.txt", draft)
        turn.memory["sent"] = draft
        return draft

    order, world.finch.upload_status = world.finch.order("conversation", seconds=90), lambda: 503
    assert world.dispatch(order).status == 503
    world.finch.upload_status = lambda: None
    assert (said(world.dispatch(order).json), list(world.finch.puts.values())) == ("draft 1", [[b"draft 1"]])
    assert (said(world.dispatch(world.finch.order("conversation")).json), len(ran)) == ("draft 1", 2)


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
        ("报告.pdf", "BaoGao.pdf"),
        ("Отчёт Straße.md", "Otchet-Strasse.md"),
        ("Re\u0301sume\u0301.md", "Resume.md"),
        ("简历．ｐｄｆ", "JianLi.pdf"),
        ("文件/2024／10 ½.md", "2024-10-1-2.md"),
        ("？\udcff.pdf", "file-2.pdf"),
        ("上" * 190 + ".md", "Shang" * 20 + ".md"),
        ("../up/C:\\in\\it.txt", "it.txt"),
        ("a\r\nb: c.txt", "a-b-c.txt"),
        ("x" * 190 + ".md", "x" * 100 + ".md"),
    ],
)
def test_the_file_name_is_safe_ascii_and_keeps_its_extension(name, sent):
    assert safe_filename(name, taken=["file.pdf"]) == sent


def test_names_that_sound_alike_are_told_apart(finch, agent):
    @agent.task
    def job(task):
        for n, name in enumerate(["out/山西.md", "陕西.md", "\udcff.md"]):
            task.attach(name, str(n))

    done = finch.task("go")
    assert done.files == {"ShanXi.md": b"0", "ShanXi-2.md": b"1", "file.md": b"2"}
    assert done.text == "ShanXi.md (山西.md), ShanXi-2.md (陕西.md), file.md"


def test_a_reply_that_was_settled_under_other_file_names_keeps_them(world, agent, monkeypatch):
    agent.task(lambda task: task.attach("上海.md", "一") or task.attach("北京.md", "二"))

    def at_the_upload(call):
        if call.operation == "PUT":
            monkeypatch.undo()
        return call.operation == "PUT"

    monkeypatch.setattr("finch_agent.adapters.filenames.transliterated", lambda name: "")
    world.fail(at_the_upload, Fault.DEATH)
    ending = world.ending(world.start(slots=2))
    assert [each["filename"] for each in ending["artifacts"]] == ["file.md", "file-2.md"]
    assert [each[-1].decode() for each in world.finch.puts.values()] == ["一", "二"]


@pytest.mark.parametrize(
    ("job", "mend"),
    [
        (lambda task: task.attach("a.json", {}), r"bytes, text or a pathlib\.Path"),
        (lambda task: task.attach("a.mp4", b"x", "video/*"), "one concrete type"),
        (lambda task: task.attach(task.tmp / "a.txt", b"x"), "name must be a string"),
        (lambda task: task.attach("a.txt", task.tmp / "a"), "There is no file at"),
    ],
)
def test_misuse_says_how_to_mend_it(finch, agent, job, mend):
    agent.task(job)
    with pytest.raises(Misuse, match=mend):
        finch.task("go")
