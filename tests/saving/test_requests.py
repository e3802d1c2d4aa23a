"""A request that the agent makes itself is sent once, and a replay gets what the first run got."""

import http.client
import io
import json
import secrets
import socket
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool

import boto3
import httpx
import pytest
import requests
import urllib3

from finch_agent import Agent, Busy, Canceled, Fail, saved
from finch_agent.adapters.http import calls
from tests.models.calling import PRICES, body
from tests.saving.clients import by_pieces


def seen_in_each_run(finch, work, autosave=True):
    """What `work` gave in every run that got past it."""
    finch.agent, seen = Agent(), []

    @finch.agent.task(autosave=autosave)
    def job(task):
        seen.append(work())
        task.ask("more", "More?")
        return "Done"

    assert finch.task("Go").answer("No").text == "Done"
    assert len(seen) > 1
    return seen


def caught(send, *arguments, **keywords):
    try:
        return send(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__, str(error).split(" at 0x")[0]


def test_each_request_is_sent_once_and_equal_ones_keep_their_own_replies(finch, shop, send):
    def work():
        return [
            send(method, f"{shop.url}/x?q=1", b"{}") for method in ("GET", "POST", "POST", "PUT", "DELETE")
        ]

    seen = seen_in_each_run(finch, work)
    assert seen == [[(200, f'{{"number": {number}}}') for number in range(1, 6)]] * len(seen)
    assert [each.body for each in shop.heard] == [b"{}"] * 5


def test_with_autosave_off_each_replay_sends_again(finch, shop):
    assert len(set(seen_in_each_run(finch, lambda: httpx.post(shop.url).text, autosave=False))) == 2


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("trouble", ["refusal", "hang-up", "half", "silence", "nobody", "empty", "chunked"])
def test_the_first_run_and_a_replay_see_what_an_unsaved_run_sees(finch, shop, send, method, trouble):
    over = threading.Event()
    shop.routes["/x"] = {
        "refusal": lambda handler, _: handler.reply({"error": "卖完了"}, 503),
        "hang-up": lambda handler, _: handler.hang_up(),
        "half": lambda handler, _: handler.stream([b"half"], "text/plain", ends=False),
        "silence": lambda *_: over.wait(),
        "empty": lambda handler, _: handler.head(204),
        "chunked": lambda handler, _: handler.stream([b"one", b"two"], "text/plain"),
    }.get(trouble)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}" if trouble == "nobody" else shop.url

        def work():
            return caught(send, method, f"{url}/x?key=abcd1234", seconds=0.2 if trouble == "silence" else 60)

        plain, sent = work(), len(shop.heard)
        seen = seen_in_each_run(finch, work)
    over.set()
    assert len(set(seen)) == 1
    assert (
        seen[0][0] == plain[0] if trouble == "half" else seen[0] == plain
    )  # that error counts the bytes read
    assert trouble == "silence" or len(shop.heard) == 2 * sent


def test_a_redirect_is_followed_in_a_replay_as_it_was_at_first(finch, shop, send):
    shop.routes["/old"] = lambda handler, _: handler.reply({}, 302, location="/new")
    assert len(set(seen_in_each_run(finch, lambda: send("GET", f"{shop.url}/old")))) == 1
    assert shop.calls == ["GET /old", "GET /new"][: 1 if send is by_pieces else 2]


@pytest.mark.parametrize("session", [requests.Session, httpx.Client])
def test_a_session_has_its_cookie_again_after_a_replay(finch, agent, shop, session):
    shop.routes["/add"] = lambda handler, _: handler.reply({}, set_cookie="basket=7")

    @agent.task
    def job(task):
        with session() as client:
            client.post(f"{shop.url}/add")
            task.ask("more", "More?")
            return client.post(f"{shop.url}/pay").text

    assert finch.task("Go").answer("No").status == "completed"
    assert [each.headers.get("cookie") for each in shop.heard] == [None, "basket=7"]


def test_a_clients_own_retries_go_on_and_are_replayed(finch, shop):
    shop.routes["/x"] = lambda handler, _: handler.reply({}, 200 if len(shop.heard) > 2 else 503)

    def work():
        with requests.Session() as session:
            retry = urllib3.Retry(5, status_forcelist=[503], allowed_methods=None)
            session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
            return session.post(f"{shop.url}/x", data=io.BytesIO(b"file")).status_code

    assert set(seen_in_each_run(finch, work)) == {200}
    assert [each.body for each in shop.heard] == [b"file"] * 3


def test_a_pool_gets_each_connection_back(finch, shop):
    def work():
        with urllib3.HTTPConnectionPool("127.0.0.1", shop.server_port, maxsize=1, block=True) as pool:
            return [
                pool.urlopen("GET", "/", pool_timeout=5, preload_content=each).data
                for each in (False, True) * 2
            ]

    assert len(set(map(tuple, seen_in_each_run(finch, work)))) == 1


def test_one_connection_carries_one_request_after_another(finch, shop):
    def work():
        connection, replies = http.client.HTTPConnection("127.0.0.1", shop.server_port), []
        for method in ("HEAD", "POST", "GET"):
            connection.request(method, "/")
            replies.append(connection.getresponse().read())
        connection.close()
        return tuple(replies)

    assert set(seen_in_each_run(finch, work)) == {(b"", b'{"number": 2}', b'{"number": 3}')}


@pytest.mark.parametrize("post", [httpx.post, requests.post])
def test_an_upload_matches_whatever_its_boundary_and_temporary_name(finch, shop, post):
    def work():
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            file.write(b"sound" * 50_000)
            file.seek(0)
            return post(shop.url, files={"file": file}).text

    assert set(seen_in_each_run(finch, work)) == {'{"number": 1}'}
    assert b"sound" * 50_000 in shop.heard[0].body


def test_a_body_that_can_be_read_only_once_arrives_whole(finch, shop):
    def work():
        httpx.post(shop.url, content=iter([b"a", b"b"]))
        requests.post(shop.url, data=iter([b"c", b"d"]))
        urllib.request.urlopen(shop.url, io.BytesIO(b"ef")).close()

    seen_in_each_run(finch, work)
    assert [each.body for each in shop.heard] == [b"ab", b"cd", b"ef"]


@pytest.mark.parametrize("differ", ["?day={}", "/{}", "body", "x-amz-target"])
def test_requests_that_differ_only_in_a_date_are_not_confused_in_another_order(finch, agent, shop, differ):
    shop.routes |= dict.fromkeys(
        ["/x", "/x/2027-01-01", "/x/2027-01-02"], lambda handler, heard: handler.reply(repr(heard))
    )
    days = ["2027-01-01", "2027-01-02"]

    def search(day):
        url = f"{shop.url}/x{differ.format(day) * ('{' in differ)}"
        options = {"content": day * (differ == "body"), "headers": {differ: day} if "amz" in differ else {}}
        return httpx.request("GET", url, **options).text

    @agent.task
    def job(task):
        found = {day: search(day) for day in days}
        days.reverse()
        task.ask("more", "More?")
        return [day in text for day, text in found.items()]

    assert finch.task("Go").answer("No").data == [True, True]
    assert len(shop.heard) == 2


def test_a_new_signature_or_key_is_the_same_request(finch, shop):
    def work():
        query = {"q": "tea", "X-Amz-Signature": secrets.token_hex(), "access_token": secrets.token_hex()}
        return httpx.post(shop.url, params=query, json={"api_key": "k1" + secrets.token_hex()}).text

    assert set(seen_in_each_run(finch, work)) == {'{"number": 1}'}


def test_aws_calls_are_saved_with_the_tokens_that_boto3_makes_up(finch, shop):
    shop.routes["/bucket/a"] = lambda handler, _: handler.reply(b"")

    def work():
        table = boto3.client("dynamodb", endpoint_url=shop.url)
        table.transact_write_items(TransactItems=[{"Delete": {"TableName": "orders", "Key": {}}}])
        table.get_item(TableName="orders", Key={})
        boto3.client("s3", endpoint_url=shop.url).put_object(Bucket="bucket", Key="a", Body=b"report")

    seen_in_each_run(finch, work)
    assert shop.calls == ["POST /", "POST /", "PUT /bucket/a"]
    assert "ClientRequestToken" in json.loads(shop.heard[0].body)
    assert b"report" in shop.heard[2].body


def test_threads_keep_their_own_replies(finch, shop):
    def work():
        with ThreadPoolExecutor(4) as pool:
            return tuple(pool.map(lambda number: requests.post(f"{shop.url}/{number}").text, range(8)))

    assert len(set(seen_in_each_run(finch, work))) == 1
    assert len(shop.heard) == 8


def test_inside_a_step_the_step_is_what_is_saved(finch, agent, shop):
    @agent.task
    def job(task):
        return saved(order)(shop.url) + task.step("step", lambda: httpx.post(shop.url).text)

    def order(url):
        return httpx.post(url).text

    result = finch.task("Go")
    assert (len(shop.heard), sorted(row.kind for row in result._sequel.memory.rows())) == (
        2,
        ["step", "tool"],
    )


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_stream_that_ends_is_saved(finch, shop, send, method):
    shop.routes["/x"] = lambda handler, _: handler.stream(
        [b"data: %d\n\n" % len(shop.heard), b"data: end\n\n"]
    )
    assert set(seen_in_each_run(finch, lambda: send(method, f"{shop.url}/x"))) == {
        (200, "data: 1\n\ndata: end\n\n")
    }


def first_line_by_httpx(method, url):
    with httpx.stream(method, url) as response:
        return next(response.iter_lines())


def first_line_by_requests(method, url):
    with requests.request(method, url, stream=True) as response:
        return next(response.iter_lines(decode_unicode=True))


@pytest.mark.parametrize("first_line", [first_line_by_httpx, first_line_by_requests])
@pytest.mark.parametrize("kind", ["text/event-stream", "text/plain"])
@pytest.mark.parametrize(("method", "lines"), [("GET", ["1", "2"]), ("POST", ["1", "1"])])
def test_an_endless_stream_is_passed_on_as_it_comes(finch, shop, first_line, kind, method, lines):
    over = threading.Event()

    def endless():
        yield b"%d\n" % len(shop.heard)
        over.wait()

    shop.routes["/x"] = lambda handler, _: handler.stream(endless(), kind)
    seen = seen_in_each_run(finch, lambda: first_line(method, f"{shop.url}/x"))
    over.set()
    assert seen == lines


@pytest.mark.parametrize("has_length", [True, False])
def test_a_download_past_the_limit_is_fetched_again(finch, shop, send, monkeypatch, has_length):
    monkeypatch.setattr(calls, "MAX_STEP_BYTES", 10)
    text = secrets.token_hex(100_000)
    shop.routes["/x"] = lambda handler, _: (
        handler.reply(text.encode()) if has_length else handler.stream([text.encode()], "text/plain")
    )
    assert seen_in_each_run(finch, lambda: send("GET", f"{shop.url}/x")) == [(200, text)] * len(shop.heard)


def test_a_purchase_whose_reply_is_past_the_limit_is_not_made_again(finch, agent, shop, monkeypatch):
    monkeypatch.setattr(calls, "MAX_STEP_BYTES", 10)
    agent.task(lambda task: [httpx.post(shop.url).text, task.ask("more", "More?").text])
    assert (finch.task("Go").answer("No").error.code, len(shop.heard)) == ("step_in_doubt", 1)


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("GET", 503), ("POST", 429)])
def test_busy_asks_again_what_the_run_ended_on(finch, agent, shop, method, status):
    shop.routes["/job"] = lambda handler, _: handler.reply(
        *(("ready", 200) if len(shop.heard) > 3 else ("no", status))
    )

    @agent.task
    def job(task):
        httpx.post(f"{shop.url}/pay")
        if httpx.request(method, f"{shop.url}/job").json() != "ready":
            raise Busy
        return "Done"

    assert finch.task("Go").text == "Done"
    assert shop.calls == ["POST /pay", *[f"{method} /job"] * 3]


def test_busy_does_not_send_again_a_payment_that_the_agent_went_on_from(finch, agent, shop):
    shop.routes["/pay"] = lambda handler, _: handler.reply({}, 500)

    @agent.task
    def job(task):
        httpx.post(f"{shop.url}/pay")
        if httpx.get(f"{shop.url}/settled").json()["number"] < 3:
            raise Busy
        return "Done"

    assert (finch.task("Go").text, shop.calls) == ("Done", ["POST /pay", "GET /settled", "GET /settled"])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_pause_reaches_a_handler_whose_pool_drops_it(finch, agent, shop):
    @agent.task
    def job(task):
        with ThreadPool(2) as pool:
            pool.map(lambda number: httpx.post(f"{shop.url}/{number}"), range(4))
            return pool.apply(task.ask, ("more", "More?")).text

    assert (finch.task("Go").answer("No").text, len(shop.heard)) == ("No", 4)


def test_a_pause_sends_nothing_from_a_finally_and_a_cancel_does(finch, agent, shop, send):
    @agent.task
    def job(task):
        send("POST", f"{shop.url}/sessions")
        try:
            task.ask("more", "More?")
        except Canceled:
            send("GET", f"{shop.url}/state")
            raise
        finally:
            send("DELETE", f"{shop.url}/sessions/1")

    asked = finch.task("Go")
    assert shop.calls == ["POST /sessions"]
    assert asked.cancel().status == "canceled"
    assert shop.calls == ["POST /sessions", "GET /state", "DELETE /sessions/1"]


def test_busy_keeps_the_session_that_the_replay_will_be_handed(finch, agent, shop, send):
    @agent.task
    def job(task):
        send("POST", f"{shop.url}/sessions")
        try:
            if send("GET", f"{shop.url}/ready")[1] != '{"number": 3}':
                raise Busy
        finally:
            send("DELETE", f"{shop.url}/sessions/1")
        return "Done"

    assert finch.task("Go").text == "Done"
    assert shop.calls == ["POST /sessions", "GET /ready", "GET /ready", "DELETE /sessions/1"]


@pytest.mark.parametrize(("code", "sent"), [("sold_out", ["POST", "DELETE"]), ("step_in_doubt", ["DELETE"])])
def test_an_order_that_has_failed_still_tidies_up(finch, agent, shop, code, sent):
    @saved
    def fail():
        raise Fail(code)

    @agent.task
    def job(task):
        try:
            fail()
        finally:
            for method in ("POST", "DELETE"):
                with suppress(BaseException):
                    httpx.request(method, shop.url)

    assert (finch.task("Go").error.code, [each.method for each in shop.heard]) == (code, sent)


def test_a_model_call_is_one_through_any_client(finch, shop, send):
    finch.model.fails(429).says("Hello")
    finch.agent = Agent(prices=PRICES)

    @finch.agent.task
    def job(task):
        _, text = send("POST", f"{shop.url}/v1/chat/completions", json.dumps(body("Hi")).encode())
        return [json.loads(text)["choices"][0]["message"]["content"], task.spent]

    assert (finch.task("Go").data, shop.heard) == (["Hello", 0.2], [])


def test_a_client_that_an_adapter_does_not_fit_fails_the_order_and_sends_nothing(finch, agent, shop):
    @agent.task
    def job(task):
        with suppress(Exception):  # as urllib3 1 calls it
            urllib3.HTTPConnectionPool("127.0.0.1", shop.server_port)._make_request(
                None, "POST", "/", chunked=False
            )
        return "Done"

    with pytest.raises(Exception, match=r"urllib3 .* cannot be saved"):
        finch.task("Go")
    assert shop.heard == []
