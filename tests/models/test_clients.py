"""Each adapter, over real connections. The SDKs and aiohttp are in tests/slow/frameworks."""

import asyncio
import json
import socket
import subprocess
import sys

import boto3
import botocore.exceptions
import httpx
import pytest
import requests
from botocore.config import Config

from finch_agent.adapters.models import calls
from finch_agent.adapters.models.exchange import Reply
from finch_agent.durable import rules
from tests.models.calling import body, said


def by_httpx(url, stream):
    return said(httpx.post(f"{url}/v1/chat/completions", json=body("Hi", stream=stream), verify=False))


def by_httpx_async(url, stream):
    async def call():
        request = {"url": f"{url}/v1/chat/completions", "json": body("Hi", stream=stream)}
        async with httpx.AsyncClient(verify=False) as client, client.stream("POST", **request) as response:
            await response.aread()
            return said(response)

    return asyncio.run(call())


def by_requests(url, stream):
    return said(requests.post(f"{url}/v1/chat/completions", json=body("Hi", stream=stream), stream=stream))


def bedrock(url):
    return boto3.client("bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": 1}))


def by_botocore(url, stream):
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    if not stream:
        return bedrock(url).converse(**request)["output"]["message"]["content"][0]["text"]
    events = bedrock(url).converse_stream(**request)["stream"]
    return "".join(
        each["contentBlockDelta"]["delta"]["text"] for each in events if "contentBlockDelta" in each
    )


CLIENTS = [by_httpx, by_httpx_async, by_requests, by_botocore]


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(rules, "FIRST_SECONDS", 0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_outlasts_a_reset_a_429_and_a_dropped_reply_and_is_replayed(
    finch, agent, server, client, stream
):
    model = server.model
    model._add(lambda _: Reply())
    model.fails(429)
    model._add(lambda request: model._speak(request, "Half of this", False)._replace(lost="connection"))
    model.says("Grüße, 世界")
    agent.task(autosave=True)(lambda task: client(server.url, stream))
    assert (finch.task("go").text, len(model.requests)) == ("Grüße, 世界", 4)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_that_never_connects_raises_the_clients_own_error_in_every_replay(
    finch, agent, server, client
):
    server.model.answers(lambda _: lambda _: Reply())
    caught = []

    @agent.task(autosave=True)
    def job(task):
        try:
            client(server.url, False)
        except Exception as error:
            caught.append(type(error).__module__.partition(".")[0])
        return task.step("next", str, "Done")

    assert finch.task("go").text == "Done"
    assert caught == [client.__name__.split("_")[1]] * 2
    assert len(server.model.requests) == calls.RETRIES + 1


@pytest.mark.parametrize(
    ("client", "kind"),
    [
        (by_httpx, httpx.ConnectError),
        (by_httpx_async, httpx.ConnectError),
        (by_requests, requests.ConnectionError),
        (by_botocore, botocore.exceptions.EndpointConnectionError),
    ],
)
def test_a_replay_takes_the_fallback_for_that_very_kind_of_lost_connection(finch, agent, client, kind):
    @agent.task(autosave=True)
    def job(task):
        try:
            return client(f"http://127.0.0.1:{deaf.getsockname()[1]}", False)
        except kind as error:
            assert client is by_botocore or error.request.method == "POST"
            return task.step("spare", str, "From the spare")

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert finch.task("go").text == "From the spare"


def test_invoke_model_is_counted_from_its_headers(finch, agent, server):
    counts = {"x-amzn-bedrock-input-token-count": "100", "x-amzn-bedrock-output-token-count": "20"}
    server.model._add(lambda _: Reply(200, {"content-type": "application/json", **counts}, b'{"a": 1}'))

    @agent.task(autosave=True)
    def job(task):
        return [json.load(bedrock(server.url).invoke_model(modelId="m", body="{}")["body"]), task.spent]

    assert finch.task("go").data == [{"a": 1}, 0.2]


PROBE = """
import sys
import httpx, botocore.httpsession
from finch_agent import Agent
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.execute import run_task
from finch_devkit.testing import orders
from finch_devkit.testing.memory import Memory

def job(task):
    import http.client, requests, urllib3
    sends = httpx.Client.send, botocore.httpsession.URLLib3Session.send, requests.Session.send
    sends += urllib3.HTTPConnectionPool._make_request, http.client.HTTPConnection.send
    task.step("step", str)
    print(sum(hasattr(send, "__wrapped__") for send in sends), len(sys.meta_path) - finders)
    loaded = [name for name in sys.modules if ".adapters." in name]
    print(*sorted(name for name in loaded if name.rpartition(".")[2] in ADAPTERS))

ADAPTERS = {"aiohttp", "botocore", "httpx", "mcp", "models", "requests"}
agent, memory, finders = Agent(), Memory(), len(sys.meta_path)
agent.task(autosave=sys.argv[1] == "autosave")(job)
order = orders.dispatch(Mode.TASK, orders.content(("go",), memory), {}, memory.time, "id")
run_task(agent, order, memory)
print("genai_prices" in sys.modules, "aiohttp" in sys.modules)
"""


def probe(option):
    done = subprocess.run([sys.executable, "-c", PROBE, option], capture_output=True, text=True, check=True)
    return done.stdout.replace("finch_agent.adapters.", "").splitlines()


def test_an_agent_that_uses_none_of_this_imports_none_of_it_and_has_no_library_patched():
    assert probe("plain") == ["0 0", "", "False False"]


def test_only_the_clients_that_an_agent_imports_are_hooked_whenever_it_imports_them():
    adapters = "http.botocore http.httpx http.requests models"
    assert probe("autosave") == ["5 1", adapters, "False False"]
