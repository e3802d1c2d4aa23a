"""The console's Steps pane, in a browser."""

import re

from tests.console.agent import SCRIPT
from tests.console.browser import expect
from tests.console.page import KEY
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import entry, open_mode, open_pane, order, say, sized
from tests.console.screens import page as page
from tests.console.screens import screen as screen
from tests.saving.shop import serving


def span(page, name):
    return page.locator("#steps .span", has=page.get_by_text(name, exact=True))


@sized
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
