"""A long order's memory and work grow no faster than the order."""

import gc
import json
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from finch_agent import Agent
from finch_agent.adapters.models import blocks, prices, records
from finch_agent.adapters.models.apis import APIS, recognise
from finch_agent.adapters.models.exchange import Reply, Request, read_request
from finch_agent.durable import ledger
from finch_agent.errors import Misuse
from finch_devkit.testing.memory import Memory
from finch_devkit.testing.replaying import Replaying
from tests.models.calling import ask

PICTURE = "x" * 1_000_000
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture(autouse=True)
def one_run(monkeypatch):
    monkeypatch.setattr(Replaying, "save", Memory.save)


@pytest.mark.parametrize("pictures", ["one", "a new one each time"])
def test_calls_that_carry_a_picture_keep_no_copy_each(finch, agent, monkeypatch, pictures):
    monkeypatch.setattr(records, "UNREAD_CHARACTERS", len(PICTURE))
    finch.model.answers(lambda _: finch.model.requests.clear() or "Seen")
    held = []

    @agent.task(autosave=True)
    def job(task):
        for number in range(30):
            picture = {"role": "user", "content": PICTURE + str(number) * (pictures != "one")}
            ask(
                [
                    {"role": "system", "content": f"{number}" * 99},
                    picture,
                    {"role": "user", "content": number},
                ]
            )
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
        return "Done"

    gc.freeze()  # so that those collections skip what earlier tests left
    tracemalloc.start()
    try:
        finch.task("go")
    finally:
        tracemalloc.stop()
    assert held[-1] - held[2] < 3 * len(PICTURE)


def test_reading_spent_after_each_call_prices_each_call_once(finch, monkeypatch):
    priced = []
    monkeypatch.setattr(prices, "published", lambda *call: priced.append(call) or 0.5)
    finch.model.answers(lambda _: "Hello")
    finch.agent = Agent()
    finch.agent.task(autosave=True)(lambda task: [ask(str(n)) and task.spent for n in range(20)][-1:])
    assert (finch.task("go").data, len(priced)) == ([10], 20)


@pytest.mark.parametrize("in_a_step", [False, True])
def test_the_call_past_the_limit_fails_the_order_though_it_is_caught(finch, agent, monkeypatch, in_a_step):
    monkeypatch.setattr(ledger, "MAX_ROWS", 10)
    finch.model.answers(lambda _: "Hello")

    def translate():
        for number in range(12):
            with suppress(Exception):
                ask(str(number))
        return "Translated"

    agent.task(autosave=True)(lambda task: task.step("all", translate) if in_a_step else translate())
    with pytest.raises(Misuse, match="may have 10 steps"):
        finch.task("go")
    assert len(finch.model.requests) <= 10


def test_saving_a_large_request_makes_no_copy_beyond_its_body_and_its_text():
    url, recorder = "http://127.0.0.1/v1/chat/completions", records.Recorder()
    picture = {"role": "user", "content": "x" * 10_000_000}
    sent = [
        json.dumps({"model": "m", "messages": [picture] + [{"role": "user"}] * n}).encode() for n in (1, 2)
    ]
    saved = {}
    tracemalloc.start()
    try:
        for content in sent:
            request = read_request(recognise("POST", url), {}, content)
            saved[request.digest] = recorder.dump(request, Reply(200), failed=False)
            recorder.remember(request.digest, request)
            del request
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * len(picture["content"])
    assert [records.load_request(saved.get, key)["body"] for key in saved] == list(map(json.loads, sent))
    assert len(list(saved.values())[1]) < 200


@given(JSON)
def test_a_large_request_has_the_text_that_a_small_one_would(body):
    small = Request(APIS[0], "m", "", {"input": body}, [])
    with patch.object(blocks, "BLOCK", 2):
        large = replace(small, is_large=True)
        assert (large.text, large.digest) == (small.text, sha256(small.text.encode()).hexdigest()[:24])
