"""The console's timeline and its Errors filter, in a browser."""

import re

from tests.console.browser import expect
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import entry, open_mode, open_pane, order, rows, say, sized
from tests.console.screens import page as page
from tests.console.screens import screen as screen


@sized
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
def test_dropped_rows_are_counted(page):
    """Last, as every later page would have a thousand rows to draw."""
    say(page, "flood")
    expect(entry(page, "agent")).to_be_visible()
    open_pane(page, "Timeline")
    expect(page.locator("#dropped:visible")).to_have_text(re.compile(r"Older rows dropped: [\d,]{3}"))
