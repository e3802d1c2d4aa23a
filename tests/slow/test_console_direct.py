"""The console's Direct form, in a browser."""

import json
import re

from tests.console.browser import expect
from tests.console.page import APP
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import open_mode, sized
from tests.console.screens import page as page
from tests.console.screens import screen as screen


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
