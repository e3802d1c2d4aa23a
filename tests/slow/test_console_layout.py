"""Where things lie in the console, in a browser."""

from tests.console.browser import expect
from tests.console.screens import browser as browser
from tests.console.screens import cramped, entry, in_sight, open_mode, open_pane, order, say, sized
from tests.console.screens import dev as dev
from tests.console.screens import page as page
from tests.console.screens import screen as screen


@cramped
def test_a_long_reply_opens_at_its_first_line_and_bold_text_in_its_file_wraps(page):
    order(page, "essay")
    bold = entry(page, "file").locator(".prose strong")
    first = entry(page, "agent").locator("header")
    for _ in ("as it comes", "after a reload"):
        expect(bold).to_be_visible()
        expect(first).to_be_in_viewport()
        assert entry(page, "file").locator(".prose").evaluate("each => each.scrollWidth <= each.clientWidth")
        page.reload()
    bold.scroll_into_view_if_needed()
    page.get_by_role("button", name="Check health").click()
    expect(page.locator("#agent-state")).to_have_text("healthy")
    expect(first).not_to_be_in_viewport()  # News does not take the reader back.


@sized
def test_the_reply_after_a_long_one_is_followed(page):
    say(page, "long")
    expect(entry(page, "agent")).to_be_visible()
    assert in_sight(entry(page, "agent").locator("header"))
    say(page, "thanks")
    expect(page.get_by_text("Message 3: thanks", exact=True).first).to_be_in_viewport()


@cramped
def test_steps_leave_the_timeline_room_and_both_can_be_resized(page, screen):
    def size(pane, side="height"):
        return round(page.locator(pane).bounding_box()[side])

    open_mode(page, "Task")
    say(page, "many")
    expect(page.locator("#status")).to_have_text("completed")
    open_pane(page, "Steps")
    expect(page.locator("#steps .span").nth(15)).to_be_attached()
    steps = size("#steps")
    open_pane(page, "Timeline")
    assert size("#timeline") >= steps
    if screen == "phone":  # Each has the whole screen in turn.
        expect(page.get_by_role("separator")).to_have_count(0)
        return
    between, beside = (page.get_by_role("separator", name=name) for name in ("Height", "Width"))
    between.hover()
    page.mouse.down()
    page.mouse.move(1000, page.locator("#steps").bounding_box()["y"] + 150)
    page.mouse.up()
    assert abs(size("#steps") - 150) <= 1
    width = size("#timeline", "width")
    beside.press("ArrowLeft")
    assert (wider := size("#timeline", "width")) > width
    page.reload()
    expect(page.locator("#steps")).to_be_visible()
    assert abs(size("#steps") - 150) <= 1 and size("#timeline", "width") == wider
    for _ in range(30):
        between.press("ArrowDown")
    assert size("#steps") > steps and in_sight(page.locator("#search"))
    between.dblclick()
    assert size("#steps") == steps
