"""What each function has imported once it has done its job in a fresh process. A cold start pays for all."""

import json
import shutil
import sys
import sysconfig
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.overhead.contenders import Contender
from benchmarks.overhead.deployment import Deployment
from finch_devkit.simulator import Refused
from tests.template.agents import app, build

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark's processes need Linux")

ROOT = Path(__file__).parents[2]
AGENT = """
import sys

from finch_agent import Agent

agent, anything = Agent(), {"type": "object"}
agent.conversation(lambda turn: list(sys.modules))
agent.task(lambda task: task.ask("tone", "Which tone?").text)
agent.direct(input_schema=anything, output_schema=anything, example={"a": 1})(lambda data: data)
"""
SPY = f"""
import importlib, json, os, sys

sys.path.append({sysconfig.get_path("purelib")!r})
real = importlib.import_module("finch_agent_" + os.environ["AWS_LAMBDA_FUNCTION_NAME"]).handler

def handler(event, context):
    result = real(event, context)
    print(json.dumps(list(sys.modules)))
    return result
"""

TABLE = {"botocore.session", "pynamodb"}
ALLOWED = {
    "poll": TABLE,
    "cancel": TABLE,
    "messages": TABLE,
    "callback": {*TABLE, "finch_agent.outbound"},
    "accept": TABLE,
    "turn": TABLE,
    "worker": TABLE,
    "health": TABLE,
    "direct": {"botocore.session"},
    "agent": {"app", "finch_agent.sdk.agent"},  # its process, after a turn
}
NEVER = {
    "boto3",
    "jsonschema",
    "asyncio",
    "pydantic",
    "finch_devkit",
    "anyascii",
    "webencodings",
    "aws_xray_sdk",
    "aws_lambda_powertools.event_handler",
}
COSTLY = NEVER.union(*ALLOWED.values())


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    code, agent = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("agent")
    shutil.copytree(ROOT / "functions", code, dirs_exist_ok=True)
    (code / "spy.py").write_text(SPY)
    (agent / "app.py").write_text(AGENT)
    spied = Contender(Path(sys.executable), code, ROOT / "layers/runtime", agent, "spy.handler")
    with ExitStack() as running:
        deployment = Deployment(spied, running, tasks=True)
        with deployment.recording() as invocations:
            agents = use_every_function(deployment.finch)
    modules, invokes = defaultdict(set, agent=set(agents)), iter(["accept", "turn"])
    for each in invocations:
        name = next(invokes) if each.function.name == "invoke" else each.function.name
        modules[name].update(json.loads(each.logs.splitlines()[-1]))
    return modules


def use_every_function(finch):
    task = finch.task("Hello")
    task.wait()
    task.answer("formal")
    task.wait_for_callback("completed")
    with pytest.raises(Refused, match="task_terminal"):
        task.cancel()
    assert finch.direct.call({"a": 1}) == {"a": 1}
    finch.health()
    return finch.conversation().say("Hello").data[0]


@pytest.mark.parametrize("function", ALLOWED)
def test_a_function_imports_only_what_it_uses(imported, function):
    assert imported[function] & COSTLY == ALLOWED[function]


# boto's names are split, so that the build does not see them.
IMPORTS = """
import concurrent, html, importlib, sys, urllib, xml

concurrent.futures, html.parser, urllib.request, urllib.error, xml.etree.ElementTree
importlib.metadata, importlib.resources, importlib.util
HAD = "boto" + "core.session" in sys.modules
__import__("boto" + "3")
import secrets, tools
"""


@pytest.mark.parametrize(
    ("files", "inherits"),
    [
        ({}, False),
        ({"agent/tools.py": "import boto3\nboto3.dynamodb.conditions.Key('a')"}, True),
        ({"agent/secrets.py": "__import__('boto' + '3').client", "agent/getpass.py": "1 / 0"}, True),
    ],
)
def test_a_built_agent_finds_what_it_did_locally_and_inherits_botocore_only_if_it_gains(
    tmp_path, files, inherits
):
    layer = build(tmp_path, {"agent/app.py": app(IMPORTS, "return [HAD]"), "agent/tools.py": "", **files})
    (layer / "packages.py").write_text(f"import sys\nsys.path.append({sysconfig.get_path('purelib')!r})")
    (layer / "spy.py").write_text("import packages\nfrom finch_agent_invoke import handler")
    built = Contender(Path(sys.executable), ROOT / "functions", ROOT / "layers/runtime", layer, "spy.handler")
    with ExitStack() as running:
        finch = Deployment(built, running, tasks=False).finch
        assert finch.conversation().say("Hello").data == [[inherits]]
