"""What a crash in the middle of a request leads to, and which requests are never saved."""

import secrets
import threading
import uuid
from importlib import import_module
from types import SimpleNamespace

import boto3
import httpx
import pytest

from finch_agent import Agent, saved
from finch_agent.adapters.http import policy
from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.options import Options, read_addresses
from finch_agent.errors import Misuse
from tests.world import World
from tests.world.calls import Died


def crashing_once(world, shop, path="/x"):
    """The worker dies once the shop has taken the request, before its reply is stored."""

    def die(*_):
        raise Died

    def take(handler, _):
        del shop.routes[path]
        world.on(lambda call: call.function == "worker", die)
        handler.reply({})

    shop.routes[path] = take


def code_of(snapshot):
    return snapshot.get("error", {}).get("code", snapshot["status"])


def test_a_payment_that_a_crash_cuts_off_is_never_sent_again(world, agent, shop, send):
    crashing_once(world, shop)
    agent.task(lambda task: send("POST", f"{shop.url}/x", b"{}")[1])
    assert (code_of(world.ending(world.start())), len(shop.heard)) == ("step_in_doubt", 1)


@pytest.mark.parametrize(
    ("method", "reads", "sent"),
    [
        *((method, [], 2) for method in ("GET", "HEAD", "PUT", "DELETE")),
        ("PATCH", ["/x"], 1),
        ("POST", ["/x"], 2),
        ("POST", ["127.0.0.1"], 2),
        ("POST", ["/xy", "/x/y", "localhost"], 1),
    ],
)
def test_only_what_may_repeat_is_sent_again_after_a_crash(shop, method, reads, sent):
    agent = Agent(reads=reads)
    agent.task(lambda task: str(httpx.request(method, f"{shop.url}/x")))
    with World(agent) as world:
        crashing_once(world, shop)
        ending = code_of(world.ending(world.start()))
    assert (ending, len(shop.heard)) == ("completed" if sent == 2 else "step_in_doubt", sent)


def test_a_saved_function_says_that_its_requests_may_repeat(world, agent, shop):
    @saved
    def search():
        return httpx.post(f"{shop.url}/x").text

    crashing_once(world, shop)
    agent.task(lambda task: search())
    assert (code_of(world.ending(world.start())), len(shop.heard)) == ("completed", 2)


def test_an_idempotency_key_is_sent_as_it_was_in_every_later_try(world, agent, shop, send):
    @agent.task
    def job(task):
        headers = {"Idempotency-Key": secrets.token_hex()}  # new in each run
        return str([send("POST", f"{shop.url}/x", b"{}", headers) for _ in range(2)])

    crashing_once(world, shop)
    assert code_of(world.ending(world.start())) == "completed"
    keys = [each.headers["idempotency-key"] for each in shop.heard]
    assert keys == keys[:1] * 3


def test_the_id_that_was_sent_is_the_one_that_is_held_after_a_crash(world, agent, shop):
    @agent.task
    def job(task):
        httpx.put(f"{shop.url}/x", content=(order := str(uuid.uuid4())))
        return order

    crashing_once(world, shop)
    text = world.ending(world.start())["message"]["content"][0]["text"]
    assert [each.body.decode() for each in shop.heard] == [text, text]


def test_a_replay_that_would_pay_for_something_else_fails(world, agent, shop, impatient):
    @agent.task
    def job(task):
        httpx.post(shop.url, json={"order": secrets.token_hex()})
        task.sleep("wait", 5)
        return "Done"

    assert (code_of(world.ending(world.start())), len(shop.heard)) == ("replay_diverged", 1)


def rows_after(finch, work, **options):
    finch.agent = Agent(**options)
    finch.agent.task(lambda task: [str(work()), task.ask("more", "More?").text])
    result = finch.task("Go").answer("No")
    assert result.status == "completed", result
    return [row for row in result._sequel.memory.rows() if row.kind == "http"]


@pytest.mark.parametrize(
    "fetch",
    [
        lambda url: httpx.post(f"{url}/x", data={"grant_type": "client_credentials"}),
        lambda url: httpx.post(f"{url}/token", json={"client_id": "me", "client_secret": "s"}),
        lambda url: httpx.post(f"{url}/oauth2/token"),
        lambda url: boto3.client("secretsmanager", endpoint_url=url).get_secret_value(SecretId="key"),
        lambda url: boto3.client("kms", endpoint_url=url).decrypt(CiphertextBlob=b"x"),
        lambda url: boto3.client("ssm", endpoint_url=url).get_parameter(Name="key"),
        lambda url: httpx.post(f"{url}/v1/traces", content=secrets.token_hex()),
    ],
)
def test_credentials_and_traces_are_never_saved(finch, shop, fetch):
    assert (rows_after(finch, lambda: fetch(shop.url)), len(shop.heard)) == ([], 2)


def test_a_field_named_as_oauths_is_no_credential(finch, shop):
    rows = rows_after(finch, lambda: httpx.post(f"{shop.url}/applications", json={"grant_type": "research"}))
    assert (len(rows), len(shop.heard)) == (1, 1)


@pytest.mark.parametrize(
    ("module", "sent"), [("sentry_sdk.utils", 1), ("langsmith.run_helpers", 1), ("sentry_sdk.transport", 2)]
)
def test_a_tracing_librarys_own_requests_pass_and_those_that_it_wraps_are_saved(finch, shop, module, sent):
    exec("import httpx\ndef post(url): httpx.post(url)", names := {"__name__": module})
    rows_after(finch, lambda: names["post"](shop.url))
    assert len(shop.heard) == sent


def test_a_thread_runs_under_a_library_that_wraps_its_run_method(finch, agent, monkeypatch):
    def start(thread, start=threading.Thread.start):  # as Sentry's does
        run = getattr(thread.run, "__func__", thread.run)
        thread.run = lambda: run(thread)
        start(thread)

    @agent.task
    def job(task):
        (thread := threading.Thread(target=ran.append, args=["Ran"])).start()
        thread.join()
        return ran

    ran = []
    monkeypatch.setattr(threading.Thread, "start", start)
    assert finch.task("Go").data == ["Ran"]


def test_a_host_in_unsaved_is_asked_in_every_run(finch, shop):
    assert (rows_after(finch, lambda: httpx.post(shop.url), unsaved=[shop.url]), len(shop.heard)) == ([], 2)


@pytest.mark.parametrize("path", ["/token", "/tokens/buy"])
def test_a_post_to_a_path_named_token_may_be_a_purchase(finch, shop, path):
    shop.routes["/tokens/buy"] = lambda handler, _: handler.reply({"token": "ETH"})
    rows = rows_after(finch, lambda: httpx.post(shop.url + path))
    assert ([row.effect for row in rows], len(shop.heard)) == ([True], 1)


@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/x"), ("POST", "/login"), ("POST", "/app/1/access_tokens")]
)
def test_a_reply_that_turns_out_to_be_a_token_is_fetched_again(finch, shop, method, path):
    shop.routes[path] = lambda handler, _: handler.reply({"data": {"access_token": secrets.token_hex(500)}})
    (row,) = rows_after(finch, lambda: httpx.request(method, shop.url + path).json()["data"])
    assert (len(row.value) < 200, len(shop.heard)) == (True, 2)


@pytest.mark.parametrize("path", ["/accounts", "/auth/register", "/token"])
def test_a_purchase_that_answers_with_a_token_is_neither_stored_nor_made_again(finch, agent, shop, path):
    shop.routes[path] = lambda handler, _: handler.reply({"access_token": "new"})
    agent.task(lambda task: [httpx.post(shop.url + path).text, task.ask("more", "More?").text])
    assert (finch.task("Go").answer("No").error.code, len(shop.heard)) == ("step_in_doubt", 1)


def test_nothing_that_an_import_does_is_saved(finch, shop, tmp_path, monkeypatch):
    (name := tmp_path / f"library_{uuid.uuid4().hex}.py").write_text(
        f"import httpx; httpx.post({shop.url!r})"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert (rows_after(finch, lambda: import_module(name.stem)), len(shop.heard)) == ([], 1)


def test_a_turn_saves_no_request(finch, agent, shop):
    agent.task(lambda task: "")
    agent.conversation(lambda turn: [httpx.post(shop.url).text, len(turn._run.ledger.rows)])
    assert finch.conversation("Hi").data == ['{"number": 1}', 0]


AWS = "AWS4-HMAC-SHA256 Credential=key/20270101/us-east-1/{}/aws4_request, Signature=x"


@pytest.mark.parametrize(
    ("url", "headers", "is_read"),
    [
        ("https://api.tavily.com/search", {}, True),
        ("https://google.serper.dev/news", {}, True),
        ("https://api.firecrawl.dev/v2/crawl", {}, False),
        ("https://api.tavily.com.example/search", {}, False),
        ("https://x.example/", {"Authorization": AWS.format("dynamodb"), "X-Amz-Target": "D.Query"}, True),
        ("https://x.example/", {"Authorization": AWS.format("dynamodb"), "X-Amz-Target": "D.PutItem"}, False),
        ("https://x.example/knowledgebases/a/retrieve", {"Authorization": AWS.format("bedrock")}, True),
        ("https://x.example/live/get-paid", {"Authorization": AWS.format("execute-api")}, False),
        ("https://shop.example/search/v2", {}, True),
        ("https://shop.example/searchlight", {}, False),
        ("https://a.wiki.example:8443/", {}, True),
        ("https://xn--fiqs8s.example/%E6%90%9C", {}, True),
    ],
)
def test_which_posts_are_reads(url, headers, is_read):
    typed = ["\ufeff HTTPS://Shop.Example/search/ \r\n", "*.wiki.example", "中国.example/搜"]
    watch = SimpleNamespace(options=Options(reads=read_addresses(typed, "reads")))
    assert policy.is_read(watch, Request("POST", url, headers)) is is_read


@pytest.mark.parametrize(
    "typed", ["example.com", [""], ["a.example, b.example"], ["a.example/?q=1"], ["/a/*"], [1]]
)
@pytest.mark.parametrize("option", ["reads", "unsaved"])
def test_an_address_that_could_never_match_is_refused(option, typed):
    with pytest.raises(Misuse, match=f"Write {option}="):
        Agent(**{option: typed})


def test_a_webhooks_path_is_not_shown():
    url = "https://hooks.example/services/T024/B01/aB3dE5fG7hI9jK1lM3nO5pQ7?key=1"
    assert Request("POST", url, {}).shown == "/services/T024/B01/…"
