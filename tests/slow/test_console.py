"""The console's chats and tasks, in a browser."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

from finch_devkit.ready import Ready
from tests.console.agent import MARKDOWN, SCRIPT
from tests.console.browser import expect
from tests.console.page import APP, LISTING
from tests.console.running import COMMAND, Dev
from tests.console.screens import ENV, attach, cramped, entry, open_mode, open_pane, order, say, sized
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import page as page
from tests.console.screens import screen as screen
from tests.stack.stand_in import eventually
from tests.tools import free_port


def test_a_conversation_goes_through_a_question_and_outlives_a_reload_of_the_page(page):
    page.keyboard.type("report\n")
    expect(entry(page, "question")).to_contain_text("Which quarter?")
    say(page, "第三季度")
    expect(entry(page, "agent")).to_contain_text("Message 3: 第三季度")
    page.reload()
    say(page, "thanks")
    expect(entry(page, "agent")).to_contain_text("Message 5: thanks")


def test_markup_in_a_reply_a_title_or_a_log_stays_text(page):
    markup = f'{SCRIPT}<img src="x" onerror="document.title = 1">'
    say(page, markup)
    expect(entry(page, "agent").locator(".said")).to_have_text(f"Message 1: {markup}")
    page.locator(".row.log summary", has_text="heard <script>").click()
    expect(page.locator(".row[open] pre")).to_have_text(f"heard {markup}")
    expect(page.locator("#title")).to_contain_text("<script>")
    assert page.locator("body script, img[src=x]").count() == 0
    assert page.title() == "Finch agent console"


def test_a_task_takes_a_file_asks_a_question_and_delivers_a_file(page):
    open_mode(page, "Task")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Attach files").click()
    chooser.value.set_files({"name": "笔记.txt", "mimeType": "text/plain", "buffer": b"a wren"})
    say(page, "Write it up")
    expect(entry(page, "question")).to_contain_text("Formal or casual?")
    expect(entry(page, "buyer")).to_contain_text("笔记.txt")
    expect(page.locator("#status")).to_have_text("needs an answer")
    say(page, "formal")
    expect(entry(page, "file").get_by_role("heading")).to_have_text("formal")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download report.md").click()
    assert download.value.suggested_filename == "report.md"
    assert download.value.path().read_text() == "# formal\nA WREN"

    page.get_by_label("Only this task").check()
    page.get_by_role("radio", name="Callbacks").check()
    page.locator("#search").fill("task.completed")
    page.locator(".row:visible > summary").click()
    expect(page.locator(".row[open]")).to_contain_text("Your report is attached.")


def test_a_task_shows_live_progress_is_canceled_and_is_run_again(page):
    open_mode(page, "Task")
    say(page, "nap")
    expect(entry(page, "step")).to_have_text("Reading25%")
    expect(page.get_by_role("progressbar")).to_have_js_property("value", 25)
    page.get_by_role("button", name="Cancel task").click()
    expect(page.locator("#status")).to_have_text("canceled")
    expect(page.locator("#composer")).to_be_hidden()
    page.get_by_role("button", name="Run again").click()
    expect(page.locator("#history a", has_text="nap")).to_contain_text(["working", "canceled"])


def test_html_and_svg_results_are_previewed_and_opened_without_running(page):
    open_mode(page, "Generation")
    page.get_by_role("button", name="Options").click()
    page.get_by_label("Quantity", exact=True).fill("2")
    say(page, "draw")
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("A page")
    expect(page.get_by_role("img", name="dot.svg")).to_have_js_property("naturalWidth", 80)
    for name, content in (("page.html", "h1"), ("dot.svg", "circle")):
        with page.context.expect_page() as opened:
            page.get_by_role("link", name=f"Open {name}").click()
        opened.value.wait_for_load_state()
        expect(opened.value.locator(content)).to_be_visible()
        assert opened.value.title() != "ran"


def test_a_refused_order_keeps_its_draft(page):
    page.get_by_role("button", name="Options").click()
    page.get_by_label("Parameters", exact=True).fill("{oops")
    say(page, "a long thought")
    expect(page.locator("#mistake")).to_contain_text("not JSON")
    open_mode(page, "Task")
    expect(page.get_by_label("Parameters", exact=True)).to_have_value("")
    open_mode(page, "Chat")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("a long thought")


def test_tracebacks_and_bad_health_are_shown_and_a_save_is_picked_up(page, dev):
    say(page, "crash")
    expect(entry(page, "failed")).to_contain_text("LookupError: no such bird")
    dev.save("app.py", "\nmissing()", until="does not load")
    expect(page.locator("#alerts")).to_contain_text('app.py", line 2')
    dev.save("app.py", APP.replace("Message", "Note").replace('== "down"', "is None"))
    expect(page.locator("#alerts")).to_be_empty()
    say(page, "mended")
    expect(entry(page, "agent")).to_contain_text("Note 2: mended")
    page.get_by_role("button", name="Check health").click()
    expect(page.locator("#alerts")).to_contain_text("the perch fell")
    dev.save("app.py", APP)


def test_a_narrow_screen_is_used_by_keyboard_and_nothing_overflows(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.keyboard.type("w" * 90 + "\n")
    expect(entry(page, "agent")).to_be_visible()
    for _ in range(4):
        page.keyboard.press("Tab")
    for pane in ("#steps", "#timeline", "#past", "#buyer"):
        page.keyboard.press("ArrowRight")
        expect(page.locator(pane)).to_be_visible()
        for each in ("html", pane, "#stage", "#rows"):
            assert page.locator(each).evaluate("each => each.scrollWidth <= each.clientWidth"), each


@sized
def test_markdown_is_drawn_with_no_html_and_no_fetch_and_has_a_switch_to_its_source(page):
    say(page, "markdown")
    reply = entry(page, "agent")
    expect(reply.get_by_role("heading")).to_have_text("Finches")
    expect(reply.get_by_role("cell")).to_have_text(["Goldfinch", "16"])
    assert [link.get_attribute("href") for link in reply.get_by_role("link").all()] == [
        "https://example.com/a?page=2&sort_key=name",
        "https://example.com/chart.png",
    ]
    assert reply.locator("img").count() == 0
    expect(reply).to_contain_text("We do not know how Finch shows it")
    reply.get_by_role("button", name="Source").click()
    assert reply.locator("pre:visible").inner_text().strip() == MARKDOWN.strip()
    expect(reply.get_by_role("heading")).to_be_hidden()


@sized
def test_a_reload_keeps_a_message_its_file_a_half_typed_answer_and_the_filters(page):
    open_mode(page, "Task")
    page.locator("#text").fill("Write it up")
    attach(page, "notes.txt")
    page.wait_for_function("() => Object.values(sessionStorage).join().includes('session')")
    open_pane(page, "Timeline")
    page.get_by_role("radio", name="Logs").check()
    page.locator("#search").fill("wren")
    page.reload()
    expect(page.get_by_role("radio", name="Logs")).to_be_checked()
    expect(page.locator("#search")).to_have_value("wren")
    open_pane(page, "Buyer")
    page.get_by_role("button", name="Start task").click()
    expect(entry(page, "question")).to_be_visible()
    page.locator("#text").fill("form")
    page.reload()
    expect(page.locator("#text")).to_have_value("form")
    page.get_by_role("button", name="Answer").click()
    expect(entry(page, "file").locator(".prose")).to_have_text("formA WREN")


@sized
def test_what_is_added_during_a_send_is_the_start_of_the_next_message(page):
    held = []
    page.route("**/threads", lambda route: held.append(route))
    say(page, "first")
    page.keyboard.type("second")
    attach(page, "late.txt")
    eventually(lambda: page.title() and held)[0].continue_()
    expect(entry(page, "agent")).to_contain_text("Message 1: first")
    expect(page.locator("#text")).to_have_value("second")
    expect(page.locator("#attached")).to_contain_text("late.txt")
    expect(entry(page, "buyer")).not_to_contain_text("late.txt")


@sized
def test_a_replaced_folder_is_loaded_and_watched_and_a_bad_env_is_no_good_reload(page, dev, tmp_path):
    state = page.locator("#agent-state")
    shutil.copytree(dev.agent, other := tmp_path / "other")
    (other / "app.py").write_text(APP.replace("Message", "Other"), "utf-8")
    shutil.rmtree(dev.agent)
    expect(page.locator("#alerts")).to_contain_text("app.py is gone")
    expect(state).to_have_text("broken")
    shutil.copytree(other, dev.agent)
    expect(state).to_have_text(re.compile("^loaded"))
    say(page, "hello")
    expect(entry(page, "agent")).to_contain_text("Other 1: hello")
    dev.save(".env", "oops")
    dev.save("app.py", APP)
    expect(state).to_have_text("partly loaded")
    expect(page.locator("#alerts")).to_contain_text("Line 1 of")
    dev.save(".env", ENV)
    expect(page.locator("#alerts")).to_be_empty()


@sized
def test_an_answer_to_a_question_that_timed_out_does_not_go_to_the_next(page):
    for _ in range(5):  # On a slow machine, the first question may be over before a key is pressed.
        order(page, "colour")
        expect(entry(page, "question")).to_be_visible()
        page.locator("#text").fill("red")
        if not entry(page, "closed").count():
            break
    expect(entry(page, "question").locator("strong").last).to_have_text("size")
    expect(entry(page, "closed")).to_contain_text("It timed out")
    page.keyboard.press("Enter")
    expect(page.locator("#mistake")).to_contain_text("timed out")
    expect(page.locator("#text")).to_have_value("red")
    say(page, "large")
    expect(entry(page, "agent")).to_contain_text("colour= size=large")


@cramped
def test_a_slow_double_click_on_run_again_cancels_nothing_and_a_day_reads_as_hours(page):
    order(page, "nap", seconds=86_000)
    expect(page.locator("#deadline")).to_have_text(re.compile(r"23 h 5\d min left"))
    page.get_by_role("button", name="Cancel task").click()
    again, first = page.get_by_role("button", name="Run again"), page.locator("#mark").inner_text()
    expect(again).to_be_enabled()
    box = again.bounding_box()
    again.click()
    expect(page.locator("#mark")).not_to_have_text(first)
    expect(page.get_by_role("button", name="Cancel task")).to_be_enabled()
    assert again.bounding_box() == box and again.is_disabled()


@cramped
def test_a_models_name_is_shown_and_a_reply_that_is_out_of_sight_gives_a_cue(page):
    say(page, "long")
    expect(entry(page, "agent")).to_be_visible()
    # A script's scroll is reported a frame late, and any news in that frame would scroll to the end again.
    page.locator("#stage").evaluate(
        "stage => { stage.scrollTo(0, 0); stage.dispatchEvent(new Event('scroll')) }"
    )
    say(page, "model")
    page.get_by_role("button", name="New reply").click()
    expect(entry(page, "failed")).to_be_in_viewport()
    expect(entry(page, "failed")).to_contain_text("there is no gpt-4.1-mini for [secret]")
    expect(page.locator("#news")).to_be_hidden()


@sized
def test_not_answering_ends_with_the_outage(page):
    page.route("**/console/{feed,threads}*", lambda route: route.abort())
    page.get_by_role("button", name="Check health").click()  # Its news ends the poll that was waiting.
    expect(page.locator("#alerts")).to_contain_text("not answering")
    say(page, "hello")
    expect(page.locator("#mistake")).to_contain_text("not answering")
    with page.expect_request("**/feed*") as first:
        page.unroute_all()
    assert "now=1" in first.value.url
    expect(page.locator("body")).not_to_contain_text("not answering")
    expect(page.locator("#text")).to_have_value("hello")


@cramped
def test_a_full_composer_covers_nothing_and_can_be_sent(page):
    page.set_viewport_size({**page.viewport_size, "height": 480})
    page.get_by_role("button", name="Options").click()
    page.locator("#text").fill("line\n" * 20)
    attach(page, "notes.txt")
    composer, panes = (page.locator(each).bounding_box() for each in ("#composer", "#panes"))
    assert composer["y"] + composer["height"] <= (panes["y"] if panes else 480)
    expect(page.locator("#send")).to_be_in_viewport(ratio=1)


@sized
def test_an_offer_gives_its_form_and_terms(page, dev):
    dev.save("listing.toml", LISTING)
    open_mode(page, "Task")
    expect(page.get_by_label("topic")).to_have_value("Beaks")
    page.get_by_label("pages").fill("9")
    page.reload()
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#mistake")).to_contain_text("pages")
    page.get_by_label("pages").fill("2")
    page.get_by_role("button", name="Start task").click()
    told = {"form": {"topic": "Beaks", "pages": 2}, "offer": "brief-1"}
    assert json.loads(entry(page, "agent").locator("pre").inner_text()) == told
    open_mode(page, "Task")
    page.get_by_label("Offer", exact=True).select_option("No questions")
    say(page, "write")
    expect(entry(page, "breach")).to_contain_text("'No questions' allows 0")
    expect(page.locator("#deadline")).to_have_text(re.compile(r"^[3-5]:\d\d left"))
    dev.save("listing.toml", "")


def test_the_example_listing_drives_the_console_and_try(page, dev, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "three-offers"
    for name in ("listing.toml", "app.py"):
        dev.save(name, (example / name).read_text("utf-8"))
    say(page, "budget, dates")
    expect(entry(page, "agent")).to_contain_text("budget; dates")
    expect(entry(page, "buyer")).to_contain_text("Talk it over")
    open_mode(page, "Task")
    page.get_by_label("minutes").fill("30")
    page.get_by_role("button", name="Start task").click()
    expect(entry(page, "question")).to_be_visible()
    say(page, "a, b")
    expect(entry(page, "agent")).to_contain_text("Next year's budget: 2 items of 15 minutes.")
    open_mode(page, "Generation")
    say(page, "Ada")
    expect(page.get_by_role("img", name="card-1.svg")).to_be_visible()

    command = [COMMAND[0], "try", "--ready-file", dev.ready_file, "--save-to", tmp_path]
    pack = ["--offer", "Meeting pack", '{"topic": "Beaks"}']
    for arguments in (["hello"], pack, ["--offer", "Name cards", "Ada"]):
        subprocess.run([*command, *arguments], input=b"a, b\n", check=True, timeout=120)
    assert {path.name for path in tmp_path.iterdir()} == {"agenda.md", "timetable.csv", "card-1.svg"}
    dev.save("listing.toml", "")
    dev.save("app.py", APP)


@sized
def test_a_page_opened_during_start_up_waits_and_a_second_dev_gives_the_ready_file_back(page, dev, tmp_path):
    first = dev.ready()
    port = free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with contextlib.closing(Dev(tmp_path, APP, port=port, ready_file=dev.ready_file)):
        eventually(listening, 120)
        assert page.goto(f"http://127.0.0.1:{port}/console/").ok
        eventually(lambda: Ready.read(dev.ready_file) != first)
    assert dev.ready() == first


@cramped
def test_a_long_traceback_shows_its_error_and_no_row_of_carets(page):
    say(page, "deep")
    trace = entry(page, "failed").locator("pre")
    expect(trace).to_contain_text("KeyError: 'seed'")
    assert "^^" not in trace.inner_text()
    assert trace.evaluate("""(box) => {
        const text = new Range();
        text.selectNodeContents(box);
        return box.scrollHeight > box.clientHeight
            && text.getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom;
    }""")
