"""Whatever is signed and sent to a route, the reply is signed and is no crash."""

import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from finch_agent import Agent
from tests.world import World
from tests.world.finch import text

pytestmark = pytest.mark.hypothesis  # which Hypothesis adds only when `given` is on the test itself
quick = settings(deadline=None, suppress_health_check=list(HealthCheck), max_examples=60)
strings = st.text(st.characters(exclude_categories=()), max_size=12)
awkward = st.sampled_from(
    [2**64, -1, 1.0, 1e308, "", "\ud800", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00Z"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | strings | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=4,
)
bodies = st.binary(max_size=40) | values.map(lambda value: json.dumps(value).encode())


@pytest.fixture(params=["finch_v2", "agenton_v0"])
def world(request):
    agent = Agent()
    agent.conversation(lambda turn: [turn.text, turn.messages, turn.data])
    agent.task(lambda task: task.ask("tone", "Which tone?").text)
    with World(agent, request.param) as world:
        yield world


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def with_value(document, path, value):
    document = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return document


def empty(world):
    """moto copies the whole table for each transaction."""
    for item in world.items():
        world.aws["dynamodb"].delete_item(
            TableName="table", Key={key: {"S": item[key]} for key in ("pk", "sk")}
        )


@pytest.mark.parametrize("function", ["invoke", "messages", "cancel", "poll", "health"])
def test_any_bytes_or_json_get_a_signed_4xx(world, function):
    @settings(quick, max_examples=25)
    @given(bodies.filter(bool), strings.filter(bool))
    def check(body, task_id):
        method = "GET" if function in ("poll", "health") else "POST"
        reply = world.request(function, method, f"/{task_id}", body, task_id)
        assert reply.signed
        assert 400 <= reply.status < 500
        assert {item["sk"] for item in world.items()} <= {"nonce"}

    check()


@pytest.mark.parametrize("kind", ["conversation", "task"])
def test_any_value_in_any_field_of_a_dispatch_is_served_or_refused(world, kind):
    content = [*text("Hello"), world.finch.file(b"text"), {"type": "json", "json": 1}]
    order = world.finch.order(kind, content=content)

    @quick
    @given(st.sampled_from(list(places(order))[1:]), values)
    def check(path, value):
        empty(world)
        reply = world.dispatch(with_value(order, path, value))
        assert reply.signed
        assert reply.status in (200, 202, 400, 422)

    check()
