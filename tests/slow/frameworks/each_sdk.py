"""Makers' own SDKs against a stand-in, beyond through_sdks.py's. test_frameworks.py runs this file."""

import aiohttp
import anthropic
import dashscope
import openai
import pytest
from google import genai

from finch_agent.errors import Misuse
from tests.models import replies
from tests.models.replies import HI, plain, spent
from tests.models.server import KEY, serving
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.slow.frameworks.ordering import order, script


@pytest.fixture
def server(monkeypatch):
    with serving() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(dashscope, "base_http_api_url", f"{server.url}/api/v1")
        monkeypatch.setattr(dashscope, "api_key", KEY)
        yield server


QWEN = {"model": "qwen-plus", "messages": HI, "result_format": "message"}
QWEN_PRICES = {"qwen-plus": (1000, 5000)}


def text_of(reply):
    return reply.output.choices[0].message.content if reply.status_code == 200 else reply.status_code


def qwen():
    return text_of(dashscope.Generation.call(**QWEN))


def qwen_stream():
    return [text_of(each) for each in dashscope.Generation.call(**QWEN, stream=True, incremental_output=True)]


async def qwen_async():
    async with aiohttp.ClientSession() as session:
        return text_of(await dashscope.AioGeneration.call(**QWEN, session=session))


async def qwen_async_stream():
    async with aiohttp.ClientSession() as session:
        options = {"stream": True, "incremental_output": True, "session": session}
        return [text_of(each) async for each in await dashscope.AioGeneration.call(**QWEN, **options)]


BUSY = plain(
    replies.qwen_error("Throttling.AllocationQuota", "Allocated quota exceeded, please increase"), 429
)


@pytest.mark.parametrize("call", [qwen, qwen_async])
def test_dashscope_is_retried_saved_and_priced(finch, server, call):
    half = plain(replies.qwen("null"), x_dashscope_partialresponse="true")
    script(server.model, BUSY, half, plain(replies.qwen(text="春眠不觉晓")))
    assert order(finch, call, prices=QWEN_PRICES)[:2] == ("春眠不觉晓", 0.4)
    assert len(server.model.requests) == 3


@pytest.mark.parametrize("call", [qwen_stream, qwen_async_stream])
def test_half_of_a_dashscope_stream_is_never_seen(finch, server, call):
    half, whole = replies.qwen("null"), [replies.qwen("null", "春眠"), replies.qwen(text="不觉晓")]
    script(server.model, BUSY, replies.qwen_stream(half), replies.qwen_stream(*whole))
    assert order(finch, call, prices=QWEN_PRICES)[:2] == (["春眠", "不觉晓"], 0.4)
    script(server.model, replies.qwen_stream(half, replies.qwen_error("DataInspectionFailed", replies.UNFIT)))
    assert order(finch, call, prices=QWEN_PRICES)[:2] == ([400], 0.2)
    assert len(server.model.requests) == 4


def test_a_dashscope_app_is_priced_by_the_models_that_its_reply_names(finch, server, monkeypatch):
    def answer(handler):
        server.others.append(handler.rfile.read(int(handler.headers["Content-Length"])))
        handler._send(plain({"output": {"text": "好"}, "usage": {"models": [spent(model_id="qwen-plus")]}}))

    def ask():
        return dashscope.Application.call(app_id="a1", prompt="Hi").output.text

    monkeypatch.setattr(server.RequestHandlerClass, "do_POST", answer)
    assert order(finch, lambda: ask() + ask(), prices=QWEN_PRICES)[:2] == ("好好", 0.4)
    assert len(server.others) == 2
    with pytest.raises(Misuse, match="no price for 'qwen-plus'"):
        order(finch, ask)


def test_openais_decisions_are_retried_saved_and_priced(finch, server):
    def decide():
        asked = [{"type": "predicate", "instructions": "Is it a bird?"}]
        decision = openai.OpenAI().decisions.create(model="gpt-6-luna", input="A finch", questions=asked)
        return decision.answers[0].probability

    answers = [{"type": "predicate", "probability": 0.9}]
    server.model.fails(500).returns({"model": "gpt-6-luna", "answers": answers, "usage": spent(10_000, 5)})
    assert order(finch, decide)[:2] == (0.9, 0.001)
    assert len(server.model.requests) == 2


def azure(url):
    return openai.AzureOpenAI(azure_endpoint=url, api_key=KEY, api_version="2025-04-01-preview")


SAID = {"type": "user.message", "content": [{"type": "text", "text": "Hi"}]}
BATCH = {"input_file_id": "f1", "endpoint": "/v1/chat/completions", "completion_window": "24h"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("sessions", lambda _: openai.OpenAI().beta.agents.sessions.create(agent_id="agent_1", input="Hi")),
        ("sessions", lambda _: openai.OpenAI().beta.agents.sessions.events.create("s1", events=[])),
        ("assistants", lambda url: azure(url).beta.threads.create_and_run(assistant_id="asst_1")),
        ("assistants", lambda url: azure(url).beta.threads.runs.create("t1", assistant_id="asst_1")),
        ("batches", lambda url: azure(url).batches.create(**BATCH)),
        ("sessions", lambda _: anthropic.Anthropic().beta.sessions.create(agent="a1", environment_id="e1")),
        ("sessions", lambda _: anthropic.Anthropic().beta.sessions.events.send("s1", events=[SAID])),
        ("batches", lambda _: anthropic.Anthropic().messages.batches.create(requests=[])),
        ("background", lambda _: dashscope.ImageSynthesis.async_call(model="wan2.2-t2i-flash", prompt="Hi")),
    ],
)
def test_an_sdk_cannot_start_work_that_is_paid_for_later_under_a_budget(finch, server, name, start):
    with pytest.raises(Misuse, match=rf"paid for later.*prices=\{{'{name}': \(0, 0\)\}}"):
        order(finch, lambda: start(server.url))
    assert (server.others, server.model.requests) == ([], [])


def interact():
    with genai.Client() as client:
        return client.interactions.create(model="gemini-2.5-flash", input="Hi").status


def interact_stream():
    with genai.Client() as client:
        events = client.interactions.create(model="gemini-2.5-flash", input="Hi", stream=True)
        return list(events)[-1].interaction.status


@pytest.mark.parametrize("call", [interact, interact_stream])
def test_a_failed_gemini_interaction_is_never_seen(finch, server, call):
    def ending(status):
        last = {"event_type": "interaction.completed", "interaction": replies.interaction(status)}
        return (
            plain(last["interaction"]) if call is interact else replies.sse(replies.STEP | {"index": 0}, last)
        )

    script(server.model, ending("failed"), ending("completed"))
    assert order(finch, call, prices={"gemini-2.5-flash": (1000, 5000)})[:2] == ("completed", 0.4)
    script(server.model, *[ending("failed")] * 20)
    with pytest.raises(Exception, match=r"(?i)whole|connection"):
        order(finch, call)
    assert len(server.model.requests) == 2 + 3
