"""Some services give tool calls an empty ID, none, or all the same. A framework may then make up its own."""

import asyncio
import json
import os
import re
from importlib import import_module
from urllib.request import urlopen

import pytest

from finch_agent import Agent
from finch_devkit.testing.model.script import Model
from tests.long import long_except
from tests.models.server import serving

ID = rb'"call_\d+_\d+"'
FAULTS = {
    "empty": lambda body: re.sub(ID, b'""', body),
    "missing": lambda body: re.sub(rb'"\w+": ?' + ID + b",", b"", body),
    "duplicate": lambda body: re.sub(ID, b'"call_0"', body),
}


async def openai_agents(tool, api):
    from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    model = (OpenAIResponsesModel if api == "responses" else OpenAIChatCompletionsModel)(
        "gpt-4o", AsyncOpenAI()
    )
    brain = Agent(name="Stock", model=model, tools=[function_tool(tool)])
    if api != "stream":
        return (await Runner.run(brain, "Go")).final_output
    result = Runner.run_streamed(brain, "Go")
    _ = [each async for each in result.stream_events()]
    return result.final_output


async def pydantic_ai(tool, api):
    from pydantic_ai import Agent

    async def stream(_, events):
        _ = [each async for each in events]

    name = {"anthropic": "anthropic:claude-sonnet-4-6", "gemini": "google:gemini-2.5-flash"}
    brain = Agent(name.get(api, "openai-chat:gpt-4o"), tools=[tool])
    return (await brain.run("Go", event_stream_handler=stream if api == "stream" else None)).output


async def langchain(tool, api):
    from langchain.agents import create_agent
    from langchain.chat_models import init_chat_model

    name = {"anthropic": "anthropic:claude-sonnet-4-6", "gemini": "google_genai:gemini-2.5-flash"}
    model = init_chat_model(name.get(api, "openai:gpt-4o"), streaming=api == "stream")
    return (await create_agent(model, [tool]).ainvoke({"messages": ["Go"]}))["messages"][-1].text


async def agno(tool, api):
    from agno.agent import Agent

    brain = Agent(model="google:gemini-2.5-flash" if api == "gemini" else "openai-chat:gpt-4o", tools=[tool])
    if api == "stream":
        return "".join([each.content or "" async for each in brain.arun("Go", stream=True)])
    return (await brain.arun("Go")).content


async def google_adk(tool, api):
    from google.adk.agents import LlmAgent
    from google.adk.runners import InMemoryRunner

    lite = api != "gemini" and import_module("google.adk.models.lite_llm").LiteLlm("openai/gpt-4o")
    brain = LlmAgent(name="stock", model=lite or "gemini-2.5-flash", tools=[tool])
    return (await InMemoryRunner(brain).run_debug("Go", quiet=True))[-1].content.parts[0].text


async def smolagents(tool, api):
    import smolagents as smol

    options = {"stream_outputs": api == "stream", "max_steps": 4, "verbosity_level": -1}
    return str(smol.ToolCallingAgent([smol.tool(tool)], smol.OpenAIModel("gpt-4o"), **options).run("Go"))


async def strands(tool, api):
    import strands
    from strands.models.gemini import GeminiModel
    from strands.models.openai import OpenAIModel

    model = GeminiModel(model_id="gemini-2.5-flash") if api == "gemini" else OpenAIModel(model_id="gpt-4o")
    brain = strands.Agent(model=model, tools=[strands.tool(tool)], callback_handler=None)
    return str(await brain.invoke_async("Go")).strip()


async def litellm(tool, api):
    import litellm

    address = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1"
    model = {"model": "gemini/gemini-3-flash-preview" if api == "gemini" else "gpt-4o", "api_base": address}
    tools = [{"type": "function", "function": {"name": "stock", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": "Go"}]
    while (
        said := (await litellm.acompletion(**model, messages=messages, tools=tools)).choices[0].message
    ).tool_calls:
        results = [(call.id, tool(**json.loads(call.function.arguments))) for call in said.tool_calls]
        messages += [said, *({"role": "tool", "tool_call_id": id, "content": text} for id, text in results)]
    return said.content


APIS = {
    openai_agents: "chat stream responses",
    pydantic_ai: "chat stream anthropic gemini",
    langchain: "chat stream anthropic gemini",
    agno: "chat stream gemini",
    google_adk: "chat gemini",
    smolagents: "chat stream",
    strands: "stream gemini",
    litellm: "chat gemini",
}
# The scripted Gemini, like the real one before version 3, gives no IDs.
CASES = [
    (run, api, fault)
    for run, apis in APIS.items()
    for api in apis.split()
    for fault in (["missing"] if api == "gemini" else FAULTS)
]
REFUSED = {
    *(case for case in CASES if case[0] is openai_agents),
    *((pydantic_ai, api, "duplicate") for api in ("chat", "stream", "anthropic")),
    (pydantic_ai, "chat", "missing"),
    *((langchain, api, "missing") for api in ("chat", "stream", "anthropic")),
}
IN_CI = (pydantic_ai, "chat", "empty"), (langchain, "chat", "duplicate"), (litellm, "chat", "missing")


@pytest.mark.parametrize(("run", "api", "fault"), long_except(CASES, *IN_CI))
def test_replays_add_no_call_to_what_the_framework_does_alone(finch, shop, monkeypatch, run, api, fault):
    """Some frameworks refuse such a reply. They must then refuse it in a task too."""

    def stock(item: str) -> str:
        """How many are left.

        Args:
            item: Its name.
        """
        with urlopen(f"{shop.url}/quote", item.encode()):
            return f"Plenty of {item}"

    async def ending(_=None):
        try:
            return {"text": await run(stock, api)}
        except Exception as error:
            return {"error": type(error).__name__}

    def counting(start):
        model = Model().calls("stock", item="kettle").also("stock", item="mug").calls("stock", item="pot")
        model.answers(lambda _: [("final_answer", {"answer": "Plenty."})] if run is smolagents else "Plenty.")
        server.model = lambda request: (reply := model(request))._replace(body=FAULTS[fault](reply.body))
        shop.heard.clear()
        result = start()  # an error races with the other tool of its reply
        return result, len(model.requests), "text" in result and sorted(each.body for each in shop.heard)

    finch.agent = Agent()
    finch.agent.task(ending)
    with serving() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        alone = counting(lambda: asyncio.run(ending()))
        assert counting(lambda: finch.task("Go").data) == alone
    assert ("error" in alone[0]) == ((run, api, fault) in REFUSED)


@pytest.mark.parametrize("library", ["fastuuid", "uuid_utils", "uuid_utils.compat"])
def test_a_compiled_librarys_uuid4_is_the_same_in_a_replay_and_new_in_each_order(finch, library):
    module, made, finch.agent = import_module(library), [], Agent()

    @finch.agent.task
    def job(task):
        made.append((module.uuid4(), module.uuid4()))
        return task.step("reply", str, "Done")

    assert [finch.task("Go").text for _ in range(2)] == ["Done", "Done"]
    assert made[0] == made[1] and made[2] == made[3] and len({*made[0], *made[2], module.uuid4()}) == 5
    assert (type(made[0][0]), made[0][0].version) == (type(module.uuid4()), 4)
