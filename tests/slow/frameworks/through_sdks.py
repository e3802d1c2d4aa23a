"""Each API through its own SDK, and prices through genai-prices. test_frameworks.py runs this file."""

import asyncio
import base64
import json
import os
from datetime import UTC, datetime
from importlib import import_module
from itertools import count

import aiohttp
import anthropic
import openai
import pytest
from google import genai

from finch_agent import Agent, ask_buyer
from finch_agent.adapters.models import prices
from finch_agent.adapters.models.exchange import Reply
from finch_agent.errors import Misuse
from tests.docs.pages import tokens
from tests.models.calling import everything_in, rows
from tests.models.server import KEY, serving
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.slow.test_frameworks import AGENT, FRAMEWORKS

MESSAGES = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "gpt-4o", "messages": MESSAGES}
COUNTED = {"stream": True, "stream_options": {"include_usage": True}}
CLAUDE = {"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": MESSAGES}
GEMINI = {"model": "gemini-2.5-flash", "contents": "Hi"}
# For 100 tokens in and 20 out, at each maker's list price.
GPT_USD, CLAUDE_USD, GEMINI_USD = 0.00045, 0.0006, 0.00008


@pytest.fixture
def server(monkeypatch):
    with serving() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


def run(finch, work, **options):
    """The work's result and its cost, as the last replay of a task saw them."""
    finch.agent = Agent(**options)

    @finch.agent.task(autosave=True, budget=1)
    async def job(task):
        result = work()
        return [await result if asyncio.iscoroutine(result) else result, task.spent]

    result = finch.task("go")
    assert KEY.encode() not in everything_in(rows(result, "model:"))
    return result.data


def chat():
    return openai.OpenAI().chat.completions.create(**CHAT).choices[0].message.content


def chat_stream():
    chunks = openai.OpenAI().chat.completions.create(**CHAT, **COUNTED)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


async def chat_on_aiohttp():
    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:
        chunks = await client.chat.completions.create(**CHAT, **COUNTED)
        return "".join([choice.delta.content or "" async for chunk in chunks for choice in chunk.choices])


def responses():
    return openai.OpenAI().responses.create(model="gpt-4o", input="Hi").output_text


async def responses_stream():
    async with openai.AsyncOpenAI() as client, client.responses.stream(model="gpt-4o", input="Hi") as stream:
        return (await stream.get_final_response()).output_text


def messages():
    return anthropic.Anthropic().messages.create(**CLAUDE).content[0].text


async def messages_stream():
    async with anthropic.AsyncAnthropic() as client, client.messages.stream(**CLAUDE) as stream:
        return await stream.get_final_text()


def messages_on_bedrock():
    client = anthropic.AnthropicBedrock(base_url=os.environ["ANTHROPIC_BASE_URL"], aws_region="us-east-1")
    return client.messages.create(**CLAUDE).content[0].text


def gemini():
    with genai.Client() as client:
        return client.models.generate_content(**GEMINI).text


def gemini_stream():
    with genai.Client() as client:
        return "".join(chunk.text for chunk in client.models.generate_content_stream(**GEMINI))


async def gemini_async():
    async with genai.Client().aio as client:
        return (await client.models.generate_content(**GEMINI)).text


async def gemini_async_stream():
    async with genai.Client().aio as client:
        return "".join([chunk.text async for chunk in await client.models.generate_content_stream(**GEMINI)])


TEXT = {
    **dict.fromkeys([chat, chat_stream, chat_on_aiohttp, responses, responses_stream], GPT_USD),
    **dict.fromkeys([messages, messages_stream], CLAUDE_USD),
    **dict.fromkeys([gemini, gemini_stream, gemini_async, gemini_async_stream], GEMINI_USD),
}


@pytest.mark.parametrize("call", TEXT)
def test_text_is_retried_saved_and_priced(finch, server, call):
    server.model._add(lambda _: Reply())
    server.model.fails(429).fails(503).says("Grüße, 世界")
    assert run(finch, call) == ["Grüße, 世界", pytest.approx(TEXT[call])]
    assert len(server.model.requests) == 4


@pytest.mark.parametrize("call", TEXT)
def test_half_a_reply_is_never_seen(finch, server, call):
    server.model.breaks_off()
    server.model._add(lambda request: server.model._speak(request, "Half", False)._replace(lost="connection"))
    server.model.says("Whole")
    assert run(finch, call)[0] == "Whole"


@pytest.mark.parametrize("call", TEXT)
def test_a_refusal_is_the_sdks_own_error(finch, server, call):
    server.model.fails(429, "insufficient_quota")
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError, genai.errors.ClientError)):
        run(finch, call)
    assert len(server.model.requests) == 1


def test_anthropics_own_client_for_bedrock_is_signed_afresh_for_each_try(finch, server, monkeypatch):
    hours, dates, post = count(), [], server.RequestHandlerClass.do_POST
    monkeypatch.setattr(
        "botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 1, next(hours), tzinfo=UTC)
    )
    monkeypatch.setattr(
        server.RequestHandlerClass,
        "do_POST",
        lambda each: dates.append(each.headers["X-Amz-Date"]) or post(each),
    )
    server.model.fails(429).returns(
        {"content": [{"type": "text", "text": "Hi"}], "usage": {"input_tokens": 9}}
    )
    assert run(finch, messages_on_bedrock, prices={CLAUDE["model"]: (1000, 0)}) == ["Hi", 0.009]
    assert dates == ["20260101T010000Z", "20260101T020000Z"]


def test_an_agent_may_use_aiohttp_itself(finch, server):
    server.model.says("Hello").fails(400)

    async def call():
        async with aiohttp.ClientSession(server.url, raise_for_status=True) as session:
            async with session.post("/v1/chat/completions", json=CHAT) as response:
                said = (await response.json())["choices"][0]["message"]["content"]
            with pytest.raises(aiohttp.ClientResponseError, match="400"):
                await session.post("/v1/chat/completions", json=CHAT)
            return said

    assert run(finch, call)[0] == "Hello"


PIXELS = base64.b64encode(b"\x89PNG").decode()
MEDIA = {
    "embeddings": (
        lambda client: client.embeddings.create(model="text-embedding-3-small", input="Hi").data[0].embedding,
        {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000, "total_tokens": 1000}},
        [[0.5], 0.00002],
    ),
    "image": (
        lambda client: (
            client.images.edit(model="gpt-image-1", prompt="Hi", image=b"\x89PNG").data[0].b64_json
        ),
        {"data": [{"b64_json": PIXELS}], "usage": {"input_tokens": 100, "output_tokens": 1000}},
        [PIXELS, 0.0405],
    ),
    "speech": (
        lambda client: client.audio.speech.create(
            model="tts-1", voice="alloy", input="Hi" * 50
        ).content.hex(),
        b"\xff\xfb",
        ["fffb", 0.0015],
    ),
    "transcription": (
        lambda client: client.audio.transcriptions.create(model="whisper-1", file=b"\xff\xfb").text,
        {"text": "Hi", "usage": {"type": "duration", "seconds": 60}},
        ["Hi", 0.006],
    ),
}


@pytest.mark.parametrize("kind", MEDIA)
def test_media_is_saved_and_priced(finch, server, kind):
    call, reply, wanted = MEDIA[kind]
    server.model.fails(500).returns(reply)
    assert run(finch, lambda: call(openai.OpenAI())) == wanted
    assert len(server.model.requests) == 2


def test_a_budget_is_not_ignored_when_a_reply_says_nothing_of_its_cost(finch, server):
    server.model.returns({"data": []}).returns({"data": []})

    def draw():
        return openai.OpenAI().images.generate(model="gpt-image-1", prompt="Hi").data

    with pytest.raises(Misuse, match=r"'gpt-image-1': \(0, 0\).* spend"):
        run(finch, draw)
    assert run(finch, draw, prices={"gpt-image-1": (0, 0)}) == [[], 0]


def test_an_unknown_model_is_refused_before_it_is_paid_and_the_sdk_does_not_hide_that(finch, server):
    with pytest.raises(Misuse, match="no price for 'claude-unheard-of'"):
        run(finch, lambda: anthropic.Anthropic().messages.create(**CLAUDE | {"model": "claude-unheard-of"}))
    assert server.model.requests == []


def test_the_agents_own_price_comes_first(finch, server):
    server.model.says("Hi")
    assert run(finch, chat, prices={"gpt-4o": (1000, 0)}) == ["Hi", 0.1]


def test_spent_is_priced_on_demand_with_no_budget(finch, server):
    server.model.says("Hi")
    finch.agent = Agent()
    finch.agent.task(autosave=True)(lambda task: [chat(), task.spent])
    assert finch.task("go").data == ["Hi", GPT_USD]


def test_the_fixtures_model_needs_no_key_and_no_server(finch, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    finch.model.says("a").says("b").says({"c": 1})
    finch.agent = Agent()
    with serving() as unused:
        for name, value in unused.variables.items():
            if "URL" in name:
                monkeypatch.setenv(name, value)
        finch.agent.conversation(lambda turn: [chat(), messages(), json.loads(gemini())])
        assert finch.conversation("go").data == ["a", "b", {"c": 1}]
    assert unused.model.requests == []


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_in_the_fixture_a_framework_asks_cleans_up_and_keeps_to_its_budget(
    finch, framework, monkeypatch, tmp_path
):
    monkeypatch.setenv("TOOL_LOG", str(log := tmp_path / "tools.log"))
    monkeypatch.syspath_prepend(AGENT)
    finch.model.calls("weather", city="Oslo").calls("ask_buyer", question="When?")
    finch.agent = import_module("app").agent
    asked = finch.task("Plan a trip", offer=framework)
    assert (list(asked.questions.values()), asked.cancel().status) == (["When?"], "canceled")

    finch.model.calls("weather", city="Rome").tokens = 100_000_000, 1
    assert finch.task("Plan a trip", offer=framework).error.code == "over_budget"
    assert len(finch.model.requests) == 3
    assert log.read_text().splitlines() == ["weather Oslo", "clean-up", "weather Rome"]


@pytest.mark.parametrize(
    "model",
    [
        "openai:gpt-6-luna",
        "anthropic:claude-sonnet-4-6",
        "google:gemini-2.5-flash",
        "bedrock:us.amazon.nova-lite-v1:0",
    ],
)
def test_pydantic_ai_makes_the_same_requests_in_every_replay_with_each_maker(finch, model):
    finch.model.calls("ask_buyer", question="When?").says("Booked")
    brain = import_module("pydantic_ai").Agent(model, tools=[ask_buyer])
    finch.agent = Agent()

    @finch.agent.task(autosave=True, budget=1)
    async def job(task):
        return (await brain.run(task.text)).output

    assert (finch.task("go").answer("May").text, len(finch.model.requests)) == ("Booked", 2)


MILLION = {"input_tokens": 1_000_000}


@pytest.mark.parametrize(
    ("seller", "used", "usd"),
    [
        (
            ("gpt-4o", "https://api.openai.com/v1/responses", "openai"),
            MILLION | {"cache_read_tokens": 500_000},
            1.875,
        ),
        (("gpt-4o", "https://api.openai.com/v1/responses", "openai", "priority"), MILLION, 4.25),
        (("gpt-4o", "https://api.openai.com/", "openai"), MILLION | {"cache_read_tokens": 2_000_000}, 2.5),
        (("gemini-2.5-flash", "https://gateway.test/v1/chat/completions", "openai"), MILLION, 0.3),
        (("models/gemini-2.5-flash", "https://generativelanguage.googleapis.com/", "google"), MILLION, 0.3),
        (
            ("arn:aws:bedrock:r:1:inference-profile/us.amazon.nova-lite-v1:0", "https://vpc.test/", "aws"),
            MILLION,
            0.06,
        ),
    ],
)
def test_a_price_follows_the_provider_the_tier_and_the_cache(seller, used, usd):
    assert prices.published(prices.Seller(*seller), used) == pytest.approx(usd)


def test_the_manuals_agent_passes_the_manuals_test(finch):
    finch.model  # noqa: B018 - as the page says, before the agent is imported
    page = {}
    for name in ("docs/frameworks.md", "docs/testing.md"):
        exec(next(each.content for each in tokens(name) if each.info == "python frameworks"), page)
    finch.agent = page["agent"]
    page["test_the_chosen_hotel_is_booked"](finch)
