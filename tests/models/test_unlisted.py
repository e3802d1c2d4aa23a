"""A model API that is in no table, over real connections."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from finch_agent import Agent
from finch_agent.errors import Misuse
from tests.saving.clients import CLIENTS, by_httpx
from tests.saving.shop import serving

ANYTHING = {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}
PRICES, JSON = {"acme-1": (1000, 0)}, {"Content-Type": "application/json"}
NAMED, USED = {"model": "acme-1", "question": "Why?"}, {"usage": {"input_tokens": 100, "output_tokens": 5}}
STREAM = [b'data: {"model": "acme-1"}\n\n', b"data: " + json.dumps({"metadata": USED}).encode() + b"\n\n"]
REPLIES = {
    "plain": lambda handler, _: handler.reply({"model": "acme-1", **USED}),
    "streamed": lambda handler, _: handler.stream(STREAM),
}


@pytest.fixture(autouse=True)
def no_genai_prices(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)


@pytest.fixture
def shop():
    with serving() as shop:
        shop.routes["/think"] = REPLIES["plain"]
        yield shop


def order(finch, mode, work, prices=PRICES, budget=0.25, **options):
    def handler(given):
        result = given.step("work", work) if mode == "step" else work()
        return {"result": result, "spent": getattr(given, "spent", None)}

    finch.agent, kind = Agent(prices=prices, **options), "task" if mode == "step" else mode
    getattr(finch.agent, kind)(budget=budget, **(ANYTHING if mode == "direct" else {}))(handler)
    return getattr(finch, kind)({"a": 1})


def post(shop, request, times=1, path="/think", send=by_httpx):
    bodies = [json.dumps(request | {"n": number}).encode() for number in range(times)]
    return lambda: [send("POST", shop.url + path, each, JSON)[0] for each in bodies]


@pytest.mark.parametrize("reply", REPLIES)
@pytest.mark.parametrize("request_", [NAMED, {"question": "Why?"}], ids=["named", "only the reply tells"])
class TestIsPriced:
    @pytest.mark.parametrize("send", CLIENTS)
    @pytest.mark.parametrize("mode", ["task", "conversation"])
    def test_once_through_every_client(self, finch, shop, request_, reply, mode, send):
        shop.routes["/think"] = REPLIES[reply]
        result = order(finch, mode, post(shop, request_, 2, send=send))
        assert (result.data, len(shop.heard)) == ({"result": [200, 200], "spent": 0.2}, 2)

    @pytest.mark.parametrize("mode", ["task", "step", "conversation", "direct"])
    def test_and_held_to_the_budget(self, finch, shop, request_, reply, mode):
        shop.routes["/think"] = REPLIES[reply]
        result = order(finch, mode, post(shop, request_, 9))
        assert (result.error.code, len(shop.heard)) == ("over_budget", 3)


def test_spent_is_the_same_at_each_line_of_every_replay(finch, shop):
    shop.routes["/think"], seen = REPLIES["streamed"], [set(), set(), set()]
    finch.agent = Agent(prices=PRICES)

    @finch.agent.task
    def job(task):
        for number, figures in enumerate(seen):
            figures.add(task.spent)
            post(shop, {"question": number})()
            task.step(f"pause-{number}", str)
        return "Done"

    assert (finch.task("go").text, seen) == ("Done", [{0}, {0.1}, {0.2}])


def test_parallel_calls_wait_for_room(finch, shop):
    shop.routes["/think"] = lambda *heard: time.sleep(0.05) or REPLIES["plain"](*heard)

    def work():
        with ThreadPoolExecutor(12) as pool:
            return list(pool.map(lambda number: post(shop, NAMED | {"page": number})(), range(12)))

    assert (order(finch, "conversation", work).error.code, len(shop.heard)) == ("over_budget", 3)


@pytest.mark.parametrize("mode", ["task", "step", "conversation"])
@pytest.mark.parametrize("request_", [{"model": "acme-2"}, {"model_id": "acme-2", "text": "Hi"}])
def test_a_model_with_no_price_fails_the_order_before_it_is_paid(finch, shop, mode, request_):
    with pytest.raises(Misuse, match=r"'acme-2': \(input, output\).*'127.0.0.1': \(0, 0\)"):
        order(finch, mode, post(shop, request_))
    assert shop.heard == []


@pytest.mark.parametrize("mode", ["task", "conversation"])
@pytest.mark.parametrize(
    ("request_", "reply", "mend"),
    [
        (NAMED, {"answer": "So."}, r"'acme-1': \(0, 0\).*spend"),
        (NAMED, {"usage": {"tokens_in": 100}}, r"'acme-1': \(0, 0\).*spend"),
        ({}, USED, r"'127.0.0.1': \(input, output\)"),
        ({}, {"model": "acme-2", **USED}, r"'acme-2': \(input, output\)"),
    ],
)
def test_a_reply_that_cannot_be_priced_fails_the_order_at_once(finch, shop, mode, request_, reply, mend):
    shop.routes["/think"] = lambda handler, _: handler.reply(reply)
    with pytest.raises(Misuse, match=mend):
        order(finch, mode, post(shop, request_, 5))
    assert len(shop.heard) == 1


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1/think", "/think"])
@pytest.mark.parametrize(("price", "spent"), [((1000, 0), 0.1), ((0, 0), 0)])
def test_a_price_may_be_given_for_an_address(finch, shop, address, price, spent):
    shop.routes["/think"] = lambda handler, _: handler.reply(USED)
    assert order(finch, "task", post(shop, {"model": "any"}), {address: price}).data["spent"] == spent


@pytest.mark.parametrize(
    ("path", "request_", "reply"),
    [
        ("/think", {"model": "Model 3", "colour": "red"}, {"ordered": True}),
        ("/think", {"model_id": "m-17", "count": 2}, {"ordered": True}),
        ("/think", {"query": "tea"}, {"usage": {"credits": 1, "readUnits": 5}}),
        ("/v1/messages/count_tokens", {"model": "acme-2", "messages": []}, {"input_tokens": 9}),
        ("/api/v1/tokenizer", {"model": "acme-2", "input": {}}, USED),
        ("/v1/traces", {"model": "acme-2"}, USED),
    ],
)
def test_what_is_no_paid_call_of_a_model_passes(finch, shop, path, request_, reply):
    shop.routes[path] = lambda handler, _: handler.reply(reply)
    assert order(finch, "conversation", post(shop, request_, 2, path)).data == {
        "result": [200, 200],
        "spent": 0,
    }


def test_it_is_never_tried_again_since_it_may_be_a_purchase(finch, shop):
    shop.routes["/think"] = lambda handler, _: handler.reply({}, 503)
    assert (order(finch, "task", post(shop, NAMED)).data, len(shop.heard)) == (
        {"result": [503], "spent": 0},
        1,
    )


def test_a_try_that_timed_out_counts(finch):
    def time_out(_):
        raise httpx.ReadTimeout("Timed out")

    def work():
        with (
            pytest.raises(httpx.ReadTimeout),
            httpx.Client(transport=httpx.MockTransport(time_out)) as client,
        ):
            client.post("http://model.test/think", json=NAMED)

    assert order(finch, "task", work).data["spent"] == 0.1


def test_a_host_that_is_not_saved_is_still_counted(finch, shop):
    result = order(finch, "task", post(shop, NAMED, 9), unsaved=["127.0.0.1"])
    assert (result.error.code, len(shop.heard)) == ("over_budget", 3)


def test_with_no_budget_a_price_that_is_missing_fails_nothing(finch, shop):
    assert order(finch, "task", post(shop, {"model": "acme-2"}), budget=None).data["result"] == [200]
