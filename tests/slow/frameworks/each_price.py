"""What a call costs, beside the list price that its maker gives. test_frameworks.py runs this file."""

import httpx
import pytest
from genai_prices import Usage, calc_price

from finch_agent import Agent
from finch_agent.errors import Misuse
from finch_devkit.testing.memory import Memory
from tests.models import replies
from tests.models.replies import CHAT, MESSAGES, RESPONSES, chat, plain, response, spent, used
from tests.slow.frameworks.each_count import DECIDE, SEARCHES
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.slow.frameworks.ordering import ANTHROPIC, GATEWAY, OPENAI, order, post, script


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
