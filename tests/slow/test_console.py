"""The console in headless Chromium, on a running `finch-agent dev`.

In one file, so that all share one browser and one `dev`. `sized` runs a test at desktop and phone widths.
CI runs the phone's only for a test of where things lie on the screen, which is marked `cramped`.
"""

import contextlib
import json
import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from finch_devkit.ready import Ready
from tests.console.agent import MARKDOWN, SCRIPT
from tests.console.browser import chromium, expect
from tests.console.page import APP, KEY, LISTING
from tests.console.running import COMMAND, Dev
from tests.long import long_except
from tests.saving.shop import serving
from tests.stack.stand_in import eventually
from tests.tools import free_port

ENV = f"MY_KEY={KEY}\nMODEL=gpt-4.1-mini\n"
SCREENS = {"desktop": {"width": 1280, "height": 760}, "phone": {"width": 375, "height": 667}}
sized = pytest.mark.parametrize("screen", long_except(SCREENS, "desktop"))
cramped = pytest.mark.parametrize("screen", SCREENS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def dev(tmp_path_factory, browser):
    with contextlib.closing(Dev(tmp_path_factory.mktemp("console"), APP, ENV)) as running:
        yield running


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def page(browser, dev, screen):
    """No test may throw in the page, run a script of the agent's, or fetch from anywhere else."""
    url, faults = dev.ready().console_url, []
    with browser.new_context(viewport=SCREENS[screen]) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: line.text == "a script ran" and faults.append(line.text))
        context.on("request", lambda request: "/console/" in request.url or faults.append(request.url))
        page = context.new_page()
        page.goto(url)
        expect(page.locator("#agent-state")).to_contain_text("loaded")
        yield page
        assert page.locator("html").evaluate("each => each.scrollWidth <= each.clientWidth")
    assert faults == []


def open_mode(page, name):
    page.locator("#modes").get_by_role("link", name=name).click()


def open_pane(page, name):
    if page.locator("#panes").is_visible():
        page.locator("#panes").get_by_label(name).check()


def say(page, text):
    expect(page.locator("#send")).to_be_enabled()
    page.locator("#text").fill(text)
    page.keyboard.press("Enter")


def order(page, text, seconds=None):
    open_mode(page, "Task")
    if seconds:
        page.get_by_role("button", name="Options").click()
        page.get_by_label("Deadline, in seconds", exact=True).fill(str(seconds))
        page.get_by_role("button", name="Options").click()
    say(page, text)
    expect(page.locator("#title")).to_have_text(text)


def attach(page, name):
    page.locator("#picker").set_input_files({"name": name, "mimeType": "text/plain", "buffer": b"a wren"})


def entry(page, role):
    return page.locator(f"#entries .{role}").last


def rows(page, text=None):
    return page.locator(".row:visible > summary", has_text=text)


def sent_by_direct(page):
    """What the handler got, which must be what the page said that it would send."""
    as_json = page.get_by_label("Edit as JSON").is_checked()
    shown = (
        page.locator("#fields textarea").input_value() if as_json else page.locator("#sends pre").inner_text()
    )
    with page.expect_response("**/direct") as reply:
        page.get_by_role("button", name="Call").click()
    expect(page.locator("#outcome pre")).to_have_text(output := reply.value.json()["output"])
    got = json.loads(json.loads(output)["got"])
    assert got == json.loads(shown)
    return got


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
    page.get_by_role("searchbox").fill("task.completed")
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


def test_the_direct_form_follows_the_schema(page):
    open_mode(page, "Direct API")
    form, outcome = page.locator("#direct"), page.locator("#outcome")
    expect(form.get_by_label("name", exact=True)).to_have_value("Wren")
    expect(form).to_contain_text("<b>Who</b> to greet")
    form.get_by_label("count").fill("1,5")
    page.keyboard.press("Enter")
    expect(outcome).to_contain_text("count is not a number")
    for name, typed in {"count": " 9007199254740993 ", "tags": '["a"]', "city": "007"}.items():
        form.get_by_label(name).fill(typed)
    form.get_by_label("loud").select_option("false")
    sent = {"name": "Wren", "count": 9007199254740993, "tags": ["a"], "loud": False, "place": {"city": "007"}}
    for _ in ("as a form", "as JSON", "as a form again"):
        assert sent_by_direct(page) == sent
        form.get_by_label("Edit as JSON").click()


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


def test_the_page_reconnects_to_the_next_dev_and_keeps_its_draft(page, tmp_path):
    with contextlib.closing(Dev(tmp_path / "first", APP)) as first:
        page.goto(url := first.ready().console_url)
        open_mode(page, "Task")
        say(page, "nap")
        expect(entry(page, "step")).to_be_visible()
        open_mode(page, "Chat")
        page.keyboard.type("a draft")
    assert first.process.returncode == 0 and "Traceback" not in first.output()
    expect(page.locator("#alerts")).to_contain_text("not answering")
    bare = "from finch_agent import Agent\nagent = Agent()"
    with contextlib.closing(Dev(tmp_path / "second", bare, port=urlsplit(url).port)):
        expect(page.locator("#intro")).to_contain_text("The agent has no Chat handler")
        expect(page.locator("#history")).to_be_empty()
        expect(page.get_by_role("textbox", name="Message")).to_have_value("a draft")


@cramped
def test_every_row_carries_its_order_and_only_this_task_shows_no_others(page, screen):
    for name in ("a", "b", "c"):
        order(page, f"talk {screen} {name}")
        expect(entry(page, "question")).to_be_visible()
    mark = page.locator("#mark").inner_text()
    page.get_by_role("button", name="Cancel task").click()
    expect(entry(page, "cleanup")).to_contain_text("OSError: the broom broke")
    open_pane(page, "History")
    expect(page.locator("#history a").first).to_have_text(re.compile(rf"{mark}talk.*\d\d:\d\d:\d\d"))
    open_pane(page, "Timeline")
    marks = rows(page, f"begun talk {screen}").locator(".mark").all_inner_texts()
    assert len(set(marks)) == 3 and all(marks)
    page.get_by_label("Only this task").check()
    printed = page.locator(".row[data-level=print]:visible .text")
    expect(printed).to_have_text([f"{word} talk {screen} c" for word in ("begun", "tidied")])
    assert set(rows(page).locator(".mark").all_inner_texts()) == {mark}


@sized
def test_the_errors_filter_has_the_agents_logged_errors_each_in_one_row(page):
    say(page, "log")
    expect(entry(page, "agent")).to_be_visible()
    open_pane(page, "Timeline")
    page.get_by_label("Only this chat").check()
    expect(rows(page, "a plain fact")).to_have_count(1)
    page.get_by_role("radio", name="Errors").check()
    expect(rows(page)).to_contain_text(["a bad fact", "a caught fault", "KeyError: 'beak'"])
    assert rows(page).count() == 3
    for row in rows(page).all()[1:]:
        row.click()
    expect(page.locator(".row[open] pre")).to_contain_text(['app.py", line'] * 2)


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
    page.wait_for_function("() => sessionStorage.drafts.includes('session')")
    open_pane(page, "Timeline")
    page.get_by_role("radio", name="Logs").check()
    page.get_by_role("searchbox").fill("wren")
    page.reload()
    expect(page.get_by_role("radio", name="Logs")).to_be_checked()
    expect(page.get_by_role("searchbox")).to_have_value("wren")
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
def test_the_direct_input_outlives_a_reload_and_a_save_but_its_output_does_not(page, dev):
    open_mode(page, "Direct API")
    page.get_by_label("count").fill("7")
    assert sent_by_direct(page) == {"name": "Wren", "count": 7}
    page.get_by_label("tags").fill('["half')
    dev.save(
        "app.py", APP.replace('{"type": "object"}, example', '{"type": "object", "title": "New"}, example')
    )
    expect(page.locator("#outcome")).to_be_empty()
    page.reload()
    expect(page.get_by_label("tags")).to_have_value('["half')
    dev.save("app.py", APP.replace('"tags"', '"labels"'))
    expect(page.get_by_label("labels")).to_have_value("")
    expect(page.get_by_label("count")).to_have_value("7")
    dev.save("app.py", APP)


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


@cramped
def test_an_option_stays_in_sight_and_an_expiry_says_what_it_waited_for(page):
    order(page, "nap", seconds=4)
    expect(entry(page, "buyer")).to_contain_text("deadline 4 s")
    order(page, "write")
    told = entry(page, "expired").inner_text()
    if entry(page, "question").count():  # On a very slow machine, the deadline comes first.
        assert "It was waiting for an answer to: Formal or casual?" in told
    open_pane(page, "Timeline")
    page.get_by_label("Only this task").check()
    page.get_by_role("radio", name="Errors").check()
    expect(rows(page, "task.expired")).to_have_count(1)
    open_pane(page, "History")
    page.locator("#history a").nth(1).click()
    told, mark = entry(page, "expired").inner_text(), page.locator("#mark").inner_text()
    if page.locator(".row", has_text=re.compile(f"{mark}worker.*paused")).count():
        assert "It was in the sleep 'nap', which had 1,19" in told
    open_mode(page, "Task")
    page.get_by_role("button", name="Remove Deadline, in seconds: 4").click()
    say(page, "nap")
    expect(page.locator("#deadline")).to_have_text(re.compile(r"(29|30):\d\d left"))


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


@sized
def test_the_direct_form_sends_what_it_shows(page, dev):
    dev.save(
        "app.py", APP.replace('["name"],', '["name", "loud"],').replace('"Wren"', '"Wren", "loud": False')
    )
    open_mode(page, "Direct API")
    expect(page.get_by_label("loud")).to_have_value("false")
    page.get_by_label("Edit as JSON").check()
    page.get_by_label("The input").fill('{"name": "A", "nmae": "B", "nick": null, "place": {"city": ""}}')
    page.get_by_label("Edit as JSON").uncheck()
    expect(page.get_by_label("nmae")).to_have_value('"B"')
    assert "loud" not in page.locator("#sends").inner_text()
    page.get_by_label("loud").select_option("true")
    for name, typed in {"nmae": "", "nick": "hello", "ring": "007", "grams": ".5", "count": "＋０７"}.items():
        page.get_by_label(name).fill(typed)
    typed = {"nick": "hello", "ring": "007", "grams": 0.5, "count": 7, "loud": True}
    assert sent_by_direct(page) == {"name": "A", "place": {"city": ""}, **typed}
    page.get_by_role("button", name="Preflight").click()
    expect(page.locator("#outcome")).to_contain_text(re.compile("Preflight.*accepted.*did not run"))
    dev.save("app.py", APP)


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


def span(page, name):
    return page.locator("#steps .span", has=page.get_by_text(name, exact=True))


@cramped
def test_the_steps_show_which_of_four_failed_and_what_the_others_returned(page):
    order(page, "weigh")
    expect(entry(page, "question")).to_contain_text("How?")
    expect(page.locator("#steps .aside")).to_have_text("The handler is waiting in place.")
    say(page, f"gently {SCRIPT}")
    expect(page.locator("#status")).to_have_text("failed")
    open_pane(page, "Steps")
    expect(span(page, "weigh-dodo").locator("summary")).to_contain_text(
        re.compile("2 tries.*failed.*KeyError: 'dodo'")
    )
    for bird, grams in (("wren", 9), ("robin", 18), ("finch", 16)):
        gist = span(page, f"weigh-{bird}").locator(".gist")
        expect(gist).to_have_text(f'{{"grams": {grams}, "key": "[hidden: MY_KEY]"}}')
        expect(gist).to_be_in_viewport()
    expect(page.locator("#steps [data-look=failed]")).to_be_in_viewport()
    expect(page.locator("#steps .what")).to_have_text(["model", "question", "model", *["step"] * 4])
    lefts = page.locator("#steps .track > span").evaluate_all("all => all.map((each) => each.offsetLeft)")
    assert lefts == sorted(lefts) and lefts[0] < lefts[-1]
    expect(page.locator("#steps .resume")).to_have_count(0)
    expect(page.locator("#total")).to_contain_text("200 tokens in, 40 out, $0.40")
    expect(page.locator(".order > header")).to_contain_text(
        re.compile("quantity 1 · deadline 30 min[0-9a-f-]{36}")
    )
    (call := span(page, "m").last).locator("summary").click()
    expect(call.locator(".detail")).to_contain_text("2 earlier messages")
    expect(call.locator("pre")).to_have_text([f"gently {SCRIPT}", f"About gently {SCRIPT}"])
    assert page.locator("#orders").evaluate("each => each.scrollWidth <= each.clientWidth")
    assert KEY not in page.content()


@sized
def test_a_step_shows_while_it_runs_and_a_cancel_stops_the_sleep_after_it(page, tmp_path):
    open_mode(page, "Task")
    say(page, f"gate {tmp_path / 'gate'}")
    open_pane(page, "Steps")
    expect(span(page, "gate").locator(".state")).to_have_text("running")
    span(page, "gate").locator("summary").click()
    (tmp_path / "gate").touch()
    expect(span(page, "gate").locator("pre")).to_have_text("open")
    expect(span(page, "rest").locator(".state")).to_have_text("asleep")
    expect(page.locator("#steps .aside")).to_have_count(0)  # so long a sleep holds no worker
    open_pane(page, "Buyer")
    page.locator("#cancel").click()
    open_pane(page, "Steps")
    expect(span(page, "rest").locator(".state")).to_have_text("interrupted")
    expect(page.locator("#steps .resume")).to_have_text("Run 2 to clean up · 1 replayed, not run again")


@sized
def test_a_requests_reply_and_a_steps_files_are_shown_as_text(page):
    with serving() as shop:
        shop.routes["/nests"] = lambda to, _: to.reply(SCRIPT.encode(), content_type="text/html")
        order(page, f"fetch {shop.url}/nests")
        expect(page.locator("#status")).to_have_text("completed")
    open_pane(page, "Steps")
    expect(page.locator("#steps .usage")).to_have_text(["1 file changed", "status 200"])
    for name, parts in (("note", ["4", "<img src=x>.md (written)"]), ("GET 127.0.0.1", ["/nests", SCRIPT])):
        span(page, name).locator("summary").click()
        expect(span(page, name).locator("pre")).to_have_text(parts)


@sized
def test_a_turn_shows_its_model_calls(page):
    say(page, "hello")
    expect(entry(page, "agent")).to_contain_text("hello")
    say(page, "think")
    open_pane(page, "Steps")
    expect(page.locator(".order > header")).to_contain_text("Turn 2 · 100 tokens in, 20 out, $0.20")
    expect(span(page, "m").locator(".gist")).to_have_text("About nests")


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


@sized
def test_dropped_rows_are_counted(page):
    """Last, as every later page would have a thousand rows to draw."""
    say(page, "flood")
    expect(entry(page, "agent")).to_be_visible()
    open_pane(page, "Timeline")
    expect(page.locator("#dropped:visible")).to_have_text(re.compile(r"Older rows dropped: [\d,]{3}"))
