"""Real libraries in an order's process: a framework's history, traces, random numbers and clients."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from finch_devkit.testing.model.script import Model
from tests.models.server import serving
from tests.process.function import function
from tests.process.rig import PATIENCE
from tests.tools import ROOT, installed

OPEN_TELEMETRY = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
exporter = OTLPSpanExporter(os.environ["URL"])
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
trace.set_tracer_provider(provider)

def work(words):
    trace.get_tracer("agent").start_span(words).end()

work("the import")
provider.force_flush()
"""
OPENAI_AGENTS = """
import agents
from agents.tracing.processors import default_exporter

default_exporter().endpoint = os.environ["URL"]
agents.set_tracing_export_api_key("dummy")

def work(words):
    with agents.trace(words):
        pass
"""
LANGSMITH = """
os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_ENDPOINT=os.environ["URL"], LANGSMITH_API_KEY="dummy")
from langsmith import traceable

work = traceable(name="work")(lambda words: None)
"""


class Collector(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    do_GET = do_POST


@pytest.fixture
def packages():
    return str(installed("frameworks/numpy").parent)


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_an_agent_that_keeps_history_never_shows_the_model_an_earlier_buyer(packages):
    with serving() as server:
        server.model = model = Model().answers(lambda request: "Noted.")
        agent, variables = ROOT / "tests/process/historian", server.variables | {"PYTHONPATH": packages}
        with (
            LocalStack(agent, environment=variables, concurrency=1, root=ROOT) as stack,
            Finch(stack.ready) as finch,
        ):
            for buyer in "AB":
                finch.task(f"passport-task-{buyer}").wait("completed", timeout=PATIENCE)
            for buyer in "AB":
                assert finch.conversation().say(f"passport-turn-{buyer}").text == "Noted."
            for buyer in "AB":
                assert finch.direct.call({"words": f"passport-direct-{buyer}"}) == {"said": "Noted."}
            assert not [line.text for line in stack.logs if "imported again" in line.text]
    assert [json.dumps(request).count("passport") for request in model.requests] == [1] * 6


@pytest.mark.parametrize(
    "source", [OPEN_TELEMETRY, OPENAI_AGENTS, LANGSMITH], ids=["OpenTelemetry", "OpenAI Agents", "LangSmith"]
)
def test_an_orders_traces_arrive_once_with_no_flush_of_its_own(tmp_path, packages, collector, source):
    with function(tmp_path, source, PYTHONPATH=packages, URL=collector.url) as agent:
        for words in ("first-buyer", "second-buyer"):
            assert agent.call("work", words=words) is None
            assert sum(words.encode() in body for body in collector.bodies) == 1
        assert (agent.imports, agent.warnings) == (1, [])
    assert sum(b"the import" in body for body in collector.bodies) == (source is OPEN_TELEMETRY)


def test_numpy_draws_other_numbers_in_each_order_and_its_threads_are_no_obstacle(tmp_path, packages):
    source = """
        import numpy, numpy.random
        own, square = numpy.random.default_rng(), numpy.ones((400, 400))

        def draw():
            assert (square @ square)[0, 0] == 400
            return [numpy.random.normal(), numpy.random.rand(), own.random(), own.spawn(1)[0].random()]

        draw()
    """
    with function(tmp_path, source, PYTHONPATH=packages) as agent:
        assert (len({*agent.call("draw"), *agent.call("draw")}), agent.imports) == (8, 1)


@pytest.mark.parametrize(
    "source",
    [
        "from tqdm import tqdm\nwork = lambda: sum(tqdm(range(3)))",
        "import pyarrow\nwork = lambda: pyarrow.array([1, 2]).sum().as_py()",
    ],
    ids=["tqdm", "pyarrow"],
)
def test_a_librarys_helper_costs_no_further_import(tmp_path, packages, source):
    with function(tmp_path, f"{source}\nwork()", PYTHONPATH=packages) as agent:
        assert [agent.call("work"), agent.call("work"), agent.imports] == [3, 3, 1]


@pytest.mark.parametrize(
    "call",
    ["responses.create(input=SAID, model='m')", "chat.completions.create(messages=SAID, model='m')"],
    ids=["responses", "chat"],
)
def test_openais_types_are_worked_out_for_later_orders_with_no_request(tmp_path, packages, call):
    source = f"""
        import openai
        from openai._utils._transform import get_type_hints
        SAID = [{{"role": "user", "content": "Hello"}}]

        def work():
            before = get_type_hints.cache_info().misses
            openai.OpenAI().{call}
            return get_type_hints.cache_info().misses - before
    """
    with serving() as server:
        server.model = model = Model().answers(lambda request: "Hello.")
        with function(tmp_path, source, PYTHONPATH=packages, **server.variables) as agent:
            assert agent.call("work") > 0
            assert (agent.call("work"), agent.imports, len(model.requests)) == (0, 1, 2)


def test_tiktoken_downloads_a_vocabulary_once(tmp_path, packages, collector):
    source = "import tiktoken.load\nwork = lambda: len(tiktoken.load.read_file_cached(os.environ['URL']))"
    with function(tmp_path, source, PYTHONPATH=packages, URL=collector.url) as agent:
        assert [agent.call("work"), agent.call("work"), len(collector.bodies)] == [2, 2, 1]


@pytest.mark.parametrize(
    "client",
    [
        "import openai\nuse = openai.OpenAI(base_url=URL, api_key='dummy').models.with_raw_response.list",
        "import httpx2\nclient = httpx2.Client()\nuse = lambda: client.get(URL)",
        "import boto3\nuse = boto3.client('lambda', 'us-east-1', **LOCAL).list_functions",
    ],
    ids=["openai", "httpx2", "boto3"],
)
def test_a_client_that_the_import_used_works_in_each_order(tmp_path, packages, collector, client):
    local = {
        "endpoint_url": collector.url,
        "aws_access_key_id": "testing",
        "aws_secret_access_key": "testing",
    }
    source = f"URL, LOCAL = {collector.url!r}, {local!r}\n{client}\nuse()\nwork = lambda: bool(use())"
    with function(tmp_path, source, PYTHONPATH=packages) as agent:
        assert [agent.call("work"), agent.call("work"), agent.imports] == [True, True, 1]
    assert len(collector.bodies) == 3


def test_the_bedrock_examples_health_check_is_paid_for_once(tmp_path):
    source = (ROOT / "examples/bedrock-chat/app.py").read_text() + "\nHEALTH_SECONDS = 10**12"
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "testing")
    with serving() as server:
        server.model = model = Model().answers(lambda request: "Hello.")
        variables = server.variables | keys | {"AWS_DEFAULT_REGION": "us-east-1", "MODEL_ID": "nova"}
        with function(tmp_path, source, **variables) as agent:
            assert [agent.health(), agent.health(), len(model.requests)] == [{}, {}, 1]
