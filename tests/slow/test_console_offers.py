"""The console's Offers, their forms and their drafts, in a browser."""

import json

import pytest

from tests.console.browser import expect
from tests.console.page import APP
from tests.console.screens import attach, choose, entry, in_sight, open_mode, saving, say, sized
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import page as page
from tests.console.screens import save as save
from tests.console.screens import screen as screen

HANDLERS = """
def gold(order):
    return f"gold, as {order.offer_id}"

agent.task(offer="gold-1")(gold)
agent.task(offer="gold-2")(gold)
agent.conversation(offer="gold-3")(gold)
"""
TOPIC = 'form = { topic = { type = "string" }, pages = { type = "integer", optional = true } }'
LONG = ", ".join(f'f{n} = {{ type = "string", optional = true }}' for n in range(14))


def offer(name, *lines, mode="task"):
    return "\n".join(["[[offer]]", f'name = "{name}"', f'mode = "{mode}"', "price = 1", *lines, ""])


LISTING = "".join(
    [
        offer("Brief", TOPIC, 'test_input = { topic = "Beaks" }'),
        offer("Twin", TOPIC, 'test_input = { topic = "Wings" }'),
        offer("Long", f'form = {{ {LONG}, pages = {{ type = "integer", default = {2**53 + 1} }} }}'),
        offer("Gold", 'id = "gold-1"'),
        offer("Talk", "seconds = 20", mode="conversation"),
    ]
)


@pytest.fixture(scope="module", autouse=True)
def listed(dev):
    """A task with no handler of its own goes to `work`. A chat has only the handler for gold-3."""
    with saving(dev) as save:
        save("app.py", APP.replace("@agent.conversation\n", "") + HANDLERS)
        save("listing.toml", LISTING)
        yield


def start(page, name):
    open_mode(page, "Task")
    choose(page, name)


def received(page):
    return json.loads(entry(page, "agent").locator("pre").inner_text())


def option(page, label, text):
    page.get_by_role("button", name="Options").click()
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Options").click()


@sized
def test_an_offer_with_no_id_never_runs_another_offers_handler(page):
    say(page, "hello")
    expect(page.locator("#mistake")).to_contain_text("The Offer 'Talk' has no id in listing.toml")
    ids = set()
    for name in ("Brief", "Twin"):
        start(page, name)
        page.get_by_role("button", name="Start task").click()
        ids.add(received(page)["offer"])
    assert len(ids) == 2 and not ids & {"gold-1", "gold-2"}


@sized
def test_a_bad_offer_id_says_why_and_run_again_takes_the_id_that_is_listed_now(page, save):
    start(page, "Gold")
    option(page, "Offer ID", "gold 1")
    say(page, "hello")
    expect(page.locator("#mistake")).to_contain_text("The Offer ID 'gold 1' has U+0020 SPACE")
    page.get_by_role("button", name="Remove Offer ID").click()
    page.keyboard.press("Enter")
    expect(entry(page, "agent")).to_contain_text("gold, as gold-1")
    save("listing.toml", LISTING.replace("gold-1", "gold-2"))
    page.get_by_role("button", name="Run again").click()
    expect(entry(page, "agent")).to_contain_text("gold, as gold-2")


@sized
def test_each_offer_keeps_its_own_draft_through_a_switch_a_save_and_a_reload(page, save):
    topic, pages = page.get_by_label("topic"), page.get_by_label("pages")
    start(page, "Brief")
    topic.fill("Nests")
    pages.fill("1,5")
    option(page, "Deadline, in seconds", "9o")
    choose(page, "Twin")
    expect(topic).to_have_value("Wings")
    expect(page.locator("#set")).to_be_empty()
    topic.fill("Songs")
    changed = LISTING.replace(
        "{ topic = { type", '{ voice = { type = "string", default = "dry" }, topic = { type'
    )
    save("listing.toml", changed.replace("Twin", "Renamed"))
    for _ in ("saved", "reloaded"):
        expect(page.get_by_label("voice")).to_have_value("dry")
        expect(topic).to_have_value("Songs")
        choose(page, "Brief")
        expect(topic).to_have_value("Nests")
        expect(pages).to_have_value("1,5")
        expect(page.locator("#set")).to_contain_text("Deadline, in seconds: 9o")
        choose(page, "Renamed")
        page.reload()


@sized
def test_a_form_sends_no_file_and_no_message_but_keeps_them(page):
    start(page, "Gold")
    page.locator("#text").fill("<b>a thought</b>")
    attach(page, "notes.txt")
    choose(page, "Brief")
    expect(page.get_by_role("button", name="Attach files")).to_be_hidden()
    expect(page.locator("#unsent")).to_contain_text("<b>a thought</b>")
    page.locator("#buyer").evaluate("""(pane) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["a wren"], "dropped.txt"));
        pane.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    expect(page.locator("#mistake")).to_contain_text("cannot attach files")
    page.get_by_role("button", name="Start task").click()
    assert received(page)["form"] == {"topic": "Beaks"}
    expect(entry(page, "buyer").locator(".file, .said")).to_have_count(0)
    start(page, "Gold")
    expect(page.locator("#text")).to_have_value("<b>a thought</b>")
    expect(page.locator("#attached li")).to_contain_text(["notes.txt"])


@sized
def test_a_long_form_leaves_options_and_their_chips_in_sight(page):
    start(page, "Long")
    page.get_by_role("button", name="Options").click()
    assert in_sight(page.get_by_label("Offer ID", exact=True))
    page.get_by_label("Deadline, in seconds", exact=True).fill("９０")
    page.get_by_role("button", name="Options").click()
    page.get_by_label("f0", exact=True).focus()
    assert in_sight(page.get_by_role("button", name="Remove Deadline")) and in_sight(page.locator("#send"))
    page.get_by_label("f13").focus()
    assert in_sight(page.get_by_label("f13"))
    page.get_by_role("button", name="Start task").click()
    assert received(page)["form"] == {"pages": 2**53 + 1}
    expect(entry(page, "buyer")).to_contain_text("deadline 90 s")


@sized
def test_a_form_has_the_keys_of_its_hint_and_never_drops_the_focus(page):
    topic, pages = page.get_by_label("topic"), page.get_by_label("pages")
    open_mode(page, "Task")
    expect(topic).to_be_focused()
    topic.fill("one")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two")
    pages.fill("x")
    page.keyboard.press("Shift+Enter")
    expect(page.locator("#mistake")).to_be_empty()
    page.get_by_role("button", name="Start task").click()
    expect(pages).to_be_focused()
    pages.fill("2")
    topic.press("Enter")
    assert received(page)["form"] == {"topic": "one\ntwo", "pages": 2}
    expect(page.locator("#composer")).to_be_hidden()
    expect(page.locator("#stage")).to_be_focused()


def test_on_a_touch_screen_enter_starts_a_new_line(page):
    page.context.new_cdp_session(page).send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    start(page, "Brief")
    expect(page.locator(".hint")).to_be_hidden()
    page.get_by_label("topic").fill("one")
    page.keyboard.type("\ntwo")
    expect(page.get_by_label("topic")).to_have_value("one\ntwo")
