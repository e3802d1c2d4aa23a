"""Orders that make requests, read the clock and write files: shown, exported and replayed."""

import contextlib
import gzip
import io
import json
import re
import shutil
import sys
import time
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import requests
from mcp import ClientSession, StdioServerParameters, stdio_client

from finch_agent import Agent
from finch_devkit.operate.local import read_dev_stack
from finch_devkit.problem import Problem
from finch_devkit.simulator import Finch
from finch_devkit.testing.loading import imported
from tests.console.page import Page
from tests.console.running import Dev
from tests.orders import basket
from tests.orders.conftest import invoke
from tests.saving.shop import serving
from tests.stack.stand_in import eventually

APP = Path(__file__).with_name("outside.py").read_text("utf-8")
MENDED = APP.replace('{"one": 1}', '{"two": 2}')
KEY, COOKIE, GRANT, SESSION = "sk-shop-0123456789", "crumb-0123", "grant-0123", "session-0123"
ISSUED = {name: f"issued/{name}+0123=" for name in ("token", "session", "role", "role-token", "vault")}
ROLE = f"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIA0123456789ABCDEF</AccessKeyId>
<SecretAccessKey>{ISSUED["role"]}</SecretAccessKey><SessionToken>{ISSUED["role-token"]}</SessionToken>
</Credentials></AssumeRoleResult></AssumeRoleResponse>"""


def stock(shop):
    def quoting(status):
        def route(to, heard):
            sent = json.loads(heard.body or "{}") or parse_qs(urlsplit(heard.path).query) or heard.headers
            key = str(sent.get("api_key") or sent.get("x-api-key") or sent["authorization"])
            body = json.dumps({"key": key, "url": heard.path}).encode()
            to.reply(body.replace(b"/", rb"\/") if status == 401 else body, status)  # as PHP spells it

        return route

    def aws(to, heard):
        is_sts = b"AssumeRole" in heard.body
        to.reply(ROLE.encode() if is_sts else {"SecretString": ISSUED["vault"]})

    def trickle(to, heard):
        to.head(200, content_type="text/event-stream", content_encoding="gzip", connection="close")
        to.wfile.write(gzip.compress(f"data: {heard.headers['x-api-key']}\n\n".encode()))
        to.hang_up()

    def till(to, heard):
        if heard.headers.get("mcp-session-id") == "[secret]" or heard.method != "POST":
            return to.reply({}, 404 if heard.method == "POST" else 405)
        if "id" not in (message := json.loads(heard.body)):
            return to.reply(b"", 202)
        return to.reply(basket.answer("till", message, []), mcp_session_id=f"{SESSION}-{len(shop.heard)}")

    link = f"{shop.url}/link?sig={GRANT}"
    menu = f'{{"price":1.50,  "photo":"{link}","html":"<a href=\\"{link}\\">","key":"\\u0073{KEY[1:]}"}}'
    shop.routes |= {
        "/menu": lambda to, _: to.reply(menu.encode(), set_cookie=f"sid={COOKIE}; Path=/"),
        "/link": lambda to, _: to.reply(b"", 302, location=f"/photo?token={GRANT}"),
        "/photo": lambda to, _: to.reply(b"\x89PNG\0\xff", content_type="image/png"),
        "/news": lambda to, _: to.stream([b"data: open\n\n", b"data: busy\n\n"]),
        "/missing": lambda to, _: to.reply({"error": "No such page"}, 404),
        "/long": lambda to, _: to.reply(f"{KEY} ".encode() * 9000, content_type="text/plain"),
        "/oauth/token": lambda to, _: to.reply({"access_token": ISSUED["token"]}),
        "/login": lambda to, _: to.reply({"token": ISSUED["session"]}),
        "/v2/token": lambda to, _: to.reply({"token": ISSUED["session"]}),
        "/": aws,
        "/mcp": till,
        "/quote": quoting(200),
        "/refuse": quoting(401),
        "/trickle": trickle,
        "/broken": lambda to, heard: to.wfile.write(f"Bad key in {heard.path}\r\n".encode()),
    }


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    with (
        serving() as shop,
        contextlib.closing(
            Dev(
                folder,
                APP,
                f"SHOP_PORT={shop.server_port}\nSHOP_KEY={KEY}\nBASKET={basket.__file__} {folder}/log\n",
                flags=["--replay"],
            )
        ) as dev,
    ):
        stock(shop)

        def run(*arguments):
            return invoke(*arguments, "--ready-file", dev.ready_file)

        ids = {}
        with Finch(dev.ready()) as finch:
            for text, ending in (("buy", "failed"), ("sign in", "completed"), ("fill", "completed")):
                task = finch.task(text)
                if text == "sign in":
                    task.wait("input_required")
                    task.answer("No")
                task.wait(ending)
                ids[text] = task.id
                assert run("tasks", "export", task.id, "--to", folder / text).exit_code == 0
        yield SimpleNamespace(shop=shop, heard=list(shop.heard), dev=dev, run=run, ids=ids, folder=folder)


@pytest.fixture
def replay(orders, tmp_path, monkeypatch):
    """With another key, and in another time zone."""
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    (tmp_path / ".env").write_text("SHOP_KEY=another-key-0123\n")
    monkeypatch.setenv(
        "BASKET", f"{basket.__file__} {tmp_path}/log"
    )  # so the server's command is another too
    monkeypatch.setenv("SHOP_PORT", str(orders.shop.server_port))

    def run(*options, app=MENDED, export=orders.folder / "buy"):
        (tmp_path / "app.py").write_text(app, "utf-8")
        orders.shop.heard.clear()
        return invoke("replay", export, "--agent", tmp_path, *options)

    yield run
    monkeypatch.undo()
    time.tzset()


def steps(orders, name):
    return json.loads(orders.run("tasks", "show", orders.ids[name], "--json").stdout)["steps"]


def reply_of(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.rpartition("  | ")[2])


def opened(data):
    """With whatever is compressed inside it."""
    if zipfile.is_zipfile(file := io.BytesIO(data)):
        with zipfile.ZipFile(file) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    with contextlib.suppress(zlib.error):
        data = zlib.decompress(data)
        return (
            data + zlib.decompressobj(31).decompress(data.partition(b"\n")[2])
            if b"\n\x1f\x8b" in data
            else data
        )
    return data


def files_in(folder):
    return b"".join(opened(path.read_bytes()) for path in folder.rglob("*") if path.is_file())


def test_each_request_is_shown_with_its_status_and_reply_and_each_step_with_its_files(orders):
    one, two, *sent, count = steps(orders, "buy")
    assert (one["changes"], count["state"]) == ({"report.md": "written"}, "failed")
    assert two["changes"] == {"draft": "deleted", "keys/<b>shop": "written", "report.md": "written"}
    shown = {each["arguments"]: each for each in sent}
    assert [(each["name"], each["arguments"], each["status"], each["state"]) for each in sent] == [
        *(
            ("GET 127.0.0.1", path, 302 if path == "/link" else 200, "done")
            for path in ("/menu", "/link", "/photo", "/news")
        ),
        ("GET 127.0.0.1", "/missing", 404, "failed"),
        *(("GET 127.0.0.1", path, 200, "done") for path in ("/long", "/old")),
        ("POST 127.0.0.1", "/pay", 200, "done"),
    ]
    assert (shown["/menu"]["value"]["price"], shown["/menu"]["value"]["key"]) == (1.5, "[secret]")
    assert shown["/news"]["reply"] == "data: open\n\ndata: busy\n\n" and shown["/photo"]["bytes"] == 6
    assert set(shown["/long"]["reply"].split()) == {"[secret]", "…"}
    text = orders.run("tasks", "show", orders.ids["buy"]).stdout
    assert '/missing, status 404\n    | HTTP 404\n    | {"error": "No such page"}\n' in text
    assert "    changed | draft (deleted)\n" in text


def test_a_replay_has_the_orders_time_ids_replies_and_files_and_sends_nothing(orders, replay):
    failed = replay(app=APP)
    assert "It failed as the order did" in failed.stdout and "clock" not in failed.stdout
    assert failed.stdout.count("/news") == 1 and "  saved  http      POST 127.0.0.1/pay\n" in failed.stdout
    paid = json.loads(next(each.body for each in orders.heard if each.path == "/pay"))
    first = reply_of(replay())
    assert first[0] == paid["order"] and first[2:] == [
        *("89504e4700ff", "data: open\n\ndata: busy\n\n", 404, {"number": 8}),
        *("one\ntwo\n", ["keys", "report.md"], 2),
    ]
    assert first[1] < steps(orders, "buy")[-1]["saved_at"].replace("T", " ").replace("Z", "999")
    assert orders.shop.calls == []
    for name in ("one", "two", "GET 127.0.0.1/news"):
        assert reply_of(replay("--again", name)) == first
        assert orders.shop.calls == ["GET /news"] * name.endswith("news")


def test_the_fixture_replays_it_too(orders, replay, finch, tmp_path, monkeypatch):
    expected = reply_of(replay())
    monkeypatch.setenv("SHOP_KEY", "another-key-0123")
    finch._import_app = lambda: finch._test.enter_context(imported(tmp_path / "app.py"))
    assert (finch.replay(orders.folder / "buy").data, finch.app.RAN, orders.shop.calls) == (expected, [], [])


@pytest.mark.parametrize("method", ["post", "put"])
def test_a_request_that_may_change_something_is_sent_only_if_live(orders, replay, method):
    app = MENDED.replace("shop.post(", f"shop.{method}(").replace('"order":', '"ref":')
    stopped = replay(app=app)
    assert f"would send the request '{method.upper()} 127.0.0.1/pay'" in stopped.stdout
    assert (stopped.exit_code, orders.shop.calls) == (1, [])
    assert (replay("--live", app=app).exit_code, orders.shop.calls) == (0, [f"{method.upper()} /pay"])


@pytest.mark.parametrize("client", [httpx, requests], ids=["httpx", "requests"])
@pytest.mark.parametrize("autosave", [True, False])
def test_a_step_that_runs_again_reads_but_changes_nothing_unless_live(orders, finch, client, autosave):
    finch.agent = Agent(reads=["/search"], unsaved=["/session"])

    def pay():
        client.get(f"{orders.shop.url}/menu")
        client.post(f"{orders.shop.url}/oauth/token", data={"grant_type": "client_credentials"})
        client.post(f"{orders.shop.url}/api/token", json={"username": "shop", "password": "sesame"})
        for path in ("search", "session", "pay"):
            with contextlib.suppress(Exception):
                client.post(f"{orders.shop.url}/{path}")
        return "paid"

    finch.agent.task(autosave=autosave)(lambda task: task.step("count", pay))
    orders.shop.heard.clear()
    with pytest.raises(Problem, match=r"would send the request 'POST 127\.0\.0\.1/pay'"):
        finch.replay(orders.folder / "buy")
    posts = [f"POST /{path}" for path in ("oauth/token", "api/token", "search", "session")]
    assert orders.shop.calls == ["GET /menu", *posts]
    assert finch.replay(orders.folder / "buy", live=True).text == "paid"
    assert orders.shop.calls.count("POST /pay") == 1


SIGNED = {"authorization": "AWS4-HMAC-SHA256 Credential=A/20270101/us-east-1/secretsmanager/aws4_request"}


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("DELETE", "/users/7/access_token", {}),
        ("DELETE", "/oauth/token", {}),
        ("POST", "/v1/tokens", {"authorization": "Basic c2hvcDo="}),
        ("POST", "/", SIGNED | {"x-amz-target": "secretsmanager.DeleteSecret"}),
    ],
)
def test_a_step_that_runs_again_neither_changes_a_credential_nor_buys_tokens(
    orders, finch, method, path, headers
):
    def revoke():
        httpx.request(method, orders.shop.url + path, headers=headers)

    finch.agent = Agent()
    finch.agent.task(lambda task: task.step("count", revoke) or "Done")
    orders.shop.heard.clear()
    with pytest.raises(Problem, match=f"would send the request '{method}"):
        finch.replay(orders.folder / "buy")
    assert orders.shop.calls == []


def test_an_async_step_changes_nothing_either(orders, finch):
    finch.agent = Agent()

    @finch.agent.task
    async def work(task):
        async with httpx.AsyncClient() as client:
            await task.step("count", client.put, f"{orders.shop.url}/pay")

    orders.shop.heard.clear()
    with pytest.raises(Problem, match="would send the request 'PUT"):
        finch.replay(orders.folder / "buy")
    assert orders.shop.calls == []


def test_a_replay_that_is_stopped_sends_nothing_to_tidy_up(orders, finch):
    finch.agent = Agent()

    @finch.agent.task
    def changed(task):
        try:
            task.step("book", str, once=True)
        finally:
            httpx.delete(f"{orders.shop.url}/booking", trust_env=False)

    orders.shop.heard.clear()
    with pytest.raises(Problem, match="once=True step 'book'"):
        finch.replay(orders.folder / "buy")
    assert orders.shop.calls == []


def test_a_new_read_is_made_and_takes_no_other_reads_reply(orders, replay):
    assert reply_of(replay(app=MENDED.replace('"/missing"', '"/missing?page=2"')))
    assert orders.shop.calls == ["GET /missing?page=2"]


def test_an_export_has_no_secret_or_cookie_and_its_replies_can_be_edited(orders, replay, tmp_path):
    copy = shutil.copytree(orders.folder / "buy", tmp_path / "tests" / "copy")
    found = files_in(copy).decode(errors="replace")
    assert not [each for each in (KEY[1:], COOKIE, GRANT) if each in found]
    assert "sid=[secret]; Path=/" in found and '{"price":1.50,  "photo":' in found
    assert json.loads(next(copy.glob("saved/003-*.json")).read_bytes())["html"].endswith('?[hidden]">')
    next(copy.glob("saved/*POST*")).write_text('{\n  "number": "a longer one"\n}\n')
    assert reply_of(replay(export=copy))[5] == {"number": "a longer one"}


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_text("PK")], ids=["missing", "damaged"]
)
def test_an_export_that_lacks_a_steps_changes_says_so(orders, replay, tmp_path, harm):
    copy = shutil.copytree(orders.folder / "buy", tmp_path / "tests" / "copy")
    harm(copy / "files" / json.loads((copy / "order.json").read_bytes())["saved"][1]["facts"]["changes"])
    assert "lacks the files that the step 'two' changed" in replay(export=copy).stdout
    assert replay("--again", "two", export=copy).exit_code == 0


def test_no_credential_is_stored_logged_shown_or_exported_and_the_order_still_replays(orders, replay):
    stack, id = read_dev_stack(orders.dev.ready_file), orders.ids["sign in"]
    s3, bucket = stack.client("s3"), stack.outputs["BucketName"]
    items = stack.client("dynamodb").scan(TableName=stack.outputs["TableName"])["Items"]
    objects = [each["Key"] for each in s3.list_objects_v2(Bucket=bucket)["Contents"]]
    shown = json.loads(orders.run("tasks", "show", id, "--json").stdout)
    assert (json.loads(shown["result"]), shown["runs"]) == ([True] * 17, 2)
    places = {
        "table": b"".join(
            opened(value.get("B") or str(value).encode()) for item in items for value in item.values()
        ),
        "bucket": b"".join(opened(s3.get_object(Bucket=bucket, Key=key)["Body"].read()) for key in objects),
        "log": orders.dev.output().encode(),
        "show": (json.dumps(shown) + orders.run("tasks", "show", id).stdout).encode(),
        "export": files_in(orders.folder / "sign in"),
    }
    assert all(b"[the request's api_key" in places[name] for name in ("table", "show", "export"))
    leaks = {name: re.findall(rb".{0,60}issued.{0,30}", data) for name, data in places.items()}
    assert leaks == {name: [] for name in places}
    own = [item for item in items if id in str(item["pk"])]
    assert own and not any(
        KEY.encode() in opened(each.get("B") or str(each).encode()) for item in own for each in item.values()
    )
    assert reply_of(replay(export=orders.folder / "sign in")) == [True] * 17
    assert orders.shop.calls == ["POST /oauth/token", "POST /v2/token", "POST /login", "POST /", "POST /"]


def test_each_mcp_call_is_shown_with_its_arguments_and_result(orders):
    calls = [each for each in steps(orders, "fill") if each.get("method") == "tools/call"]
    assert [
        (each["name"], each["within"], each["params"]["arguments"], each["reply"]) for each in calls[:3]
    ] == [
        ("basket.view", [], {}, "The basket is empty."),
        ("basket.add", ["step:apple"], {"item": "apple"}, "apple"),
        ("basket.add", [], {"item": "pear"}, "apple pear"),
    ]
    text = orders.run("tasks", "show", orders.ids["fill"]).stdout
    assert "| The basket is empty.\n" in text and "item='pear'\n    | apple pear\n" in text
    assert "close" not in text and SESSION not in text and KEY not in json.dumps(calls)


def test_a_replay_sends_an_mcp_server_only_reads_and_what_rebuilds_it(orders, replay, tmp_path):
    def sent(more, *options):
        (log := tmp_path / "log").write_text("")
        result = replay(*options, app=APP.replace("]  # more", f", {more}]"), export=orders.folder / "fill")
        assert not any(b"tools/call" in each.body for each in orders.shop.heard)
        return result, log.read_text().split()

    result, tools = sent("")
    assert (reply_of(result), tools) == (
        ["[secret]"],
        [],
    ) and "  saved  mcp       till.pay\n" in result.stdout
    result, tools = sent("await basket('view')")
    assert (reply_of(result)[1], tools) == ("apple pear", ["add", "add", "view"])
    result, tools = sent(more := "await basket('add', item='fig')")
    assert "would make the MCP call 'basket.add'" in result.stdout and len(tools) < 3
    assert sent(more, "--live")[1] == ["add", "add", "add"]
    result, tools = sent(
        "await task.step('a', basket, 'add', item='fig'), await task.step('b', basket, 'pay')"
    )
    assert "would make the MCP call 'basket.pay'" in result.stdout and tools == ["add", "add", "add"]


def test_with_autosave_off_a_replay_makes_no_mcp_call_that_may_change_something(orders, finch, tmp_path):
    (log := tmp_path / "log").write_text("")
    finch.agent = Agent()

    @finch.agent.task(autosave=False)
    async def work(task):
        server = StdioServerParameters(command=sys.executable, args=[basket.__file__, str(log)])
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            for tool in ("view", "pay"):
                await session.call_tool(tool, {})
        return "Done"

    with pytest.raises(Problem, match=r"would make the MCP call 'basket\.pay'"):
        finch.replay(orders.folder / "buy")
    assert log.read_text().split() == ["view"]


def test_a_replay_cannot_join_or_end_the_buyers_session_with_an_mcp_server(orders):
    assert any(SESSION in each.headers.get("mcp-session-id", "") for each in orders.heard)
    assert SESSION.encode() not in files_in(orders.folder / "fill")


def test_the_console_has_the_requests_and_files_and_counts_what_a_run_replayed(orders):
    with Page(orders.dev.ready().console_url) as page:
        page.start("task", "buy")
        page.find("span", name="count", state="failed")
        page.find("span", name="two", note="3 files changed")  # the lines with an error are filled in first
        missing = page.find("span", arguments="/missing", note="status 404")
        assert [(each["title"], each["text"]) for each in missing["parts"]] == [
            ("path", "/missing"),
            ("reply", '{\n  "error": "No such page"\n}'),
            ("error", "HTTP 404"),
        ]
        thread = page.start("task", "sign in")
        page.heard(thread, "question")
        page.say(thread, "No")
        page.find("thread", id=thread, status="completed")
        # A run gives its count as it ends, which is after the order has.
        counts = eventually(
            lambda: [
                run["replayed"] for each in page.items("order") for run in each["resumes"] if run["replayed"]
            ]
        )
        assert counts[0] == 18  # not the sign-in, which is sent again


def test_until_stops_a_test_after_a_request(orders, finch):
    finch.agent = Agent()

    @finch.agent.task
    def browse(task):
        return [httpx.get(orders.shop.url + path, trust_env=False).status_code for path in ("/a", "/b", "/c")]

    orders.shop.heard.clear()
    assert (finch.task("Go", until="GET 127.0.0.1/b").status, orders.shop.calls) == (
        "working",
        ["GET /a", "GET /b"],
    )
