"""Nothing but a read or a model call leaves a trial, unless the seller allows it."""

import json
from importlib.util import find_spec

import pytest

from tests.trial.conftest import APP, changed

HEAD = APP.partition("@agent.task")[0]
CLIENTS = {
    "httpx": 'httpx.post(f"{URL}/{path}").json()',
    "requests": 'requests.post(f"{URL}/{path}").json()',
    "urllib": 'json.load(urllib.request.urlopen(f"{URL}/{path}", b""))',
    "async httpx": "asyncio.run(by_httpx(path))",
}
# tests/slow/test_clients.py runs this file's tests of aiohttp and MCP again, with other packages.
CLIENTS |= {"aiohttp": "asyncio.run(by_aiohttp(path))"} if find_spec("aiohttp") else {}
TOOLS = """
import json, smtplib, socket, subprocess, threading, urllib.request
from contextlib import suppress


async def by_httpx(path):
    async with httpx.AsyncClient() as client:
        return (await client.post(f"{URL}/{path}")).json()


def refund(path="refund"):
    return requests.post(f"{URL}/{path}").json()


def model(**more):
    body = {"model": "dear", "messages": [{"role": "user", "content": "Buy"}], **more}
    return httpx.post(f"http://127.0.0.1:{os.environ['MODEL_PORT']}/v1/chat/completions", json=body).text


PORT = int(os.environ["SHOP_PORT"])
SEND = f"import urllib.request as u; u.urlopen('{URL}/refund', b'')"
"""


def app(*lines, decorator="@agent.task", top=""):
    body = "".join(f"    {line}\n" for line in lines)
    return f"{HEAD}{TOOLS}\n{top}\n\n{decorator}\ndef work(task):\n{body}    return 'done'\n"


def test_an_unchanged_agent_gets_every_recorded_result_and_no_mark(trial):
    tried = trial(APP)
    assert (tried.calls, tried.after["text"]) == ([], tried.order["before"]["text"])
    assert [(each["name"], each["how"]) for each in tried.order["effects"]] == [
        ("buy", "recorded"),
        ("POST 127.0.0.1/message", "recorded"),
    ]
    assert tried.order["reads"] == {"recorded": 1, "live": 0}


def test_other_arguments_are_marked_and_a_new_read_is_live(trial):
    tried = trial(changed("bought = buy(colour)", "bought = buy('blue')", '"size": size', '"size": "tiny"'))
    assert tried.calls == ["GET /price?size=tiny"]
    assert tried.after["text"].split()[-2:] == tried.order["before"]["text"].split()[-2:]
    bought, sent = tried.order["effects"]
    assert (bought["recorded_arguments"], bought["arguments"]) == ("colour='red'", "colour='blue'")
    assert {bought["how"], sent["how"]} == {"recorded, with other arguments"}
    assert json.loads(sent["arguments"])["size"] == "tiny"


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_the_recorded_reply_even_inside_a_step_and_only_once(trial, client):
    send = f"send = lambda path: {CLIENTS[client]}"
    tried = trial(app(send, "task.ask('a', str(task.step('one', send, 'message')))", "send('message')"))
    assert tried.calls == []
    assert (
        tried.order["answers"][0]["question"] == f"{{'number': {tried.order['before']['text'].split()[-1]}}}"
    )
    assert tried.after["status"] == "stopped"
    assert "POST 127.0.0.1/message, which has no recorded reply" in tried.after["note"]


def test_a_reply_that_aiohttp_unpacked_is_in_the_export(trial):
    pytest.importorskip("aiohttp")
    tried = trial(APP, orders=["by aiohttp"])
    assert (tried.calls, tried.after["data"]) == ([], tried.order["before"]["data"])


STOPPED = {
    "a request in a step": (app("task.step('tidy', refund)"), "in 'tidy'"),
    "a request with autosave off": (app("refund()", decorator="@agent.task(autosave=False)"), "/refund"),
    "an unsaved host": (
        app("refund()").replace("mcp_rebuild=", 'unsaved=["127.0.0.1"], mcp_rebuild='),
        "/refund",
    ),
    "a PUT": (app("httpx.put(f'{URL}/refund')"), "PUT"),
    "a tidy-up": (app("try: refund()", "except BaseException: httpx.delete(f'{URL}/all')"), "/refund"),
    "a swallowed stop": (app("with suppress(BaseException): refund()"), "/refund"),
    "a thread": (app("(t := threading.Thread(target=refund)).start(); t.join()"), "/refund"),
    "a car of some model": (
        app("httpx.post(f'{URL}/cars', json={'model': 'roadster', 'prompt': 'red'})"),
        "/cars",
    ),
    "a new assistant": (app("httpx.post(f'{URL}/v1/assistants', json={'model': 'dear'})"), "/v1/assistants"),
    "a revoked token": (app("httpx.delete(f'{URL}/oauth/tokens')"), "--allow 127.0.0.1/oauth/tokens"),
    "a card's auth": (app("refund('cards/auth')"), "/cards/auth"),
    "a vault": (
        app("import boto3", "boto3.client('secretsmanager', endpoint_url=URL).delete_secret(SecretId='a')"),
        "DeleteSecret",
    ),
    "a second purchase": (app("buy('red')", "buy('blue')"), "--allow buy"),
    "a new once step": (app("task.step('give back', refund, once=True)"), "--allow 'give back'"),
    "a third question": (app("[task.ask(f'q{n}', f'Number {n}?') for n in range(3)]"), "Number 2?"),
    "a WebSocket": (app("httpx.get(URL, headers={'upgrade': 'websocket'})"), "WebSocket"),
    "mail": (app("task.step('mail', smtplib.SMTP, 'localhost', PORT, timeout=1)"), "--allow localhost"),
    "an async socket": (app("asyncio.run(asyncio.open_connection('127.0.0.1', PORT))"), "--allow 127.0.0.1"),
    "a program": (app("subprocess.run([sys.executable, '-c', SEND])"), "--allow python"),
    "a shell": (app("os.system(f'{sys.executable} -c \"{SEND}\"')"), "--allow sh"),
    "a fork": (app("if not os.fork(): refund()"), "--allow python"),
    "a hosted MCP server": (app("model(tools=[{'type': 'mcp', 'server_url': URL}])"), "model's maker"),
}


@pytest.mark.parametrize("case", STOPPED)
def test_an_effect_with_no_recorded_result_stops_its_order(trial, case):
    source, says = STOPPED[case]
    tried = trial(source)
    assert (tried.calls, tried.bills, tried.after["status"], tried.stopped) == ([], [], "stopped", None)
    assert says in tried.after["note"]
    assert tried.offers[0]["compared"] == 0


def test_a_client_in_c_stops_its_order(trial, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "pycurl.py").write_text("class Curl: ...")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    source = app("Curl()", top="from pycurl import Curl")
    assert "--allow pycurl" in trial(source).after["note"]
    assert trial(source, "--allow", "pycurl").after["status"] == "completed"


@pytest.mark.parametrize("line", ["refund()", "model()", "socket.create_connection(('127.0.0.1', PORT))"])
def test_an_effect_of_the_import_ends_the_trial(trial, line):
    tried = trial(app(top=f"with suppress(BaseException): {line}"))
    assert (tried.calls, tried.bills, tried.result.exit_code) == ([], [], 1)
    assert "The agent's import would" in tried.result.output


def test_what_is_left_for_after_the_order_is_never_sent(trial):
    tried = trial(app("import atexit; atexit.register(refund)"))
    assert (tried.calls, tried.after["status"]) == ([], "completed")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("refund()", " HTTP://127.0.0.1/refund\n"),
        ("buy('red'), buy('blue')", "buy"),
        ("task.step('give back', refund)", "give back"),
        ("subprocess.run([sys.executable, '-c', SEND])", "python"),
        (
            "(s := socket.create_connection(('localhost', PORT))).send(b'POST / HTTP/1.0\\n\\n'), s.recv(9)",
            "localhost",
        ),
    ],
)
def test_allow_lets_one_thing_through_and_no_other(trial, line, name):
    tried = trial(app(line, "refund('other')"), "--allow", name)
    assert len(tried.calls) == 1 and "/other" not in tried.calls[0]
    assert "/other" in tried.after["note"]
    assert tried.order["effects"][-1]["how"] == "made for real"


def test_credentials_reads_and_the_orders_own_server_need_no_leave(trial):
    tried = trial(
        app(
            "httpx.post(f'{URL}/oauth/token', data={'grant_type': 'client_credentials'})",
            "task.step('look', lambda: httpx.post(f'{URL}/_search').text)",
            "own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())",
            "import platform; platform.processor(); subprocess.run(['uname', '-a'])",
            top="httpx.get(f'{URL}/menu')",
        )
    )
    assert (tried.calls, tried.after["status"]) == (
        ["GET /menu", "POST /oauth/token", "POST /_search"],
        "completed",
    )


def test_a_handler_that_is_replayed_uses_no_result_twice_and_pays_once(trial):
    once = "if not AGAIN: AGAIN.append(1); task._run.halt(Paused(0))"
    top = "AGAIN = []\nfrom finch_agent.durable.outcomes import Paused"
    tried = trial(app("think('a'), task.ask('a', 'A?'), buy('red'), refund('message')", once, top=top))
    assert (tried.after["status"], len(tried.bills), tried.calls) == ("completed", 1, [])
    assert (len(tried.order["effects"]), len(tried.order["answers"])) == (2, 1)


def test_an_effect_that_is_left_out_or_hides_its_arguments_is_marked(trial):
    tool = "inner = lambda colour: refund(task.text); inner.__name__ = inner.__qualname__ = 'buy'"
    tried = trial(app(tool, "saved(inner, once=True)('red')"))
    assert [(each["name"], each["how"]) for each in tried.order["effects"]] == [
        ("buy", "recorded, with arguments that cannot be compared"),
        ("POST 127.0.0.1/message", "made then, but not this time"),
    ]


def test_a_purchase_that_looks_like_a_model_call_is_not_sent_and_nor_is_its_job_polled(trial):
    tried = trial(changed("a rose", "a lily"), orders=["by post"], budget=2)
    assert (tried.calls, tried.after["text"], tried.stopped) == ([], tried.order["before"]["text"], None)
    assert (tried.spent_usd, tried.after["usd"]) == pytest.approx((tried.bills[0], 3 + tried.bills[0]))


def test_a_read_that_is_refused_for_a_cookie_that_the_export_hid_is_no_failure_of_the_agents(trial):
    tried = trial(changed("think(ready)", "shop.get('/private').raise_for_status()"), orders=["by post"])
    assert (tried.calls, tried.after["status"]) == (["GET /private"], "stopped")
    assert "an export does not keep" in tried.after["note"]


def test_a_marked_request_shows_its_query_and_body_less_any_secret(trial):
    line = "requests.post(f'{URL}/message?to=all', {'pass': os.environ['PASS']})"
    tried = trial(app(line), env="PASS=correct horse 9!\n")
    assert tried.order["effects"][0]["arguments"] == "?to=all pass=[secret]"


def tools_called(tried):
    messages = (json.loads(each.body) for each in tried.heard if each.body)
    return [each["params"]["name"] for each in messages if each["method"] == "tools/call"]


def test_an_mcp_effect_gets_its_recorded_result_and_a_basket_is_rebuilt_only_for_a_live_read(
    market, trial, exported
):
    exported("by mcp")
    (log := market.folder / "basket.log").write_text("")
    tried = trial(changed('item="vase"', 'item="pot"'), orders=["by mcp"])
    assert (tools_called(tried), log.read_text()) == ([], "")
    assert tried.after["data"] == tried.order["before"]["data"]
    assert [each["how"] for each in tried.order["effects"]] == [
        "recorded",
        "recorded",
        "recorded, with other arguments",
    ]

    tried = trial(changed("]  # more", ', await basket("view"), await till("view")]'), orders=["by mcp"])
    assert (tools_called(tried), log.read_text(), tried.after["data"][2]) == (["view"], "add view ", "rose")


def test_a_new_mcp_effect_stops_its_order_unless_it_is_allowed(trial):
    source = changed("]  # more", ', await till("pay", item="more")]')
    tried = trial(source, orders=["by mcp"])
    assert (tools_called(tried), tried.after["status"]) == ([], "stopped")
    assert "--allow till.pay" in tried.after["note"]
    tried = trial(source, "--allow", "till.pay", orders=["by mcp"])
    assert (tools_called(tried), tried.after["status"]) == (["pay"], "completed")
