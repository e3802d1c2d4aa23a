"""Orders that are easy to draw wrongly, in the console of `dev` and in `finch-agent console`."""

import contextlib
import functools
import re
import time
import uuid
from pathlib import Path

import pytest

from tests.console.agent import SCRIPT
from tests.console.browser import expect
from tests.console.page import KEY, Page
from tests.console.running import Dev
from tests.console.screens import SCREENS, entry, open_pane, rows, say, sized
from tests.console.screens import browser as browser
from tests.console.screens import page as page
from tests.console.watching import Follower, console, over_http
from tests.stack.stand_in import eventually

APP = Path(__file__).parents[1].joinpath("console", "troubled_agent.py").read_text("utf-8")
pytestmark = sized


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return tmp_path_factory.mktemp("marks")


@pytest.fixture(scope="module")
def dev(tmp_path_factory, browser, marks):
    env = f"MY_KEY={KEY}\nMARKS={marks}\n"
    with contextlib.closing(Dev(tmp_path_factory.mktemp("troubles"), APP, env)) as running:
        yield running
    assert "finch_devkit" not in running.output(), "a traceback of ours"


@pytest.fixture(scope="module")
def buyer(dev):
    with Page(dev.ready().console_url) as client:
        client.find("agent", error="")
        yield client


@pytest.fixture(scope="module")
def ordered(buyer):
    """Each order is made once, and looked at on both screens."""
    return functools.cache(lambda text: buyer.start("task", text))


@pytest.fixture
def steps_of(page, ordered):
    def show(text, status="completed"):
        page.goto(f"{page.url.partition('#')[0]}#task/{ordered(text)}")
        expect(page.locator("#status")).to_have_text(status)
        open_pane(page, "Steps")

    return show


def span(page, name):
    return page.locator("#steps .span", has=page.locator(".name").get_by_text(name, exact=True))


def errors(page):
    open_pane(page, "Timeline")
    page.get_by_label(re.compile("Only this")).check()
    page.get_by_role("radio", name="Errors").check()
    return rows(page)


def test_a_call_is_drawn_under_the_step_and_tool_that_made_it(page, steps_of):
    steps_of("parallel")
    expect(page.locator("#steps .name strong")).to_have_text(
        ["island", "survey", "look_up", "garden", "survey", "look_up"]
    )
    expect(page.locator("#steps .sign")).to_have_text(["✕"] * 3 + ["✓"] * 3)
    expect(page.locator("#steps .gist")).to_contain_text(["dodo"] * 3 + ["wren"] * 3)
    lefts = [each.bounding_box()["x"] for each in page.locator("#steps .sign").all()]
    assert lefts[:3] == lefts[3:] == sorted(set(lefts))


def test_a_retry_that_succeeded_says_why_the_first_try_failed(page, steps_of):
    steps_of("retry")
    why = ["Try 1: OSError: the nest is wet, says [secret]", "Try 1: HTTP 429"]
    expect(page.locator("#steps [data-look=done] .earlier:visible")).to_have_text(why)
    span(page, "flaky").locator("summary").click()
    expect(span(page, "flaky").locator("pre")).to_have_text(["dry", why[0]])
    expect(errors(page)).to_contain_text(["flaky: OSError: the nest is wet", "m: Try 1: HTTP 429"])


def test_a_replay_counts_only_the_work_that_it_came_back_to(page, steps_of):
    steps_of("diverge")
    expect(page.locator("#steps .what")).to_have_text(["step", "step", "model", "step", "model", "diverged"])
    expect(page.locator("#steps .resume")).to_have_text(
        "Run 2 after it was put off · 1 replayed, not run again"
    )


def test_an_assistant_message_that_the_agent_wrote_is_shown(page, steps_of):
    steps_of("prefill")
    expect(calls := span(page, "m")).to_have_count(3)
    for number, shown in ((1, ["more"]), (2, ["My own words.", "go on"])):
        calls.nth(number).locator("summary").click()
        expect(calls.nth(number).locator("pre")).to_have_text([*shown, f"About {shown[-1]}"])


def test_an_expiry_names_the_step_that_was_running(page, buyer, ordered, steps_of):
    steps_of("prefill")  # so that a worker is warm
    for seconds in (3, 10, 40):  # On a slow machine, the deadline may come before the step.
        earliest_deadline = time.time() + seconds  # the task itself may end well after it
        thread = buyer.start("task", "overrun", seconds=seconds)
        buyer.heard(thread, "expired")
        [order] = eventually(lambda thread=thread: buyer.items("order", thread=thread, running=False))
        last = [each for each in buyer.items("span", name="endless") if each["id"] in order["spans"]]
        if last and last[0]["began"] < earliest_deadline - 1:
            break
    page.goto(f"{page.url.partition('#')[0]}#task/{thread}")
    open_pane(page, "Buyer")
    expect(entry(page, "expired")).to_contain_text("It was in the step 'endless'.")
    assert "quick" not in entry(page, "expired").inner_text()
    open_pane(page, "Steps")
    expect(span(page, "endless").locator(".state")).to_have_text("interrupted")


def test_a_step_that_killed_the_process_is_the_failure(page, steps_of):
    for text, step, why in (("die", "fatal", "process was killed"), ("leave", "exit", "SystemExit: 3")):
        steps_of(text, "failed")
        expect(failed := page.locator("#steps [data-look=failed]")).to_contain_text([step])
        expect(failed).to_contain_text(why)
        expect(failed).to_be_in_viewport()
    steps_of("stumble")
    expect(page.locator("#steps [data-look=done]")).to_contain_text(re.compile("2 tries.*exit code 3"))


def test_a_tools_error_that_a_turn_caught_is_among_the_errors(page):
    say(page, "dodo")
    expect(entry(page, "agent")).to_contain_text("Looked.")
    expect(errors(page)).to_contain_text(["look_up: LookupError: no dodo is left"])


@pytest.fixture(scope="module")
def watching(dev):
    dev.ready()
    with console("--ready-file", dev.ready_file) as url:
        yield url


@pytest.fixture
def watcher(browser, watching, screen):
    faults = []
    with browser.new_context(viewport=SCREENS[screen]) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda request: request.url.startswith(watching) or faults.append(request.url))
        page = context.new_page()
        page.goto(watching)
        yield page
    assert faults == []


def test_the_console_command_lists_filters_and_follows_an_order(watcher, buyer, marks, screen):
    page, offer, other = watcher, str(uuid.uuid4()), str(uuid.uuid4())
    listed = page.locator("#history a")
    buyer.heard(buyer.start("task", "prefill", offer_id=other), "agent")
    thread = buyer.start("task", text := f"gated {screen} {SCRIPT}", offer_id=offer)
    page.get_by_label("Offer", exact=True).select_option(offer)
    expect(listed).to_contain_text([re.compile(f"Offer {offer[:8]}working")])
    expect(listed).to_have_count(1)
    listed.click()

    expect(page.locator("#told summary span").first).to_have_text(text)
    expect(page.locator("#steps .name strong")).to_have_text(["echo", "outer", "look_up"])
    expect(span(page, "outer").locator(".state")).to_have_text("running")
    span(page, "echo").locator("summary").click()
    expect(span(page, "echo").locator("pre")).to_contain_text(
        f'"{text}", "[secret]", "https://files.example/..."'
    )
    (marks / screen).touch()
    expect(span(page, "colour").locator(".state")).to_have_text("open")
    buyer.heard(thread, "question")
    buyer.say(thread, "<b>red</b>")
    expect(page.locator("#status")).to_have_text("failed")
    expect(page.locator("#told summary").last).to_have_text("CauseLookupError: no nest for <b>red</b>")
    expect(span(page, "colour")).to_be_in_viewport()
    assert KEY not in page.content() and "capability" not in page.content() and page.title() != "ran"
    assert page.locator("html").evaluate("each => each.scrollWidth <= each.clientWidth")

    assert listed.is_visible() == (screen == "desktop")
    page.go_back()
    page.get_by_label("State").select_option("completed")
    expect(page.locator("#reach")).to_have_text("No orders.")
    page.get_by_label("Offer", exact=True).select_option(other)
    expect(listed).to_contain_text([f"Offer {other[:8]}completed"])
    page.get_by_label("Open an order by its ID").fill("no-such-order")
    page.keyboard.press("Enter")
    expect(page.locator("#alerts")).to_contain_text("No task, invocation or dispatch")


def test_a_step_that_only_its_calls_tell_of_is_given_no_time(watcher, watching, buyer, ordered):
    buyer.heard(thread := ordered("sink"), "failed")
    watcher.goto(f"{watching}#{buyer.find('thread', id=thread)['ids'][0]}")
    expect(span(watcher, "outer").locator(".state")).to_have_text("unsaved")
    assert span(watcher, "outer").locator("time").inner_text() == ""


def test_a_step_that_ended_as_another_tab_opened_its_order_shows_its_result(
    watcher, watching, buyer, marks, screen
):
    thread = buyer.start("task", f"gated second-{screen}")
    eventually(lambda: any(len(each["spans"]) == 3 for each in buyer.items("order", thread=thread)))
    id = buyer.find("order", thread=thread)["order_id"]
    watcher.goto(f"{watching}#{id}")
    expect(span(watcher, "outer").locator(".state")).to_have_text("running")
    watcher.locator("#steps").evaluate("pane => pane.style.display = 'none'")  # so that it stops asking
    (marks / f"second-{screen}").touch()
    buyer.heard(thread, "question")
    Follower(over_http(watching), id).look()
    watcher.locator("#steps").evaluate("pane => pane.style.display = ''")
    expect(span(watcher, "outer").locator(".gist")).to_have_text('["wren", null]')
    buyer.post(f"threads/{thread}/cancel", json={})


def test_two_failed_calls_among_three_hundred_are_found(page, steps_of):
    """Last, as every later page would have a thousand rows to draw."""
    steps_of("many")
    names, count = page.locator("#steps .name strong"), page.locator("#step-count")
    expect(count).to_have_text("300 lines, 2 with an error")
    for error in ("no dodo is left", "HTTP 400", "no dodo is left"):
        page.get_by_role("button", name="Next error").click()
        expect(opened := page.locator("#steps .span[open] > summary")).to_contain_text(error)
        expect(opened).to_be_in_viewport()
    page.get_by_label("Only errors").check()
    expect(names).to_have_text(["shelf", "look_up", "m"])
    page.get_by_label("Only errors").uncheck()
    page.get_by_label("Find a step").fill("BIRD=256")
    expect(count).to_have_text("1 of 300 lines, 2 with an error")
    expect(page.locator("#steps .gist")).to_have_text(["bird=256 → 256"])
    expect(errors(page)).to_contain_text(["look_up: LookupError: no dodo is left", "m: HTTP 400"])
    expect(page.locator("#dropped")).to_be_visible()
    page.reload()  # what the server has kept
    expect(errors(page)).to_have_count(2)
