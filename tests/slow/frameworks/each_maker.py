"""Our counts and prices beside genai-prices', and makers' own SDKs. test_frameworks.py runs this file.

The replies were written from SDKs' types, makers' docs and the fields that genai-prices reads. None was
captured from a live service. A maker's own URL is only a name here: the fixture's model answers the call.
"""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import aiohttp
import anthropic
import dashscope
import httpx
import openai
import pytest
from genai_prices import Usage, calc_price, extract_usage
from genai_prices.data import providers
from genai_prices.units import _get_registry
from google import genai

from finch_agent import Agent
from finch_agent.errors import Misuse
from finch_devkit.testing.memory import Memory
from tests.models import replies
from tests.models.calling import OPTIONS, rows
from tests.models.replies import CHAT, HI, MESSAGES, RESPONSES, Call, chat, plain, response, spent, used
from tests.models.server import KEY, serving
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401

CLIENT = httpx.Client(**OPTIONS)
GATEWAY, OPENAI, ANTHROPIC = "https://gateway.test", "https://api.openai.com", "https://api.anthropic.com"


def script(model, *lines):
    for line in lines:
        model._add(lambda _, reply=line: reply)


def order(finch, work, budget=100, **options):
    """The work's result, its cost, which every replay must agree on, and the ended order."""
    finch.agent, seen = Agent(**options), set()

    @finch.agent.task(autosave=True, budget=budget)
    async def job(task):
        result = work()
        result = await result if asyncio.iscoroutine(result) else result
        seen.add(task.spent)
        return [result]

    ended = finch.task("go")
    [usd] = seen
    return ended.data[0], usd, ended


def post(base, call, model):
    path = call.path.replace("/m:", f"/{model}:").replace("/m/", f"/{model}/").replace("@cf/m", model)
    body = call.body | {"model": model} if "model" in call.body else call.body
    return lambda: CLIENT.post(base + path, json=body).raise_for_status().status_code


def by_modality(**counts):
    return [{"modality": kind, "tokenCount": count} for kind, count in counts.items()]


def chatting(**more):
    details = {"prompt_tokens_details": {"cached_tokens": 600}, "completion_tokens_details": THOUGHT}
    return CHAT, chat("stop", usage=used(9000, 700) | details | more)


def responding(**more):
    details = {"input_tokens_details": {"cached_tokens": 600}, "output_tokens_details": THOUGHT}
    return RESPONSES, plain(response(usage=spent(9000, 700) | details | more))


def messaging(call=MESSAGES, **more):
    return call, plain(replies.message(**spent(9000, 700, cache_read_input_tokens=600), **more))


THOUGHT, WRITE = {"reasoning_tokens": 300}, {"cached_tokens": 600, "cache_write_tokens": 500}
WRITES = {
    "cache_creation_input_tokens": 500,
    "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 400},
}
SEARCHES = {"server_tool_use": {"web_search_requests": 2}}
DECIDE = Call("/v1/decisions", RESPONSES.body | {"questions": []})
OCR = Call("/v1/ocr", {"model": "m", "document": {}})
PAGES = plain({"pages": [], "usage_info": {"pages_processed": 3}})

CHATTED, RESPONDED = chatting(), responding()
SOUNDS = {
    "prompt_tokens_details": {"cached_tokens": 600, "audio_tokens": 40},
    "completion_tokens_details": THOUGHT | {"audio_tokens": 30},
}
CHATTED_FULLY = chatting(**SOUNDS | {"prompt_tokens_details": WRITE | {"audio_tokens": 40}})
RESPONDED_FULLY = responding(input_tokens_details=WRITE)
EMBEDDED = (
    Call("/v1/embeddings", RESPONSES.body),
    plain({"usage": {"prompt_tokens": 900, "total_tokens": 900}}),
)
DECIDED = DECIDE, plain({"answers": [], "usage": spent(9000, 7)})
SYSTEM_ONE = DECIDE._replace(path="/v1/systemone"), DECIDED[1]
GEMINI_USAGE = {
    "promptTokenCount": 9000,
    "promptTokensDetails": by_modality(TEXT=5000, AUDIO=1600, IMAGE=900, DOCUMENT=800, VIDEO=700),
    "cachedContentTokenCount": 600,
    "cacheTokensDetails": by_modality(TEXT=300, AUDIO=120, IMAGE=70, DOCUMENT=60, VIDEO=50),
    "toolUsePromptTokenCount": 200,
    "toolUsePromptTokensDetails": by_modality(TEXT=100, AUDIO=40, IMAGE=30, DOCUMENT=20, VIDEO=10),
    "candidatesTokenCount": 700,
    "candidatesTokensDetails": by_modality(TEXT=390, AUDIO=150, IMAGE=100, DOCUMENT=10, VIDEO=50),
    "thoughtsTokenCount": 300,
    "totalTokenCount": 10_200,
}
CONVERSE_USAGE = {
    "cacheReadInputTokens": 600,
    "cacheWriteInputTokens": 500,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 400}, {"ttl": "5m", "inputTokens": 100}],
}
IMAGE_USAGE = spent(
    900,
    4000,
    input_tokens_details={"text_tokens": 100, "image_tokens": 800},
    output_tokens_details={"text_tokens": 200, "image_tokens": 3800},
)
ROUTED = "cerebras fireworks-ai groq hyperbolic nebius novita nscale ovhcloud publicai sambanova together"
SOCKET = "Its usage comes over a WebSocket, which we do not watch."


def both(sample):
    return {"default": sample, "chat": sample}


# For each provider: its URL, and for each flavor a call with its reply, or why no such reply reaches us.
FLAVORS = {
    "anthropic": (
        ANTHROPIC,
        {
            "default": messaging(**WRITES, **SEARCHES),
            "chat": (CHAT, chat("stop", usage=used(cached_tokens=60))),
        },
    ),
    "arcee": ("https://api.arcee.ai", both(CHATTED)),
    "aws": (
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        {
            "default": (replies.CONVERSE, plain(replies.converse(**CONVERSE_USAGE))),
            "anthropic": messaging(Call("/model/m/invoke", {"messages": HI}), **WRITES),
        },
    ),
    "azure": (
        "https://shop.openai.azure.com/openai",
        {"chat": CHATTED_FULLY, "responses": RESPONDED_FULLY, "embeddings": EMBEDDED}
        | {"anthropic": messaging(**WRITES), "realtime": SOCKET},
    ),
    "baseten": ("https://inference.baseten.co", {"chat": CHATTED, "anthropic": messaging()}),
    "cerebras": ("https://api.cerebras.ai", {"chat": CHATTED}),
    "cloudflare": (
        "https://api.cloudflare.com/client/v4/accounts/a/ai",
        {"chat": CHATTED, "responses": RESPONDED, "embeddings": EMBEDDED}
        | {"default": (replies.CLOUDFLARE._replace(path="/run/@cf/m"), replies.CLOUDFLARE.whole)}
        | {"decisions": (Call("/run/@cf/m", {"questions": []}), plain({"result": {"usage": spent()}}))},
    ),
    "cohere": (
        "https://api.cohere.com",
        dict.fromkeys(["default", "tokens"], (replies.COHERE, replies.COHERE.whole))
        | {
            "embeddings": (
                Call("/v2/embed", {"model": "m", "texts": []}),
                plain({"meta": {"billed_units": {"input_tokens": 900}}}),
            )
        },
    ),
    "cursor": ("", {"usage-event": "It is a line of an account's usage report, and no model's reply."}),
    "databricks": (
        "https://shop.cloud.databricks.com/serving-endpoints",
        both((CHAT, chat("stop", usage=used(9000, 700, cache_read_input_tokens=600, **THOUGHT))))
        | {"responses": RESPONDED, "embeddings": EMBEDDED},
    ),
    "deepseek": ("https://api.deepseek.com", {"chat": chatting(prompt_cache_hit_tokens=600)}),
    "doubleword": (
        "https://api.doubleword.ai",
        {"chat": chatting(prompt_tokens_details=WRITE), "responses": RESPONDED, "embeddings": EMBEDDED},
    ),
    "fireworks": ("https://api.fireworks.ai/inference", {"chat": CHATTED}),
    "github-copilot": ("https://api.githubcopilot.com", {"chat": CHATTED, "responses": RESPONDED_FULLY}),
    "google": (
        "https://aiplatform.googleapis.com",
        {
            "default": (replies.GEMINI, plain(replies.gemini(usage=GEMINI_USAGE))),
            "anthropic": messaging(Call("/v1/anthropic/models/m:rawPredict", {}), **WRITES, **SEARCHES),
            "chat": chatting(**SOUNDS),
            "decisions": (DECIDE, plain({"usage": {"total_input_tokens": 900, "total_output_tokens": 7}})),
        },
    ),
    "groq": ("https://api.groq.com/openai", {"default": CHATTED}),
    **{
        f"huggingface_{name}": (f"https://router.huggingface.co/{name}", both(CHATTED))
        for name in ROUTED.split()
    },
    "meta": ("https://api.meta.ai", {"chat": CHATTED, "responses": RESPONDED}),
    "minimax": (
        "https://api.minimax.io",
        {"default": messaging(cache_creation_input_tokens=500), "chat": CHATTED, "responses": RESPONDED},
    ),
    "mistral": (
        "https://api.mistral.ai",
        {"default": CHATTED, "ocr": (OCR, PAGES)}
        | {"ocr_annotated": (OCR.asking(document_annotation_format={"type": "json_schema"}), PAGES)},
    ),
    "modal": (
        "https://shop.modal.run",
        {"chat": chatting(prompt_tokens_details=WRITE, **THOUGHT), "responses": RESPONDED_FULLY},
    ),
    "moonshotai": (
        "https://api.moonshot.cn",
        {"chat": chatting(prompt_tokens_details=WRITE, cached_tokens=600)},
    ),
    "openai": (
        OPENAI,
        {"chat": CHATTED_FULLY, "responses": RESPONDED_FULLY, "embeddings": EMBEDDED}
        | {"images": (Call("/v1/images/edits", {"model": "m"}), plain({"data": [], "usage": IMAGE_USAGE}))}
        | {"realtime": SOCKET, "live": SOCKET},
    ),
    "openai-decisions": (OPENAI, dict.fromkeys(["default", "responses"], (DECIDE, RESPONDED_FULLY[1]))),
    "openrouter": (
        "https://openrouter.ai/api",
        {"chat": CHATTED_FULLY, "default": RESPONDED_FULLY, "decisions": DECIDED, "systemone": SYSTEM_ONE},
    ),
    "ovhcloud": ("https://oai.endpoints.kepler.ai.cloud.ovh.net", both(CHATTED)),
    "perplexity": (
        "https://api.perplexity.ai",
        {
            "default": (
                CHAT,
                chat("stop", usage=used(citation_tokens=5000, num_search_queries=4, **THOUGHT)),
            ),
            "responses": responding(
                input_tokens_details={"cache_read_input_tokens": 600},
                tool_calls_details={"search_web": {"invocation": 2}},
            ),
            "decisions": DECIDED,
            "embeddings": EMBEDDED,
        },
    ),
    "quicksilverpro": (
        "https://api.quicksilverpro.io",
        {"chat": CHATTED_FULLY, "responses": RESPONDED_FULLY},
    ),
    "typesafe": ("https://api.typesafe.ai", {"default": SYSTEM_ONE}),
    "x-ai": (
        "https://api.x.ai",
        {"chat": chatting(total_tokens=10_000), "responses": RESPONDED, "realtime": SOCKET}
        | {"default": "It is gRPC, which goes through no HTTP client of Python's."},
    ),
    "zai": ("https://api.z.ai/api/paas", {"chat": CHATTED}),
    "zhipuai": ("https://open.bigmodel.cn/api/paas", {"chat": CHATTED}),
}
# Where we count otherwise, and are right.
CORRECTIONS = {
    # `tokens` includes Cohere's own preamble. It charges for `billed_units`, which its default flavor reads.
    ("cohere", "tokens"): spent(),
    # Vertex charges for Claude's searches. genai-prices has the price, but this flavor reads no count.
    ("google", "anthropic"): {"web_searches": 2},
}
EXTRACTORS = {(each.id, one.api_flavor): (each, one) for each in providers for one in each.extractors or ()}
UNITS = {unit.price_key: name for name, unit in _get_registry().units.items()}


def units_of(model):
    return frozenset(UNITS[key] for key, usd in vars(model.get_prices(datetime.now(UTC))).items() if usd)


def test_every_provider_and_flavor_of_genai_prices_is_covered():
    assert {(name, flavor) for name, (_, each) in FLAVORS.items() for flavor in each} == set(EXTRACTORS)


@pytest.mark.parametrize(
    ("name", "flavor"),
    [(name, each) for name, (_, all) in FLAVORS.items() for each in all if not isinstance(all[each], str)],
)
def test_our_count_and_price_agree_with_genai_prices(finch, name, flavor):
    """With one model for each set of units that the provider prices a model in."""
    (provider, extractor), (base, flavors) = EXTRACTORS[name, flavor], FLAVORS[name]
    call, reply = flavors[flavor]
    document = json.loads(reply.body)
    theirs = vars(extract_usage(document, provider_id=name, api_flavor=flavor).usage)
    theirs = theirs | CORRECTIONS.get((name, flavor), {})
    prefix = "accounts/fireworks/models/" * (name == "fireworks")
    named = (each for each in provider.models if "/m:" not in call.path or "/" not in each.id)
    models = {
        units_of(each): prefix + each.id for each in named if provider.find_model(prefix + each.id) is each
    }
    priced, prices = frozenset().union(*models), {}
    for mapping in extractor.mappings:
        if mapping.dest in priced:  # it raises if the reply lacks this field, and so would prove too little
            replace(extractor, mappings=[mapping]).extract(document)
    for units, model in models.items():
        with suppress(ValueError):  # it will not price counts that may overlap, such as audio and cache hits
            if usd := float(calc_price(Usage(**theirs), model, provider_id=name).total_price):
                prices[model] = usd + 0.01 * theirs.get("web_searches", 0) * ("web_searches" not in units)
    assert prices
    for model, usd in prices.items():
        script(finch.model, reply)
        _, ours, ended = order(finch, post(base, call, model))
        [row] = rows(ended, "model:").values()
        assert {unit: row.usage.tokens.get(unit, 0) for unit in priced} == {
            unit: theirs.get(unit, 0) for unit in priced
        }
        assert ours == pytest.approx(usd, abs=1e-9), model


def claude(**usage):
    return plain(replies.message(**spent(10_000, 1000), **usage))


def tooled(*items, **more):
    return plain(response("completed", *items, usage=spent(10_000, 1000), **more))


TEN_THOUSAND = chat("stop", usage=used(10_000, 1000))
ROUND = spent(10_000, 1000, type="message")
DRAWING = RESPONSES.asking(tools=[{"type": "image_generation", "model": "gpt-image-1"}])
DRAWN = {"image_gen": spent(100, 4000, output_tokens_details={"image_tokens": 4000})}
HOURS = {3: 0.004224, 5: 0.002112}  # in UTC. DeepSeek's price halves at 4, and doubles again at 6
LONG = spent(150_000, 1000)
# Dollars for a million tokens in and out: gpt-5 1.25 and 10, Opus 5 and 25, Sonnet 3 and 15, Haiku 1 and 5.
BILLS = {
    "web searches": (OPENAI, RESPONSES, "gpt-5", [tooled(*[replies.searched()] * 3)], 0.0225 + 0.03),
    "a search with no price of its own": (
        "https://api.x.ai",
        RESPONSES,
        "grok-2-1212",
        [tooled(replies.searched())],
        0.03 + 0.01,
    ),
    "file searches": (
        OPENAI,
        RESPONSES,
        "gpt-5",
        [tooled(*[{"type": "file_search_call"}] * 2)],
        0.0225 + 0.005,
    ),
    "the image tool": (
        OPENAI,
        DRAWING,
        "gpt-5",
        [tooled({"type": "image_generation_call"}, tool_usage=DRAWN)],
        0.0225 + 0.1605,
    ),
    "a tier that only the reply names": (
        OPENAI,
        RESPONSES,
        "gpt-5",
        [tooled(service_tier="priority")],
        0.045,
    ),
    "a tier that was refused": (
        OPENAI,
        RESPONSES.asking(service_tier="priority"),
        "gpt-5",
        [tooled(service_tier="default")],
        0.0225,
    ),
    "decisions, whose output is free": (OPENAI, DECIDE, "gpt-6-luna", [tooled()], 0.001),
    "fast mode": (ANTHROPIC, MESSAGES.asking(speed="fast"), "claude-opus-4-8", [claude(speed="fast")], 0.15),
    "fast mode that was refused": (
        ANTHROPIC,
        MESSAGES.asking(speed="fast"),
        "claude-opus-4-8",
        [claude(speed="standard")],
        0.075,
    ),
    "compaction": (
        ANTHROPIC,
        MESSAGES,
        "claude-opus-4-8",
        [claude(iterations=[spent(100_000, 2000, type="compaction"), ROUND])],
        0.55 + 0.075,
    ),
    "an advisor": (
        ANTHROPIC,
        MESSAGES,
        "claude-haiku-4-5",
        [
            claude(
                iterations=[ROUND, ROUND | {"type": "advisor_message", "model": "claude-opus-4-8"}],
                **SEARCHES,
            )
        ],
        0.015 + 0.075 + 0.02,
    ),
    "a long prompt": (
        ANTHROPIC,
        MESSAGES,
        "claude-sonnet-4-5",
        [plain(replies.message(**spent(300_000, 1000)))],
        1.8225,
    ),
    "two tries that are long only together": (
        ANTHROPIC,
        MESSAGES,
        "claude-sonnet-4-5",
        [plain(replies.message(ending, **LONG)) for ending in ("schema_enforcement_failed", "end_turn")],
        2 * 0.465,
    ),
    "failed tries where each request has a fee": (
        "https://api.perplexity.ai",
        CHAT,
        "sonar",
        [replies.error(429, 429), replies.error(500, 500), TEN_THOUSAND],
        0.011 + 0.012,
    ),
}


@pytest.mark.parametrize("budget", [100, None])
@pytest.mark.parametrize("bill", BILLS)
def test_a_call_costs_what_its_maker_charges(finch, bill, budget):
    base, call, model, lines, usd = BILLS[bill]
    script(finch.model, *lines)
    assert order(finch, post(base, call, model), budget)[1] == pytest.approx(usd)


@pytest.mark.parametrize("budget", [100, None])
def test_a_refused_request_has_no_fee(finch, budget):
    def refused():
        with pytest.raises(httpx.HTTPStatusError):
            post("https://api.perplexity.ai", CHAT, "sonar")()

    finch.model.fails(400)
    assert order(finch, refused, budget)[1] == 0


def test_a_budget_is_not_ignored_when_the_image_tool_reports_no_usage(finch):
    script(finch.model, tooled({"type": "image_generation_call"}))
    with pytest.raises(Misuse, match=r"'gpt-image-1': \(0, 0\).* spend"):
        order(finch, post(OPENAI, DRAWING, "gpt-5"))


@pytest.mark.parametrize("budget", [100, None])
@pytest.mark.parametrize(
    ("base", "call", "model", "provider", "known_as"),
    [
        (GATEWAY, CHAT, "gpt-5", "openai", None),
        (GATEWAY, CHAT, "claude-haiku-4-5", "anthropic", None),
        (GATEWAY, CHAT, "MiniMax-M2", "minimax", None),
        (GATEWAY, MESSAGES, "deepseek-v3.2", "deepseek", None),
        (GATEWAY, MESSAGES, "glm-5", "zhipuai", None),
        (GATEWAY, MESSAGES, "glm-4.6", "zai", None),
        (GATEWAY, MESSAGES, "kimi-k3", "moonshotai", None),
        ("https://api.z.ai/api/anthropic", MESSAGES, "glm-5", "zai", None),
        (GATEWAY, CHAT, "z-ai/glm-4.6", "openrouter", None),
        (GATEWAY, CHAT, "qwen/qwen-plus", "openrouter", None),
        (GATEWAY, CHAT, "openai/gpt-5", "openai", "gpt-5"),
        (GATEWAY, CHAT, "anthropic/claude-haiku-4-5", "anthropic", "claude-haiku-4-5"),
        (GATEWAY, CHAT, "gemini/gemini-2.5-flash", "google", "gemini-2.5-flash"),
        (GATEWAY, CHAT, "moonshot/kimi-k3", "moonshotai", "kimi-k3"),
    ],
)
def test_behind_a_gateway_a_model_is_priced_by_its_name(finch, base, call, model, provider, known_as, budget):
    script(finch.model, TEN_THOUSAND if call is CHAT else claude())
    usd = calc_price(Usage(**spent(10_000, 1000)), known_as or model, provider_id=provider).total_price
    assert order(finch, post(base, call, model), budget)[1] == pytest.approx(float(usd))


@pytest.mark.parametrize("budget", [100, None])
@pytest.mark.parametrize("hour", HOURS)
def test_deepseek_is_priced_by_its_cache_and_the_hour_of_the_call(finch, monkeypatch, hour, budget):
    """The task sleeps until the price has changed, and is replayed."""
    begin, seen = Memory.__init__, []

    def begin_at_that_hour(memory):
        begin(memory)
        memory.time = memory.started_at = (memory.time // 86_400 - 1) * 86_400 + hour * 3600 + 3000

    monkeypatch.setattr(Memory, "__init__", begin_at_that_hour)
    script(finch.model, chat("stop", usage=used(108_000, 2000, prompt_cache_hit_tokens=104_000)))
    finch.agent = Agent()

    @finch.agent.task(autosave=True, budget=budget)
    def job(task):
        post("https://api.deepseek.com", CHAT, "deepseek-flash")()
        seen.append(task.spent)
        task.sleep("later", 1200)
        return "Done"

    assert finch.task("go").text == "Done"
    assert len(seen) > 1 and len(set(seen)) == 1
    assert seen[0] == HOURS[hour]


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
