"""A model API that is in no table, over real connections."""

import json
import sys
import threading
import time
import uuid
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
MEND = r"^(?!.*'acme-1': \(0, 0\)).* spend.*'127.0.0.1/think': \(0, 0\)"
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


@pytest.mark.parametrize("request_", [NAMED, {"messages": [{"role": "user"}]}])
def test_parallel_calls_wait_for_room(finch, shop, request_):
    shop.routes["/think"] = lambda *heard: time.sleep(0.05) or REPLIES["plain"](*heard)

    def work():
        with ThreadPoolExecutor(12) as pool:
            return list(pool.map(lambda number: post(shop, request_ | {"page": number})(), range(12)))

    assert (order(finch, "conversation", work).error.code, len(shop.heard)) == ("over_budget", 3)


@pytest.mark.parametrize("mode", ["task", "step", "conversation"])
@pytest.mark.parametrize("request_", [{"model": "acme-2"}, {"model_id": "acme-2", "text": "Hi"}])
def test_a_model_with_no_price_fails_the_order_before_it_is_paid(finch, shop, mode, request_):
    with pytest.raises(Misuse, match=r"'acme-2': \(input, output\).*'127.0.0.1/think': \(0, 0\)"):
        order(finch, mode, post(shop, request_))
    assert shop.heard == []


@pytest.mark.parametrize("mode", ["task", "conversation"])
@pytest.mark.parametrize(
    ("request_", "reply", "mend"),
    [
        (NAMED, {"answer": "So."}, MEND),
        (NAMED, {"usage": {"tokens_in": 100}}, MEND),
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
        ("/think", {"model": "我想买水壶"}, {"ordered": True}),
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


@pytest.mark.parametrize(
    ("content_type", "chunks"),
    [
        ("text/plain", [json.dumps(NAMED | USED).encode()]),
        ("application/jsonl", [b"{}\n", json.dumps(NAMED | USED).encode()]),
        ("text/event-stream", [STREAM[0]] * 4 + STREAM[1:] + [STREAM[0]] * 6),
    ],
)
def test_usage_is_found_however_the_reply_is_sent(finch, shop, content_type, chunks):
    shop.routes["/think"] = lambda handler, _: handler.stream(chunks, content_type)
    assert order(finch, "conversation", post(shop, {})).data["spent"] == 0.1


def test_a_form_may_name_the_model(finch, shop):
    def work():
        httpx.post(f"{shop.url}/think", data={"model": "acme-2"}, files={"file": b"sound"})

    with pytest.raises(Misuse, match="acme-2"):
        order(finch, "conversation", work)
    assert shop.heard == []


def test_a_free_address_does_not_make_its_models_other_calls_free(finch, shop):
    def work():
        return post(shop, NAMED, path="/log")() + post(shop, NAMED)()

    assert order(finch, "task", work, PRICES | {"127.0.0.1/log": (0, 0)}).data["spent"] == 0.1


def test_a_sellers_other_requests_cost_nothing_in_a_replay_either(finch, shop):
    def work():
        return post(shop, {})() + post(shop, {}, 5, "/feedback")()

    assert order(finch, "step", work).data["spent"] == 0.1


def test_with_no_budget_a_feed_that_names_a_model_is_passed_on_as_it_comes(finch, shop):
    has_begun = threading.Event()

    def feed():
        yield b"first"
        yield b"second" if has_begun.wait(20) else b"late"

    def work():
        with httpx.stream("POST", f"{shop.url}/think", json={"model": "KT-200"}, timeout=30) as response:
            return "".join(has_begun.set() or text for text in response.iter_text())

    shop.routes["/think"] = lambda handler, _: handler.stream(feed())
    assert order(finch, "conversation", work, budget=None).data["result"] == "firstsecond"


@pytest.mark.parametrize("headers", [{}, {"Content-Length": str(2**30)}])
def test_an_upload_is_not_read_before_it_is_sent(finch, headers):
    read = []

    class Unread(httpx.BaseTransport):
        def handle_request(self, _):
            return httpx.Response(200, json=len(read))

    def work():
        content = (read.append(each) or each for each in [b"{}\n"] * 3)
        return (
            httpx.Client(transport=Unread())
            .post("http://shop.test/", content=content, headers=headers)
            .json()
        )

    assert order(finch, "step", work).data["result"] == 0


def test_a_gateway_that_the_order_starts_does_not_wait_for_the_call_to_it(finch, shop):
    def work():
        with serving() as gateway:
            gateway.routes["/think"] = lambda handler, _: handler.reply(USED | {"inner": post(shop, NAMED)()})
            return httpx.post(f"{gateway.url}/think", json=NAMED, timeout=20).json()["inner"]

    assert order(finch, "step", work).data["result"] == [200]


def test_a_try_that_is_stored_as_begun_keeps_the_readings_that_its_row_carries(finch, agent, world):
    sent = []

    def answer(request):
        sent.append(request.content)
        for process in world.processes if len(sent) == 1 else ():
            process.dead |= process.busy
        return httpx.Response(200, json=USED)

    def job(task):
        headers = {"Idempotency-Key": (key := str(uuid.uuid4()))}
        with httpx.Client(transport=httpx.MockTransport(answer), headers=headers) as client:
            client.post("http://model.test/think", json=NAMED | {"order": key})
        return str(task.spent)

    world.agent = Agent(prices=PRICES)
    world.agent.task(budget=1)(job)
    ending = world.ending(world.start())
    assert (ending["message"]["content"][0]["text"], len(sent), len(set(sent))) == ("0.2", 2, 1)
