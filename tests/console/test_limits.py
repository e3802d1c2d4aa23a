"""The console's parts that need no running stack."""

import re
import traceback
from datetime import UTC, datetime

import pytest

from finch_agent.durable.handlers import call
from finch_agent.redaction import Secrets
from finch_devkit.console import markdown
from finch_devkit.console.feed import KEPT_ERRORS, KEPT_ROWS, Feed
from finch_devkit.console.files import LARGEST_UPLOAD, File, Files
from finch_devkit.console.guard import Refusal
from finch_devkit.console.replies import STATIC
from finch_devkit.console.timeline import LONGEST_TEXT, Timeline
from finch_devkit.stack import Record
from finch_devkit.stack.display import details


def everything(feed):
    return feed.since("an earlier session", 10**9, 0)["items"]


def test_a_flood_of_logs_drops_old_rows_and_no_result():
    feed = Feed()
    feed.put("entry", text="result")
    for n in range(KEPT_ROWS + 5):
        feed.put("row", text=n)
    assert [item["text"] for item in everything(feed)] == ["result", *range(5, KEPT_ROWS + 5)]


def test_a_flood_drops_no_error_until_there_are_too_many_of_those():
    feed = Feed()
    for n in range(KEPT_ERRORS + 1 + 2 * KEPT_ROWS):
        feed.put("row", text=n, severity="error" * (n <= KEPT_ERRORS))
    kept = [item["text"] for item in everything(feed)]
    assert kept[:KEPT_ERRORS] == list(range(1, KEPT_ERRORS + 1)) and len(kept) == KEPT_ERRORS + KEPT_ROWS


def test_a_long_line_is_cut_without_leaving_half_a_secret():
    feed, secrets = Feed(), Secrets()
    secrets.add({"KEY": "sk-0123456789"})
    line = "x" * (LONGEST_TEXT - 8) + "sk-0123456789" + "y" * LONGEST_TEXT
    Timeline(feed, secrets.for_screen).log(Record("worker", datetime.now(UTC), line, None))
    [row] = everything(feed)
    assert "sk-0" not in row["text"] and "y" * 10 not in row["text"] and "not shown" in row["text"]


def test_an_upload_past_the_limit_is_refused_and_not_kept(tmp_path):
    with pytest.raises(Refusal, match="100 MiB"):
        Files(tmp_path).upload("film.mp4", bytes(LARGEST_UPLOAD + 1))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("media_type", "served"),
    [
        ("text/html", "text/html; charset=utf-8"),
        ("image/svg+xml", "image/svg+xml"),
        ("text/javascript", "text/plain; charset=utf-8"),
        ("application/xhtml+xml", "text/plain; charset=utf-8"),
        ("application/ecmascript", "application/octet-stream"),
        ("video/mp4,text/html", "application/octet-stream"),
    ],
)
def test_no_result_is_served_so_that_it_could_run(tmp_path, media_type, served):
    (path := tmp_path / "result").write_text("<script></script>")
    files = Files(tmp_path)
    headers = dict(files.serve(files.offer(File("result", media_type, path))["id"], None).headers)
    assert headers["Content-Type"] == served
    assert headers["Content-Security-Policy"].startswith("sandbox; default-src 'none';")


def test_every_file_that_the_page_names_is_its_own():
    sources = "\n".join(path.read_text("utf-8") for path in STATIC.values())
    named = re.findall(r'(?:from |src=|href=)"(?:\./|static/)?([^"#]+)"', sources)
    assert {*named, "index.html", "watch.html"} == set(STATIC)


def test_a_traceback_keeps_the_frames_of_a_project_that_has_the_runtimes_name():
    ours = '  File "/finch_agent/layers/runtime/finch_agent/sdk/calling.py", line 9, in call\n    run()\n'
    theirs = (
        '  File "/finch_agent/agent/app.py", line 2, in chat\n    get()\n  File "/httpx/_api.py", line 5\n'
    )
    assert details({"cause": ours + theirs}) == {"cause": theirs}
    assert details({"cause": ours}) == {"cause": ours}
    assert details({"cause": f"{ours}finch_agent.errors.Fail: too few\n"}) == {"cause": "too few"}


def test_a_printed_traceback_is_one_row_with_its_chain_while_another_order_prints():
    try:
        try:
            {}["a"]
        except KeyError as error:
            raise OSError("b") from error
    except OSError:
        printed = traceback.format_exc().rstrip()
    feed = Feed()
    timeline = Timeline(feed, str)
    for line in [*printed.splitlines() * 2, "after"]:
        timeline.log(Record("worker", datetime.now(UTC), line, None, ("mine",)))
        timeline.log(Record("worker", datetime.now(UTC), "other", None, ("theirs",)))
    mine = [(row["text"], row["gist"], row["level"]) for row in everything(feed) if row["ids"] == ["mine"]]
    assert mine == [(printed, "OSError: b", "error")] * 2 + [("after", "", "print")]


@pytest.mark.parametrize(
    "text",
    ["Plain words,\nand 2 * 3.", "<b>bold</b>", "- " * 12 + "deep", "# long\n" * 20_000],
    ids=["plain", "html", "deep", "long"],
)
def test_text_that_is_plain_or_too_large_to_draw_is_not_markdown(text):
    assert markdown.render(text) is None


def test_an_exception_that_the_agent_only_logged_is_not_given_as_a_cause():
    timeline, entry = Timeline(Feed(), str), {"level": "ERROR", "message": "failed", "invocation_id": "i"}
    for more in ({"cause": "real"}, {"cause": "caught", "logger": "app"}):
        timeline.log(Record("worker", datetime.now(UTC), "", entry | more))
    assert timeline.take_cause("i") == "real"


def test_a_markdown_link_leads_only_out_of_the_console():
    assert markdown.render("[a](files/1)") == [["p", {}, ["span", {"title": "files/1"}, "a"]]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_markdown_file_as_windows_saves_it_keeps_its_first_heading(tmp_path, encoding):
    files = Files(tmp_path)
    file = files.upload("NOTES.MD", "\ufeff# 雀\r\n".encode(encoding))
    assert files.beginning(file["id"])["markdown"] == [["h1", {}, "雀"]]


def test_an_exception_group_is_one_row_without_our_frames_and_its_gist_is_the_error_inside():
    def fail():
        raise KeyError("beak")

    try:
        try:
            call(fail)
        except KeyError as error:
            raise ExceptionGroup("two branches", [error]) from None
    except ExceptionGroup:
        printed = traceback.format_exc().rstrip()
    timeline = Timeline(feed := Feed(), str)
    for line in [*printed.splitlines(), "after"]:
        timeline.log(Record("worker", datetime.now(UTC), line, None))
    timeline.log(
        Record("worker", datetime.now(UTC), "", {"level": "ERROR", "message": "m", "cause": printed})
    )
    whole, after, logged = everything(feed)
    assert (whole["text"], whole["level"], after["level"]) == (printed, "error", "print")
    assert whole["gist"] == logged["gist"] == "KeyError: 'beak'"
    assert "handlers.py" in printed and "handlers.py" not in logged["fields"]["cause"]
    assert 'raise KeyError("beak")' in logged["fields"]["cause"]
