"""The console's Direct form, in a browser."""

import json
import re
from functools import partial
from urllib.parse import parse_qsl, urlsplit

from tests.console.browser import expect
from tests.console.page import APP, Page
from tests.console.screens import browser as browser
from tests.console.screens import dev as dev
from tests.console.screens import open_mode, sized
from tests.console.screens import page as page
from tests.console.screens import save as save
from tests.console.screens import screen as screen
from tests.stack.stand_in import eventually


def sent_by_direct(page):
    """What the handler got, which must be what the page said that it would send."""
    shown = page.locator("#sends pre").inner_text()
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
def test_the_direct_input_outlives_a_save_and_a_reload_while_a_field_is_invalid(page, save):
    open_mode(page, "Direct API")
    sent_by_direct(page)
    page.get_by_label("tone").select_option("warm")
    typed = {"tags": '["half', "count": "7", "nick": "two\nlines", "ring": "A1", "city": "Oslo"}
    for name, text in typed.items():
        page.get_by_label(name).fill(text)
    page.keyboard.press("Home")
    changed = APP.replace('"ring"', '"band"').replace('["warm", "cold"]', '["cold"]')
    changed = changed.replace(
        '"array", "items": ', '"object", "properties": {"a": {}}, "additionalProperties": '
    )
    save("app.py", changed.replace('{"type": "string"}, {', '{"type": "string", "maxLength": 20}, {'))
    expect(page.get_by_label("band")).to_have_value("")
    expect(page.locator("#outcome")).to_be_empty()
    page.keyboard.type("Old ")  # where the caret was
    typed["city"] = "Old Oslo"
    del typed["ring"]
    for _ in ("saved", "reloaded"):
        for name, text in (typed | {"tone": "warm"}).items():
            expect(page.get_by_label(name)).to_have_value(text)
        page.reload()
    page.get_by_role("button", name="Reset to the example").click()
    assert sent_by_direct(page) == {"name": "Wren"}


@sized
def test_the_preview_is_what_goes_on_the_wire_by_post_and_by_get(page, dev, save):
    def on_the_wire():
        with Page(dev.ready().console_url) as client:
            calls = partial(client.items, "row", label="direct", group="request")
            before = {row["id"] for row in calls()}
            with page.expect_response("**/direct"):
                page.get_by_role("button", name="Call").click()
            return eventually(lambda: [row for row in calls() if row["id"] not in before])[-1]

    large, long = str(2**63 + 1), "0.12345678901234567890123"
    example = f'"Wren", "count": {large}, "nick": None'
    choices = f'"tone": {{"enum": [{large}], "type": "integer"}}, "mood": {{'
    save("app.py", APP.replace('"Wren"', example).replace('"tone": {', choices))
    open_mode(page, "Direct API")
    expect(page.get_by_label("count")).to_have_value(large)
    page.get_by_label("tone").select_option(large)
    page.get_by_label("grams").fill("19.90")
    page.get_by_label("Edit as JSON").check()
    source = page.get_by_label("The input")
    source.fill(source.input_value().replace("{", f'{{"name": "B", "place": {{"height": {long}}},'))
    preview = page.locator("#sends pre")
    members = {"name": '"Wren"', "place": f'{{"height":{long}}}', "count": large, "tone": large}
    members |= {"nick": "null", "grams": "19.90"}
    body = "{" + ",".join(f'"{name}":{text}' for name, text in members.items()) + "}"
    assert "".join(preview.inner_text().split()) == body
    request = on_the_wire()["sides"][0]
    assert f"content-length: {len(body)}" in request["headers"].lower()

    page.get_by_label("HTTP method").select_option("GET")
    expect(page.locator("#sends")).to_contain_text("GET leaves out a null, so it does not send: nick")
    query = parse_qsl(urlsplit(on_the_wire()["text"].split()[1]).query)
    assert preview.inner_text().splitlines() == [f"{name}={text}" for name, text in query]
    assert query == [(name, text.strip('"')) for name, text in members.items() if text != "null"]


@sized
def test_the_direct_form_sends_what_it_shows(page, save):
    save("app.py", APP.replace('["name"],', '["name", "loud"],').replace('"Wren"', '"Wren", "loud": False'))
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
