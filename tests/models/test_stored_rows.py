"""What a saved call stores: its format, its size, and never a key."""

import json
import random
import zlib

import pytest

from finch_agent.adapters.models import records
from finch_agent.storage.payloads import INLINE_BYTES
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.replaying import Replaying
from tests.models.calling import CLIENT, ask, everything_in, rows
from tests.models.server import KEY


def test_a_row_of_the_first_format_keeps_its_name_and_still_opens(finch, agent):
    finch.model.says("Hi")
    agent.task(autosave=True)(lambda task: ask("Hello"))
    assert list(rows(finch.task("go"), "model:")) == ["model:a193f3312cc5830ba08287f3#1"]

    def row(request):
        head = {"status": 200, "headers": {"content-type": "text/plain"}, "lost": "", "request": request}
        return zlib.compress(json.dumps(head).encode() + b"\ntwo\nlines")

    saved = {"a": row(['{"model":"m"}']), "b": row([["a", 0, 10], "new", ["a", 11, 2]])}
    assert records.load_request(saved.get, "b") == {"model": "new"}
    assert records.load_reply(saved["b"]).body == b"two\nlines"


def chat(history, number):
    history.append({"role": "user", "content": random.Random(number).randbytes(300).hex()})
    return history


def one_prompt(history, number):
    return "\n".join(message["content"] for message in chat(history, number))


def window(history, number):
    return [{"role": "system", "content": f"Round {number}"}, *chat(history, number)[-40:]]


def two_agents(history, number):
    return chat(history, number)[number % 2 * 2 :: 4]


@pytest.mark.parametrize("grow", [chat, one_prompt, window, two_agents])
def test_ten_times_the_calls_store_at_most_twelve_times_the_bytes(finch, agent, grow, monkeypatch):
    monkeypatch.setattr(Replaying, "save", Memory.save)  # replay at the pauses only, as when deployed
    finch.model.answers(lambda _: random.randbytes(200).hex())

    @agent.task(autosave=True)
    def job(task):
        history = []
        for number in range(int(task.text)):
            history.append({"role": "assistant", "content": ask(grow(history, number))})
            if number % 50 == 10:
                task.sleep(f"nap {number}", 60)
        return "Done"

    few, many = rows(finch.task("20"), "model:"), rows(finch.task("200"), "model:")
    sizes = [
        [len(name) + len(json.dumps(row.facts())) + len(row.value) for name, row in each.items()]
        for each in (few, many)
    ]
    assert (len(few), len(many), len(finch.model.requests)) == (20, 200, 220)
    assert sum(sizes[1]) <= 12 * sum(sizes[0])
    assert max(sizes[1]) < INLINE_BYTES / 4
    for number, name in list(enumerate(many, 20))[::33]:
        assert records.load_request(lambda key: many[key].value, name)["body"] == finch.model.requests[number]


def test_no_key_is_stored_or_logged(finch, agent, caplog):
    other = "another-secret-0123456789"
    finch.model.fails(401, f"bad key {KEY}").says("Fine")

    @agent.task(autosave=True)
    def job(task):
        mcp = {"type": "mcp", "authorization": other, "headers": {"X-Token": other}}
        request = {"model": "m", "messages": [], "api_key": other, "tools": [mcp], "note": KEY}
        url = f"http://me:{other}@model.test/v1/chat/completions?key={other}"
        first = CLIENT.post("/chat/completions", json=request).status_code
        return [first, CLIENT.post(url, json=request | {"note": ""}).status_code]

    result = finch.task("go")
    kept = everything_in(rows(result, "")).decode() + str([vars(each) for each in caplog.records])
    assert result.data == [401, 200]
    assert "bad key [secret]" in kept
    assert KEY not in kept and other not in kept


@pytest.mark.parametrize(
    "fields",
    [
        '"tools": [{"type": "mcp", "server_url": "https://mcp.test/?apiKey=%s"}]',
        '"mcp_servers": [{"url": "https://me:%s@mcp.test/"}]',
        '"tools": [{"mcpServers": [{"streamableHttpTransport": {"headers": {"X-Token": "%s"}}}]}]',
        '"tools": [{"exaAiSearch": {"api_key": "%s"}}]',
        '"tools": [{"googleMaps": {"authConfig": {"apiKey": "%s"}}}]',
        '"tools": [{"environment": {"network_policy": {"domain_secrets": [{"value": "%s"}]}}}]',
        '"data_sources": [{"parameters": {"authentication": {"key": "%s"}}}]',
    ],
)
def test_no_key_that_a_provider_is_given_for_a_tool_is_stored(finch, agent, fields):
    finch.model.says("Fine")
    agent.task(autosave=True)(lambda task: ask("Hi", **json.loads("{" + fields % "tool-secret-0123" + "}")))
    assert b"tool-secret" not in everything_in(rows(finch.task("go"), "model:"))


def test_a_tools_parameter_may_have_the_name_of_a_key(finch, agent):
    finch.model.says("Fine")
    tools = [{"function": {"parameters": {"properties": {"headers": {"type": "array"}}}}}]
    agent.task(autosave=True)(lambda task: ask("Hi", tools=tools))
    assert (finch.task("go").text, finch.model.requests[0]["tools"]) == ("Fine", tools)
