"""The trial's page in a browser."""

import base64

import pytest

from tests.console.browser import chromium, expect
from tests.trial.conftest import MARKUP, changed, exported, market, trial  # noqa: F401

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="90"><script>document.title="ran"</script></svg>'
ATTACHING = f"""task.attach("card.md", card)
    task.attach("card.html", task.text * 40)
    task.attach("card.svg", {SVG!r})"""


@pytest.mark.parametrize(("width", "side_by_side"), [(1280, True), (375, False)])
def test_buyers_text_stays_text_and_the_page_needs_nothing_else(trial, width, side_by_side):  # noqa: F811
    app = changed(
        'task.attach("card.md", card)', ATTACHING, "bought = buy(colour)", "bought = buy(colour[:9])"
    )
    tried, asked = trial(app, orders=["markup", "weeds"]), []
    with chromium() as browser:
        page = browser.new_context(viewport={"width": width, "height": 800}, bypass_csp=True).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"file://{tried.page}")
        order = page.locator("#order-1")
        for part in (".input", ".answer", ".before .reply", ".after .reply", ".after figure pre"):
            expect(order.locator(part).first).to_contain_text(MARKUP)
        expect(order.locator(".effects")).to_contain_text("now:  colour='<img src='")
        expect(page.locator("#offers")).to_contain_text("Flowers <b>")
        assert (page.title(), page.locator("script").count()) == ("Trial of 2 orders", 0)
        assert page.locator("img").evaluate("each => each.naturalWidth") == 90
        assert [url for url in asked if not url.startswith("data:")] == [page.url]
        link = order.get_by_role("link", name="card.html").get_attribute("href")
        assert (
            base64.b64decode(link.removeprefix("data:application/octet-stream;base64,"))
            == MARKUP.encode() * 40
        )
        before, after = (order.locator(side).bounding_box() for side in (".before", ".after"))
        assert (before["y"] == after["y"]) is side_by_side
        assert page.evaluate("document.documentElement.scrollWidth") <= width
