"""The console in headless Chromium, on a running `finch-agent dev`: what the browser tests share.

`sized` runs a test at desktop and phone widths, and CI runs only the desktop's. `cramped` has CI run both.
A test that saves one of the agent's files puts it back, as every module uses the same `dev`.
"""

import contextlib

import pytest

from tests.console.browser import chromium, expect
from tests.console.page import APP, KEY
from tests.console.running import Dev
from tests.long import long_except

ENV = f"MY_KEY={KEY}\nMODEL=gpt-4.1-mini\n"
SCREENS = {"desktop": {"width": 1280, "height": 760}, "phone": {"width": 375, "height": 667}}
sized = pytest.mark.parametrize("screen", long_except(SCREENS, "desktop"))
cramped = pytest.mark.parametrize("screen", SCREENS)
_DEV = pytest.StashKey[Dev]()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def dev(pytestconfig, tmp_path_factory, browser):
    """One for all the modules. A session fixture would start once for each module that imports it."""
    if _DEV not in pytestconfig.stash:
        pytestconfig.stash[_DEV] = running = Dev(tmp_path_factory.mktemp("console"), APP, ENV)
        pytestconfig.add_cleanup(running.close)
    return pytestconfig.stash[_DEV]


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def page(browser, dev, screen):
    """No test may throw in the page, run a script of the agent's, or fetch from anywhere else."""
    url, faults = dev.ready().console_url, []
    with browser.new_context(viewport=SCREENS[screen]) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", lambda line: line.text == "a script ran" and faults.append(line.text))
        context.on("request", lambda request: "/console/" in request.url or faults.append(request.url))
        page = context.new_page()
        page.goto(url)
        expect(page.locator("#agent-state")).to_contain_text("loaded")
        yield page
        assert page.locator("html").evaluate("each => each.scrollWidth <= each.clientWidth")
    assert not faults, faults


@contextlib.contextmanager
def saving(dev):
    """Gives a function that saves one of the agent's files, and puts them all back afterwards."""
    before = {}

    def save(name, text):
        path = dev.agent / name
        before.setdefault(name, path.read_text("utf-8-sig") if path.exists() else "")
        dev.save(name, text)

    try:
        yield save
    finally:
        for name, text in before.items():
            dev.save(name, text)


@pytest.fixture
def save(dev):
    with saving(dev) as save:
        yield save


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


def choose(page, offer):
    page.get_by_label("Offer", exact=True).select_option(offer)


def in_sight(locator):
    """Whether a click in its middle would land on it, with no scrolling."""
    return locator.evaluate("""(element) => {
        const { x, y, width, height } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


def entry(page, role):
    return page.locator(f"#entries .{role}").last


def rows(page, text=None):
    return page.locator(".row:visible > summary", has_text=text)
