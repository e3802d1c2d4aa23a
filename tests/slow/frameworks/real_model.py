"""The frameworks against SmolLM2-135M-Instruct on llama.cpp. `make test-real-model` runs this file.

A model this small cannot plan a trip, so a relay offers it one tool at each stage and begins each reply for
it. The arguments, the question, the reply and every byte of each stream are its own, and differ on every
try. The relay also causes the faults.
"""

import json
import os
import re
import subprocess
import time
from collections import Counter
from contextlib import suppress

import httpx
import pytest

from finch_agent.adapters.models.exchange import Reply, plain_headers
from finch_devkit.testing.model.dialects import refusal
from tests.slow.test_frameworks import AGENT, ANSWER, SECONDS, shop, stage_of  # noqa: F401
from tests.tools import free_port, installed

# Those whose API llama.cpp speaks. It has neither Bedrock's nor Gemini's.
FRAMEWORKS = ["openai_agents", "pydantic_ai", "langgraph", "litellm", "anthropic"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
STAGES = [("weather", "city"), ("ask_buyer", "question"), ("book", "city")]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    port = free_port()
    command = [installed("llama/bin/llama-server"), "--model", installed("llama/model.gguf"), "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "1"]
    command += ["--threads", "1", "--chat-template-file", AGENT.with_name("tools.jinja")]
    with (
        (tmp_path_factory.mktemp("llama") / "server.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | ONE_THREAD) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Connection": "close"}) as client,
    ):
        try:
            while server.poll() is None and not is_ready(client):
                time.sleep(0.2)
            yield client
        finally:
            server.kill()


def is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/health").is_success


def only_tool(api, name, argument):
    text = {"type": "string", "pattern": "^[A-Z][a-z]{2,9}( [a-z]{1,9}){0,5}$"}
    schema = {"type": "object", "properties": {argument: text}, "required": [argument]}
    if api == "anthropic":
        return {"tools": [{"name": name, "input_schema": schema}], "tool_choice": {"type": "any"}}
    function = {"name": name, "description": name, "parameters": schema}
    tool = {"type": "function", **(function if api == "responses" else {"function": function})}
    return {"tools": [tool], "tool_choice": "required"}


class Relay:
    def __init__(self, llama, faults, parallel=False):
        self.llama, self.faults, self.parallel, self.tries = llama, faults, parallel, Counter()

    def __call__(self, request):
        stage = stage_of(json.dumps(request.body))
        self.tries[stage] += 1
        fault = self.faults[stage].pop(0) if self.faults.get(stage) else None
        if isinstance(fault, int):
            return refusal(fault, "", "The relay refuses this try.", 0)
        response = self._ask(request, stage, several=stage == 0 and self.parallel)
        if stage == 0 and re.search(r'"length"|"max_tokens"|tokens":120,', response.text):
            response = self._ask(request, stage, several=False)  # it listed cities until it was cut off
        if stage == 0:
            self.look_ups = len(set(re.findall(r'"(?:id|call_id)":"((?:fc_)?\w{32})"', response.text)))
        reply = Reply(response.status_code, plain_headers(response.headers), response.content)
        return fault(reply) if fault else reply

    def _ask(self, request, stage, several):
        api = request.api.name
        history, limit = ("input", "max_output_tokens") if api == "responses" else ("messages", "max_tokens")
        body = request.body | {"temperature": 1, "tools": [], limit: 25}
        begun = "Your weekend away"
        if stage < len(STAGES):
            body, begun = body | only_tool(api, *STAGES[stage]) | {limit: 120}, "<tool_call>\n"
        if not several:
            body["stop_sequences" if api == "anthropic" else "stop"] = ["</tool_call>"]
        body[history] = [*body[history], {"role": "assistant", "type": "message", "content": begun}]
        assert body["stream"]
        return self.llama.post(httpx.URL(request.url).path, json=body, timeout=SECONDS)


def tools(shop):  # noqa: F811
    return Counter(line.split()[0] for line in shop.tools().elements())


def cut(reply):
    return reply._replace(body=reply.body[: len(reply.body) // 3])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_buyer_receives_the_text_that_they_approved(shop, llama, framework):  # noqa: F811
    def kill(reply):
        assert shop.stack.kill("worker") == 1
        return reply

    relay = Relay(llama, {0: [429], 1: [500], 2: [cut, kill]}, parallel=True)
    task, question = shop.order(framework, relay, {"approve": True})
    task.answer(ANSWER)
    draft = shop.question(task)
    task.answer("Yes")
    ending = task.wait("completed", "failed", timeout=SECONDS)
    print(f"\n{framework} ran {list(shop.tools().elements())}, asked {question!r}, and wrote {draft!r}")
    assert f"Send this? {ending.text}" == draft, shop.trouble()
    assert relay.tries == {0: 2, 1: 2, 2: 3, 3: 1}
    assert tools(shop) == {"weather": relay.look_ups, "book": 1}
    assert all(line["output_tokens"] > 0 for line in shop.lines(task, "a model was called"))

    relay = Relay(llama, {2: [lambda reply: task.cancel() and reply]})
    task, _ = shop.order(framework, relay)
    task.answer(ANSWER)
    shop.wait_for_clean_up(task)
    assert relay.tries == {0: 1, 1: 1, 2: 1}
    assert tools(shop) == {"weather": relay.look_ups, "clean-up": 1}
