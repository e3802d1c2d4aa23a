"""The console over HTTP, on a running `dev`. In one file, so that parallel workers start only one."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from finch_devkit.console.direct import ExactDirect, read_input
from tests.console.page import APP, KEY, LISTING
from tests.stack.stand_in import eventually


def test_the_page_is_served_under_a_policy_that_allows_only_its_own_scripts(page):
    reply = page.get(str(page.base_url).rstrip("/"), follow_redirects=True)
    policy = reply.headers["Content-Security-Policy"]
    assert "static/main.js" in reply.text
    assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_other_hosts_and_origins_can_neither_read_nor_order(page, headers):
    assert page.get("feed", headers=headers).status_code == 403
    order = {"mode": "conversation", "text": "foreign"}
    assert page.post("threads", json=order, headers=headers).status_code == 403
    assert page.items("thread", title="foreign") == []


def test_a_link_or_a_forwarded_port_opens_the_page(page):
    assert page.get("", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).is_success
    assert page.get("feed", headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).is_success


@pytest.mark.parametrize("path", ["static/..%2Fsite.py", "static/site.py", "files/none", "threads", "x/y/z"])
def test_nothing_else_is_served(page, path):
    assert page.get(path).status_code == 404


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"text": " \r\n"}, "Write a message"),
        ({"text": "字" * 10_001}, "10,000 characters"),
        ({"text": "\ud800"}, "not JSON"),
        ({"text": "x" * 2**20}, "1 MiB"),
        ({"mode": "poem"}, "mode"),
        ({"files": ["none"]}, "no such file"),
        ({"files": ["none"] * 11}, "10 files"),
        ({"files": [{}]}, "files"),
        ({"quantity": 101}, "1 to 100"),
        ({"seconds": 0}, "1 to 86,400"),
        ({"parameters": "{'a': 1}"}, "parameters field is not JSON"),
        ({"parameters": "[]"}, "JSON object"),
        ({"data": "7"}, "object or an array"),
        ({"data": "[1e999]"}, "JSON part is not JSON"),
        ({"data": "[" * 101 + "]" * 101}, "100 levels"),
        ({"data": "[" * 100_000}, "100 levels"),
        ({"media_types": "png"}, "not a media type"),
        ({"offer_id": "gold\u200b"}, "U+200B ZERO WIDTH SPACE"),
        ({"offer_id": "金牌"}, "U+91D1"),
        ({"offer_id": "g" * 129}, "the most is 128"),
    ],
)
def test_a_bad_order_is_told_why_and_starts_nothing(page, fields, told):
    before = len(page.items("thread"))
    reply = page.post("threads", content=json.dumps({"mode": "task", "text": "hello"} | fields))
    assert reply.is_client_error and told in reply.json()["message"]
    assert len(page.items("thread")) == before


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"{}"])
def test_a_body_that_is_no_order_is_refused(page, body):
    assert [page.post(path, content=body).status_code for path in ("threads", "direct")] == [400, 400]


def test_a_chat_goes_on_after_a_question_and_keeps_its_history(page):
    thread = page.start("conversation", "report")
    assert page.heard(thread, "question")["text"] == "Which quarter?"
    page.say(thread, "Q3")
    assert page.heard(thread, "agent")["text"] == "Message 3: Q3"
    assert len(page.find("thread", id=thread)["ids"]) == 2  # The conversation's, and one invocation's.


def test_pasted_json_and_terms_reach_the_agent_exactly(page):
    pasted = {
        "data": "\ufeff [9007199254740993]\r\n",
        "parameters": '{"语": 1}',
        "offer_id": "\ufeff gold\r\n",
    }
    [told] = page.heard(page.start("conversation", "", **pasted), "agent")["data"]
    assert json.loads(told) == {"data": [[9007199254740993]], "parameters": {"语": 1}, "offer": "gold"}


def test_a_task_takes_a_file_and_one_answer_and_delivers(page):
    notes = page.upload("笔记 1.txt", b"wren").json()
    thread = page.start("task", "write", files=[notes["id"]])
    page.heard(thread, "question")
    assert [page.say(thread, text).status_code for text in ("formal", "casual")] == [200, 409]
    [report] = page.heard(thread, "agent")["files"]
    assert page.get(f"files/{report['id']}").text == "# formal\nWREN"
    roles = [entry["role"] for entry in page.items("entry", thread=thread)]
    assert [role for role in roles if role != "progress"] == ["buyer", "question", "buyer", "agent"]
    ids = set(page.find("thread", id=thread)["ids"])
    labels = {row["label"] for row in page.items("row") if ids & set(row["ids"])}
    assert {"dispatch", "download", "callback", "answer", "upload", "worker"} <= labels


def test_a_canceled_task_takes_no_answer(page):
    thread = page.start("task", "write")
    page.heard(thread, "question")
    assert page.post(f"threads/{thread}/cancel").is_success
    page.find("thread", id=thread, status="canceled")
    assert page.say(thread, "late").status_code == 409


@pytest.mark.parametrize("mode", ["conversation", "task"])
def test_a_crash_comes_with_the_agents_own_frames(page, dev, mode):
    entry = page.heard(page.start(mode, "crash"), "failed")
    assert "no such" not in entry["text"]
    assert 'app.py", line' in entry["cause"] and "LookupError: no such" in entry["cause"]
    assert "finch_agent" not in entry["cause"]
    assert entry["cause"].strip().splitlines()[-1] in dev.output()


def test_a_refused_turn_says_why_and_the_chat_goes_on(page):
    thread = page.start("conversation", "busy")
    entry = page.heard(thread, "violation")
    assert "503" in entry["text"] and "the nest is full" in entry["cause"]
    page.say(thread, "again")
    assert page.heard(thread, "agent")["text"] == "Message 1: again"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_direct_call_goes_by_either_method(page, method):
    output = page.direct('{"name": "007", "count": 2}', method=method).json()["output"]
    assert json.loads(json.loads(output)["got"]) == {"name": "007", "count": 2}
    assert page.items("row", label="direct", group="request")[-1]["text"].startswith(method)


def test_direct_failures_say_why(page):
    assert "Name somebody." in page.direct('{"name": "nobody"}', "preflight").json()["problem"]
    assert "LookupError: no such name" in page.direct('{"name": "crash"}').json()["cause"]
    assert "only an object" in page.direct("[1]", method="GET").json()["problem"]
    assert "65,536" in page.direct(json.dumps("x" * 70_000)).json()["problem"]
    assert "URL" in page.direct(f'{{"name": "{"字" * 20_000}"}}', method="GET").text
    assert "not JSON" in page.direct("{name}").json()["message"]


def test_neither_the_page_nor_the_terminal_is_given_a_secret_or_a_signed_url(page, dev):
    ready = dev.ready()
    reply = page.heard(page.start("conversation", "leak"), "agent")
    assert reply["text"] == "[hidden: MY_KEY] https://files.example/a.png?[hidden]"
    page.post(f"{ready.direct_url}/invoke", headers={"Authorization": "Bearer someone-elses"})
    dev.call(name=ready.request_secret + ready.callback_secret + ready.direct_headers["Authorization"])
    shown = page.get("feed").text + dev.output()
    assert "put_url" in shown and "X-Agent-Signature" in shown
    token = ready.direct_headers["Authorization"].split()[1]
    for secret in (
        KEY,
        ready.request_secret,
        ready.callback_secret,
        token,
        "someone-elses",
        "sig=",
        "=abcdef",
    ):
        assert secret not in shown


def test_anyones_request_is_shown_however_deep_or_long(page, dev):
    body = "[" * 500 + "1," * 500_000 + "1" + "]" * 500
    assert page.post(dev.ready().invocation_url, content=body).status_code == 401
    row = page.items("row", label="dispatch")[-1]
    assert (row["status"], row["signed"], row["gist"]) == (401, False, "auth_failed")
    assert len(json.dumps(row)) < 30_000


def test_the_feed_waits_and_then_gives_only_what_is_new(page):
    first = page.get("feed").json()
    cursor = {"session": first["session"], "version": first["version"]}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(page.get, "feed", params=cursor)
        assert "problem" not in page.post("health").json()
    assert min(item["version"] for item in waiting.result().json()["items"]) > first["version"]
    assert page.get("feed", params={"version": "x"}).status_code == 400


def test_an_upload_is_served_in_ranges_under_its_own_name(page):
    file = page.upload('鸟 "x"\r\n.mp4', b"0123456789").json()
    reply = page.get(f"files/{file['id']}", headers={"Range": "bytes=2-4"})
    assert (reply.status_code, reply.content, reply.headers["Content-Range"]) == (206, b"234", "bytes 2-4/10")
    assert reply.headers["Content-Disposition"] == "inline; filename*=UTF-8''%E9%B8%9F%20%22x%22%0D%0A.mp4"
    assert page.upload(" ", b"x").status_code == 400


def test_a_broken_save_is_shown_until_it_is_mended(page, dev):
    good = (dev.agent / "app.py").read_text("utf-8")
    dev.save("app.py", "import no_such_bird", until="does not load")
    error = page.find("agent")["error"]
    assert 'app.py", line 1' in error and "requirements.in" in error
    dev.save("app.py", good)
    [agent] = eventually(lambda: page.items("agent", error=""))
    assert json.loads(agent["direct"])["example"] == {"name": "Wren"}


def test_a_form_takes_neither_text_nor_files(page, dev):
    dev.save("listing.toml", LISTING)
    for more in ({"text": "hello"}, {"files": [page.upload("notes.txt", b"wren").json()["id"]]}):
        reply = page.post("threads", json={"mode": "task", "data": '{"topic": "Beaks"}', **more})
        assert reply.status_code == 400 and "'Brief' has a form" in reply.text
    dev.save("listing.toml", "")


def test_with_no_listing_an_order_goes_to_a_handler_that_exists_also_when_it_is_run_again(page, dev):
    dev.save("app.py", APP.replace("@agent.task", '@agent.task(offer="old")'))
    thread = page.start("task", "", data="[1]")
    assert json.loads(page.heard(thread, "agent")["data"][0])["offer"] == "old"
    dev.save("app.py", APP.replace("@agent.task", '@agent.task(offer="new")'))
    again = page.post(f"threads/{thread}/again").json()["id"]
    assert json.loads(page.heard(again, "agent")["data"][0])["offer"] == "new"
    dev.save("app.py", APP)


def test_a_direct_input_keeps_its_numbers_as_they_were_typed():
    direct, typed = ExactDirect(None, "", {}), '{"a":[19.90,-0,1E2,0.1234567890123456789012],"语":"x"}'
    assert direct.request("invoke", read_input(f"\ufeff {typed}\r\n")).body.decode() == typed
