"""One `dev`, with orders that every test here tries again and none adds to."""

import contextlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from finch_devkit.cli import main
from finch_devkit.simulator import Attachment, Finch
from tests.console.running import Dev
from tests.models import server as models
from tests.orders import basket
from tests.saving.shop import serving

APP = Path(__file__).with_name("agent.py").read_text("utf-8")
OFFER = "0c0ffee0-0000-4000-8000-000000000001"
KEY = "sk-florist-0123456789"
MARKUP = "<img src=x onerror=\"document.title='ran'\"></div><script>document.title='ran'</script> & 玫瑰"
PRICES = {"dear": (100, 500), "cheap": (10, 50)}
LISTING = '[[offer]]\nname = "Flowers <b>"\nmode = "task"\nprice = 0.50\nmax_quantity = 2\n'


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def changed(*pairs):
    app = APP
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in app
        app = app.replace(old, new)
    return app


@pytest.fixture(scope="package")
def market(tmp_path_factory):
    folder, bills = tmp_path_factory.mktemp("trial"), []

    def answer(request):
        """Each reply reports other counts, and the model keeps its own bill."""
        server.model.tokens = read, written = 100 + 7 * len(bills), 20 + len(bills)
        bills.append((read * PRICES[request["model"]][0] + written * PRICES[request["model"]][1]) / 1e6)
        return request["messages"][-1]["content"]

    def till(to, heard):
        if heard.method != "POST":
            return to.reply({}, 405)
        if "id" not in (message := json.loads(heard.body)):
            return to.reply(b"", 202)
        return to.reply(basket.answer("till", message, [f"receipt-{len(shop.heard)}"]))

    with models.serving() as server, serving() as shop:
        server.model.answers(answer)
        shop.routes["/mcp"] = till
        shop.routes["/prints"] = lambda to, _: to.reply(
            {"usage": {"prompt_tokens": 3}}, set_cookie="sid=crumb"
        )
        shop.routes["/private"] = lambda to, heard: to.reply(
            {}, 200 if "crumb" in str(heard.headers) else 401
        )
        values = {"MODEL_PORT": server.server_port, "SHOP_PORT": shop.server_port, "SHOP_KEY": KEY}
        values["BEST_OFFER"] = OFFER
        values["BASKET"] = f"{basket.__file__} {folder / 'basket.log'}"
        env = "".join(f"{name}={value}\n" for name, value in values.items())
        with contextlib.closing(Dev(folder, APP, env)) as dev, Finch(dev.ready()) as finch:
            market = SimpleNamespace(dev=dev, finch=finch, shop=shop, bills=bills, env=env, folder=folder)
            market.model, market.exports = server.model, {}
            yield market


def order(market, text, *files, answers=("red", "large"), ends="completed", **terms):
    task = market.finch.task(text, *files, **terms)
    asked = 0
    for answer in answers:
        asked = task.wait("input_required", after=asked).sequence
        task.answer(answer)
    task.wait(ends)
    return task.id


@pytest.fixture(scope="package")
def exported(market):
    """Each kind of order is placed when a test first wants it."""
    kinds = {
        "roses": lambda: order(market, "roses"),
        "markup": lambda: order(market, MARKUP, answers=(MARKUP, "large")),
        "by mcp": lambda: order(market, "by mcp", answers=()),
        "by van": lambda: order(market, "by van", Attachment(b" north", "text/plain"), answers=()),
        "by post": lambda: order(market, "by post", answers=()),
        "by aiohttp": lambda: order(market, "by aiohttp", answers=()),
        "offered": lambda: order(market, "weeds", answers=(), ends="failed", offer_id=OFFER),
        "weeds": lambda: order(market, "weeds", answers=(), ends="failed"),
    }

    def export(name):
        if not (folder := market.folder / "导出" / name).exists():
            result = invoke(
                "tasks", "export", kinds[name](), "--to", folder, "--ready-file", market.dev.ready_file
            )
            assert result.exit_code == 0, result.output
        return folder

    return export


@pytest.fixture
def trial(market, exported, tmp_path, monkeypatch):
    """Runs the command with today's agent, and says what reached the shop and the model meanwhile."""
    monkeypatch.chdir(tmp_path)
    (agent := tmp_path / "今天 agent").mkdir()
    (agent / "listing.toml").write_text(LISTING)

    def run(app, *flags, orders=("roses",), budget=5, as_json=True, env=""):
        (agent / ".env").write_text(market.env + env)
        (agent / "app.py").write_text(app, "utf-8")
        folders = list(map(exported, orders))
        heard, billed = len(market.shop.heard), len(market.bills)
        flags = *flags, *["--json"] * as_json
        result = invoke("trial", *folders, "--budget", budget, "--agent", agent, *flags)
        told = json.loads(result.stdout) if as_json and result.exit_code == 0 else {"orders": []}
        first = next(iter(told["orders"]), {})
        return SimpleNamespace(
            **told | {"result": result, "order": first, "after": first.get("after"), "agent": agent},
            calls=market.shop.calls[heard:],
            heard=market.shop.heard[heard:],
            bills=market.bills[billed:],
        )

    return run
