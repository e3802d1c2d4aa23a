"""What `finch-agent console` reads from AWS, and what it says when it cannot."""

import json
import time
import uuid
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from botocore.exceptions import ClientError

from finch_agent.clock import Clock
from finch_devkit.console import history, spans, watched
from finch_devkit.console.watching import Watching
from finch_devkit.operate import logs
from finch_devkit.operate.local import DevStack, read_dev_stack
from finch_devkit.operate.records import Records
from finch_devkit.project.listing import Listing
from finch_devkit.stack import Request
from tests.console.page import KEY
from tests.console.watching import Follower
from tests.stack.stand_in import eventually


class Rig(Clock):
    """The console on the local AWS, with a log group of its own. Each request comes later than the last."""

    def __init__(self, dev):
        self.calls, self.refused, self.ahead, self.connections = [], {}, 0, 0
        self._ready_file, self._group = dev.ready_file, {"logGroupName": uuid.uuid4().hex}
        self._logs = read_dev_stack(dev.ready_file).client("logs")
        self._logs.create_log_group(**self._group)
        self._logs.create_log_stream(**self._group, logStreamName="all")
        self.site = Watching(self.connect(), self.connect, Listing(), self)

    def now(self):
        return time.time() + self.ahead

    def connect(self) -> DevStack:
        stack, self.connections = read_dev_stack(self._ready_file), self.connections + 1
        for service in ("dynamodb", "s3", "logs", "secretsmanager"):
            stack.client(service).meta.events.register("before-call", self._note)
        return replace(stack, outputs={**stack.outputs, "LogGroupName": self._group["logGroupName"]})

    def _note(self, model, **_):
        self.calls.append(model.name)
        if code := self.refused.get(model.name):
            raise ClientError({"Error": {"Code": code}}, model.name)

    def ask(self, path, query=(), method="GET", headers=(("Host", "127.0.0.1"),)):
        self.calls, self.ahead = [], self.ahead + watched.LOOK_SECONDS
        return self.site.answer(Request(method, f"/{path}", urlencode(query), headers, b""))

    def get(self, path, query=()):
        reply = self.ask(path, query)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    def log(self, at, **line):
        event = {"timestamp": int(at * 1000), "message": json.dumps(line)}
        self._logs.put_log_events(**self._group, logStreamName="all", logEvents=[event])


@pytest.fixture
def rig(dev, page):
    return Rig(dev)


def placed(page, text, role, **terms):
    """Returns the order's thread and invocation ID, once the buyer has heard that."""
    page.heard(thread := page.start("task", text, **terms), role)
    return thread, page.find("thread", id=thread)["ids"][0]


@pytest.fixture(scope="module")
def large(page):
    """Its input is in S3. Its handler waits for an answer."""
    thread, id = placed(page, f"write {KEY} " + "雀" * 9000, "question")
    yield id
    page.post(f"threads/{thread}/cancel", json={})


@pytest.fixture(scope="module")
def crashed(page):
    """Three orders, oldest first, each under an Offer of its own."""
    offers = [str(uuid.uuid4()) for _ in range(3)]
    return [(offer, placed(page, "crash", "failed", offer_id=offer)[1]) for offer in offers]


def test_a_long_history_is_read_a_page_at_a_time_and_each_record_once(rig, crashed, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 1)
    first, second = (rig.get("orders", {"state": "failed", "pages": pages}) for pages in (1, 2))
    assert rig.calls == ["Query"]
    assert (len(first["orders"]), first["reached"]) == (1, first["orders"][0]["time"])
    assert [each["key"] for each in second["orders"]] == [crashed[2][0], crashed[1][0]]


def test_a_search_for_an_offer_stops_and_says_how_far_back_it_went(rig, crashed, monkeypatch):
    monkeypatch.setattr(history, "SEARCHED", 2)
    wanted = {"state": "failed", "offer": crashed[0][0]}
    assert ((found := rig.get("orders", wanted))["orders"], bool(found["reached"])) == ([], True)
    assert len(rig.get("orders", wanted | {"pages": 2})["orders"]) == 1


def test_an_order_that_has_ended_is_not_read_again(rig, crashed):
    rig.ahead, order = 3600, Follower(rig.get, crashed[0][1])
    eventually(lambda: order.look().reply["again"] is None)
    assert order.told["Cause"].endswith("LookupError: no such nest\n")
    assert set(order.look() and rig.calls) == {"GetItem"}


def test_a_tab_that_was_hidden_as_an_order_ended_still_gets_its_late_lines(rig, page):
    id = placed(page, "crash", "failed")[1]
    order = Follower(rig.get, id).look()
    line = {"event": "step_started", "step": "step:a", "kind": "step", "label": "a", "within": []}
    rig.log(time.time(), invocation_id=id, **line)
    rig.ahead += 10 * watched.LAG_SECONDS
    assert (order.look().lines, order.reply["again"]) == ([("a", "interrupted")], None)


def test_a_run_that_never_left_an_ended_order_is_not_followed_for_ever(rig, page):
    """As when its worker dies in the last clean-up that it is allowed."""
    id = placed(page, "crash", "failed")[1]
    stack = rig.connect()
    stack.client("dynamodb").update_item(
        TableName=stack.outputs["TableName"],
        Key={"pk": {"S": Records(stack, rig).find(id).pk}, "sk": {"S": "task"}},
        AttributeUpdates={"run_id": {"Value": {"S": "dead"}}},
    )
    rig.ahead = watched.CLEAN_UP_SECONDS
    order = Follower(rig.get, id).look()
    assert (order.reply["again"], order.items[f"order-{id}"]["running"]) == (None, False)


def test_the_rows_of_a_long_order_are_read_less_often_but_its_ending_shows_at_once(rig, page, monkeypatch):
    monkeypatch.setattr(watched, "ROWS_A_SECOND", 1e-6)
    thread, id = placed(page, "write", "question")
    order = Follower(rig.get, id).look()
    assert order.look() and rig.calls == ["GetItem"]
    assert page.post(f"threads/{thread}/cancel", json={}).is_success
    assert order.look().lines == [("read", "done"), ("tone", "unanswered")]


def test_every_line_is_sent_before_its_contents_are_read(rig, page, monkeypatch):
    monkeypatch.setattr(spans, "FILL_SECONDS", -1)
    thread, id = placed(page, "write", "question")
    order = Follower(rig.get, id).look()
    assert [span["gist"] for span in order.spans] == ['""', "Its contents are still being read."]
    assert order.reply["again"] == 0
    assert order.look().spans[1]["gist"] == "Formal or casual?"
    page.say(thread, "Formal")


def test_a_running_step_comes_from_the_log_even_if_its_line_is_late(rig, large):
    order, at = Follower(rig.get, large).look(), time.time()
    line = {"event": "step_started", "step": "step:a", "kind": "step", "label": "a", "within": []}
    assert order.look().lines == [("read", "done"), ("tone", "open")]
    rig.log(at, invocation_id="another", **line | {"step": "step:b"})
    rig.log(at, invocation_id=large, **line)
    assert set(order.look().lines) == {("read", "done"), ("tone", "open"), ("a", "running")}


def test_a_search_of_the_log_goes_on_from_its_last_page_and_then_from_its_last_time():
    class Stack:
        outputs, asked = {"LogGroupName": "group"}, []

        def client(self, _):
            return self

        def filter_log_events(self, startTime, nextToken=0, **_):
            self.asked.append((startTime // 1000, nextToken))
            return {"events": []} | ({"nextToken": nextToken + 1} if nextToken < logs.TAIL_PAGES else {})

    tail, behind = logs.Tail("id", since=5), []
    for now in (1000, 2000, 3000):
        tail.read(Stack(), now, until=now)
        behind.append(tail.is_behind)
    assert behind == [True, False, True]
    assert Stack.asked[:5] == [(5, 0), (5, 1), (5, 2), (5, 3), (1000 - logs.LATE_SECONDS, 0)]


def test_expired_credentials_are_named_and_looked_for_again(rig, large):
    order, rig.refused = Follower(rig.get, large).look(), {"GetItem": "ExpiredTokenException"}
    reply = rig.ask("order", {"id": large, "session": order.reply["session"]})
    assert (reply.status, "have expired. Run `aws login`" in reply.body.decode()) == (502, True)
    rig.refused = {}
    assert order.look().told["Input"].startswith("write [secret] 雀") and rig.connections == 2


@pytest.mark.parametrize("action", ["GetObject", "FilterLogEvents", "GetSecretValue"])
def test_an_order_is_shown_without_a_permission_that_it_can_do_without(rig, large, action):
    rig.refused = {action: "AccessDenied"}
    order = Follower(rig.get, large).look()
    assert order.lines == [("read", "done"), ("tone", "open")]
    assert f"access to {action} is denied" in " ".join([*order.reply["warnings"], order.told["Input"]])
    assert order.told["Question"] == "Formal or casual?"


def test_a_steps_value_is_withheld_while_the_secrets_cannot_be_read(rig, large):
    rig.refused = {"GetSecretValue": "AccessDenied"}
    read, _ = Follower(rig.get, large).look().spans
    assert [part["title"] for part in read["parts"]] == [""] and "GetSecretValue" in read["gist"]
    rig.refused = {}
    assert Follower(rig.get, large).look().spans[0]["gist"] == '""'


def test_only_its_own_page_is_answered_and_nothing_can_be_sent(rig):
    own = ("Host", "localhost:8788")
    assert rig.ask("orders", headers=[("Host", "rebound.example")]).status == 403
    assert rig.ask("orders", headers=[own, ("Sec-Fetch-Site", "cross-site")]).status == 403
    assert [rig.ask(path, method="POST").status for path in ("orders", "order", "threads")] == [404] * 3
    assert [rig.ask("orders", {name: "x"}).status for name in ("state", "pages")] == [400] * 2
    assert rig.calls == []
    assert "script-src 'self'" in dict(rig.ask("").headers)["Content-Security-Policy"]
