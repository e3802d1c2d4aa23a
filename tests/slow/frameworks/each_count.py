"""Our counts beside genai-prices' own. test_frameworks.py runs this file.

The replies were written from SDKs' types, makers' docs and the fields that genai-prices reads. None was
captured from a live service.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price, extract_usage
from genai_prices.data import providers
from genai_prices.units import _get_registry

from tests.models import replies
from tests.models.calling import rows
from tests.models.replies import CHAT, HI, MESSAGES, RESPONSES, Call, chat, plain, response, spent, used
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.slow.frameworks.ordering import ANTHROPIC, OPENAI, order, post, script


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
