"""What the console's page keeps when `dev` is started again, in a browser."""

import contextlib
from urllib.parse import urlsplit

from tests.console.browser import expect
from tests.console.page import APP, LISTING
from tests.console.running import Dev
from tests.console.screens import attach, choose, entry, open_mode, say, sized
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import page as page
from tests.console.screens import screen as screen


@sized
def test_drafts_outlive_a_restart_and_are_not_shown_to_another_project(page, tmp_path):
    text = page.locator("#text")
    with contextlib.closing(Dev(tmp_path / "ours", APP)) as first:
        first.save("listing.toml", LISTING)
        page.goto(url := first.ready().console_url)
        open_mode(page, "Direct API")
        page.get_by_label("tags").fill('["private')
        open_mode(page, "Chat")
        say(page, "hello")
        expect(entry(page, "agent")).to_be_visible()
        text.fill("a private reply")
        attach(page, "notes.txt")
        open_mode(page, "Chat")
        text.fill("a private draft")
        open_mode(page, "Task")
        page.get_by_label("topic").fill("a private topic")
        choose(page, "No questions")
        say(page, "write")
        expect(entry(page, "question")).to_be_visible()
        text.fill("a private answer")
    assert first.process.returncode == 0 and "Traceback" not in first.output()
    expect(page.locator("#alerts")).to_contain_text("not answering")

    with contextlib.closing(Dev(tmp_path / "ours", APP, port=urlsplit(url).port)):
        expect(page.locator("#history")).to_be_empty()
        expect(page.locator("#agent-state")).to_contain_text("loaded")
        expect(text).to_have_value("a private answer")
        choose(page, "Brief")
        expect(page.get_by_label("topic")).to_have_value("a private topic")
        open_mode(page, "Direct API")
        expect(page.get_by_label("tags")).to_have_value('["private')
        open_mode(page, "Chat")
        expect(text).to_have_value("a private draft\n\na private reply")
        page.keyboard.press("Enter")
        expect(entry(page, "buyer")).to_contain_text("notes.txt")
        text.fill("more that is private")

    bare = "from finch_agent import Agent\nagent = Agent()"
    with contextlib.closing(Dev(tmp_path / "theirs", bare, port=urlsplit(url).port)):
        expect(page.locator("#intro")).to_contain_text("The agent has no Chat handler")
        expect(text).to_have_value("")
