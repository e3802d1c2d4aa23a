"""Every maker in the table, in its own words, from the agent's request to the order's end."""

import json
import re
import sys

import httpx
import pytest

from finch_agent import Agent
from finch_agent.adapters.models.apis import recognise
from finch_agent.adapters.models.exchange import Reply
from finch_agent.adapters.models.makers import MAKERS
from finch_agent.errors import Misuse
from tests.models import replies
from tests.models.calling import rows
from tests.models.replies import SAMPLES, plain
from tests.tools import ROOT

PRICES = dict.fromkeys(["m", "@cf/m"], (1000, 5000))  # so that a whole reply costs $0.20
UNKNOWN = "ending that is not known"


@pytest.fixture(autouse=True)
def no_genai_prices(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)


def each(kind):
    return [
        pytest.param(sample, id=f"{name}-{number}")
        for name, samples in SAMPLES.items()
        for number, sample in enumerate(getattr(samples, kind))
    ]


def escaped(reply):
    """With Chinese as Python's and PHP's servers write it."""
    if "amazon" in reply.headers["content-type"]:
        return reply
    text = re.sub(r"[^\0-\x7f]", lambda found: json.dumps(found[0])[1:-1], reply.body.decode())
    return reply._replace(body=text.encode())


class Buyer:
    """Orders a task that makes one call, with a client that raises nothing that it need not."""

    def __init__(self, finch):
        self.finch, self.sent = finch, []  # `sent` has what reached the network, and not the scripted model

    def order(self, call, *script, prices=PRICES, budget=None):
        """The last reply of the script is repeated."""
        client = httpx.Client(base_url="http://model.test", transport=httpx.MockTransport(self._answer))
        model, script = self.finch.model, list(script)
        model.requests.clear()
        model.answers(lambda _: lambda _: script.pop(0) if script[1:] else script[0])
        self.finch.agent = Agent(prices=prices)

        @self.finch.agent.task(autosave=True, budget=budget)
        def job(task):
            try:
                response = client.post(call.path, json=call.body, headers=call.headers)
                self.got = response.status_code, response.content
            except httpx.TransportError as error:
                self.got = type(error)
            self.spent = task.spent
            return "Done"

        self.result = self.finch.task("go")
        self.tries = len(model.requests)
        assert self.result.status == "completed"

    @property
    def usage(self):
        [row] = rows(self.result, "model:").values()
        return row.usage

    def _answer(self, request):
        self.sent.append(request)
        return httpx.Response(200, json={"usage": {"input_tokens": 9}})


@pytest.fixture
def buyer(finch):
    return Buyer(finch)


@pytest.mark.parametrize("maker", MAKERS, ids=lambda maker: maker.name)
def test_each_maker_has_samples_of_each_kind_that_applies(maker):
    samples = SAMPLES[maker.name]
    assert samples.halves and samples.limits and samples.refusals and samples.counts
    calls = [*(call for _, call in samples.later), *samples.free]
    reached = {recognise("POST", f"http://model.test{call.path}").api for call in calls}
    assert {api for api in maker.apis if api.paid != "now"} <= reached


@pytest.mark.parametrize("sample", each("halves"))
def test_half_an_answer_is_tried_again_and_is_an_error_after_three_tries(buyer, sample):
    call, half = sample
    buyer.order(call, half, call.whole)
    assert (buyer.got, buyer.tries) == ((200, call.whole.body), 2)
    buyer.order(call, half)
    assert (buyer.got, buyer.tries) == (httpx.ReadError, 3)
    assert buyer.spent > 0


@pytest.mark.parametrize("sample", each("stopped"))
def test_half_an_answer_with_a_lasting_error_is_refused_after_one_try(buyer, sample):
    buyer.order(*sample)
    status, body = buyer.got
    assert (status, buyer.tries, replies.HALF.encode() in body) == (400, 1, False)
    assert buyer.spent > 0


@pytest.mark.parametrize("sample", each("limits"))
def test_a_passing_limit_is_waited_out_and_costs_nothing(buyer, sample):
    call, limit = sample
    buyer.order(call, limit, escaped(limit), limit, limit, call.whole)
    assert (buyer.got, buyer.tries, buyer.spent) == ((200, call.whole.body), 5, 0.2)
    memory = buyer.result._sequel.memory
    assert memory.now() - memory.started_at > 4


@pytest.mark.parametrize("sample", each("refusals"))
def test_an_empty_account_or_moderation_gets_one_try_and_the_agent_can_read_why(buyer, sample, logged):
    call, refusal = sample
    for reply in {each.body: each for each in (refusal, escaped(refusal))}.values():
        buyer.order(call, reply)
        assert buyer.tries == 1
        if buyer.got != (reply.status, reply.body):  # no SDK would have raised it as it came
            error = json.loads(buyer.got[1])["error"]
            assert (reply.status, buyer.got[0]) == (200, 400)
            assert all(
                json.dumps(each, ensure_ascii=False).encode() in refusal.body for each in error.values()
            )
    assert not logged(UNKNOWN)


@pytest.mark.parametrize("sample", each("counts"))
def test_what_a_reply_used_is_counted(buyer, sample, logged):
    call, reply, tokens = sample
    buyer.order(call, reply)
    assert (buyer.got, buyer.usage.tokens) == ((200, reply.body), tokens)
    assert not logged(UNKNOWN)


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize(("code", "status", "tries"), [("server_error", 502, 8), ("invalid_prompt", 400, 1)])
def test_a_failure_with_no_words_is_never_delivered_as_an_empty_answer(buyer, is_stream, code, status, tries):
    failed = {"status": "failed", "output": [], "error": {"code": code}}
    event = json.dumps({"type": "response.failed", "response": failed})
    media_type, body = (
        ("text/event-stream", f"data: {event}\n\n") if is_stream else ("json", json.dumps(failed))
    )
    buyer.order(replies.RESPONSES, Reply(200, {"content-type": media_type}, body.encode()))
    assert (buyer.got[0], json.loads(buyer.got[1])["error"], buyer.tries) == (status, failed["error"], tries)


def test_a_broken_stream_whose_events_repeat_the_text_is_charged_for_it_once(buyer):
    growing = (replies.qwen("null", "word" * n, output_tokens=n) for n in range(1, 51))
    buyer.order(replies.QWEN_STREAM, replies.qwen_stream(*growing), replies.QWEN_STREAM.whole)
    assert buyer.usage.tokens == replies.spent(200, 70)


@pytest.mark.parametrize("sample", each("later"))
def test_work_that_is_paid_for_later_fails_a_budget_unsent_until_it_is_mended(buyer, sample):
    name, call = sample
    with pytest.raises(Misuse, match=rf"paid for later.*prices=\{{'{name}': \(0, 0\)\}}.* spend"):
        buyer.order(call, None, budget=1)
    assert (buyer.sent, buyer.finch.model.requests) == ([], [])
    buyer.order(call, plain({}), prices={name: (0, 0)}, budget=1)
    assert (buyer.got[0], buyer.spent, buyer.tries + len(buyer.sent)) == (200, 0, 1)


@pytest.mark.parametrize("call", each("free"))
def test_a_free_call_that_names_a_model_needs_no_price(buyer, call):
    buyer.order(call, None, prices={}, budget=1)
    assert (buyer.got[0], buyer.spent, len(buyer.sent)) == (200, 0, 1)


@pytest.mark.parametrize(
    ("call", "reply"),
    [
        *replies.ended_in("tired"),
        (replies.MESSAGES, plain(replies.message("tired"))),
        (replies.MESSAGING, replies.sse(*replies.claude(*replies.claude_ends("tired")))),
        (replies.GEMINI, plain(replies.gemini("TIRED"))),
        (replies.CONVERSING, replies.conversing(messageStop={"stopReason": "tired"})),
        (replies.QWEN_STREAM, replies.qwen_stream(replies.qwen("null"), replies.qwen("tired"))),
        (replies.COHERE_STREAM, replies.cohere_stream(finish_reason="TIRED")),
    ],
)
def test_an_unknown_ending_is_passed_on_and_logged_once(buyer, logged, call, reply):
    for _ in range(2):
        buyer.order(call, reply)
        assert (buyer.got, buyer.tries) == ((200, reply.body), 1)
    assert len(logged(f"{UNKNOWN}, and is passed on: tired")) == 1


def test_the_manual_names_each_maker():
    names = (ROOT / "docs/frameworks.md").read_text().partition("these makers:")[2].partition(".")[0]
    assert [*re.split(r",\s+", names.strip()), "Others"] == [maker.name for maker in MAKERS]
