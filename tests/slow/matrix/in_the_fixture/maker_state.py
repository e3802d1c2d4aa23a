"""A file or a conversation that the model's maker keeps. It gets a new ID whenever it is made again."""

import io
import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from finch_agent import Agent

PDF = b"%PDF-1.4 a contract"
UPLOAD = "/upload/v1/files"


class Maker:
    """All but the model calls, which `finch.model` answers."""

    def __init__(self, server):
        self.server, self.items = server, []
        server.routes = {
            "/v1/files": self._file,
            "/v1/conversations": lambda handler, _: handler.reply({"id": self._new("conv")}),
            "/v1/conversations/conv_1/items": self._items,
            UPLOAD: self._resumable,
        }

    @property
    def calls(self):
        return Counter(each.partition("?")[0] for each in self.server.calls)

    def _new(self, kind):
        return f"{kind}_{len(self.server.heard)}"

    def _file(self, handler, heard):
        assert PDF in heard.body
        handler.reply({"id": self._new("file")})

    def _items(self, handler, heard):
        added = json.loads(heard.body)["items"] if heard.body else []
        self.items += [
            {"type": "message", "id": self._new(f"item{n}"), **each} for n, each in enumerate(added)
        ]
        handler.reply({"object": "list", "data": self.items, "has_more": False})

    def _resumable(self, handler, heard):
        if heard.headers["x-goog-upload-command"] == "start":
            address = f"{self.server.url}{UPLOAD}?upload_id={self._new('upload')}&upload_protocol=resumable"
            return handler.reply({}, x_goog_upload_url=address, x_goog_upload_status="active")
        assert heard.body == PDF
        name = f"files/{self._new('file')}"
        file = {"name": name, "uri": f"{self.server.url}/v1/{name}", "mimeType": "application/pdf"}
        return handler.reply({"file": file}, x_goog_upload_status="final")


def contract():
    (path := Path("contract.pdf")).write_bytes(PDF)
    return path


def about(file):
    return [{"role": "user", "content": [{"type": "input_file", "file_id": file.id}]}]


async def openai_file(ask):
    from openai import OpenAI

    client = OpenAI()
    with tempfile.NamedTemporaryFile(suffix=".pdf") as made:  # its name is new in each run
        made.write(PDF)
        made.flush()
        file = client.files.create(file=Path(made.name), purpose="user_data")
    try:
        client.responses.create(model="gpt-4o", input=about(file))
        return client.responses.create(model="gpt-4o", input=about(file), instructions=ask()).output_text
    finally:
        client.files.delete(file.id)


async def openai_file_on_aiohttp(ask):
    from openai import AsyncOpenAI, DefaultAioHttpClient

    async with AsyncOpenAI(http_client=DefaultAioHttpClient()) as client:
        file = await client.files.create(file=contract(), purpose="user_data")
        await client.responses.create(model="gpt-4o", input=about(file))
        return (
            await client.responses.create(model="gpt-4o", input=about(file), instructions=ask())
        ).output_text


async def openai_conversation(ask):
    from openai import OpenAI

    client = OpenAI()
    turn = {"model": "gpt-4o", "input": "Go on", "conversation": client.conversations.create().id}
    client.responses.create(**turn)
    ask()
    return client.responses.create(**turn).output_text


async def openai_agents_session(ask):
    from agents import Agent, OpenAIConversationsSession, Runner

    brain, session = Agent(name="Lawyer", model="gpt-4o"), OpenAIConversationsSession()
    await Runner.run(brain, "Read it", session=session)
    return (await Runner.run(brain, ask(), session=session)).final_output


async def openai_agents_previous_response(ask):
    from agents import Agent, Runner

    first = await Runner.run(brain := Agent(name="Lawyer", model="gpt-4o"), "Read it")
    return (await Runner.run(brain, ask(), previous_response_id=first.last_response_id)).final_output


async def anthropic_file(ask):
    from anthropic import Anthropic

    client = Anthropic()
    source = {"type": "file", "file_id": client.beta.files.upload(file=contract()).id}
    messages = [{"role": "user", "content": [{"type": "document", "source": source}]}]
    call = {"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": messages}
    client.beta.messages.create(**call)
    return client.beta.messages.create(**call, system=ask()).content[0].text


async def gemini_file(ask):
    from google import genai

    with genai.Client() as client:
        file = client.files.upload(file=contract())
        client.models.generate_content(model="gemini-2.5-flash", contents=[file])
        return client.models.generate_content(model="gemini-2.5-flash", contents=[file, ask()]).text


async def gemini_file_async(ask):
    from google import genai

    async with genai.Client().aio as client:
        file = await client.files.upload(file=io.BytesIO(PDF), config={"mime_type": "application/pdf"})
        await client.models.generate_content(model="gemini-2.5-flash", contents=[file])
        return (await client.models.generate_content(model="gemini-2.5-flash", contents=[file, ask()])).text


ITEMS = "/v1/conversations/conv_1/items"
# What the last model call must refer to, and all that the maker may have been sent.
CASES = {
    openai_file: ("file_1", {"POST /v1/files": 1, "DELETE /v1/files/file_1": 1}),
    openai_file_on_aiohttp: ("file_1", {"POST /v1/files": 1}),
    openai_conversation: ("conv_1", {"POST /v1/conversations": 1}),
    openai_agents_session: ("First.", {"POST /v1/conversations": 1, f"GET {ITEMS}": 2, f"POST {ITEMS}": 4}),
    openai_agents_previous_response: ('"previous_response_id": "reply_1"', {}),
    anthropic_file: ("file_1", {"POST /v1/files": 1}),
    gemini_file: ("files/file_2", {f"POST {UPLOAD}": 2}),
    gemini_file_async: ("files/file_2", {f"POST {UPLOAD}": 2}),
}


@pytest.mark.parametrize("work", CASES)
def test_it_is_made_once_and_every_replay_refers_to_it(finch, outside, monkeypatch, work):
    finch.model.says("First.").says("Second.")
    finch.agent, maker, (reference, calls) = Agent(), Maker(outside), CASES[work]
    monkeypatch.setenv("OPENAI_BASE_URL", f"{outside.url}/v1")
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, outside.url)

    @finch.agent.task
    async def review(task):
        return await work(lambda: task.ask("focus", "Which clause?").text)

    assert finch.task("Review my contract").answer("The fourth").text == "Second."
    assert (len(finch.model.requests), maker.calls) == (2, calls)
    assert reference in json.dumps(finch.model.requests[1])
