"""A task in pydantic-ai that asks who will read a report, writes its sections side by side from the buyer's
notes, and delivers a Word document.

Set OPENAI_API_KEY, and MODEL for another model: in agent/.env on your machine, and with
`finch-agent secrets add` on AWS.
"""

import asyncio
import io
import os
import re

import docx
import pydantic_ai
from pydantic import BaseModel, Field
from pydantic_ai import NativeOutput, RunContext
from pydantic_ai.models.openai import OpenAIResponsesModel

from finch_agent import Agent, Fail, Task

if not os.environ.get("OPENAI_API_KEY"):
    raise RuntimeError("Put OPENAI_API_KEY=... in agent/.env. On AWS, use `finch-agent secrets add`.")

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
MAX_NOTES_BYTES = 200_000


class Outline(BaseModel):
    title: str
    headings: list[str] = Field(min_length=1, max_length=6)


agent = Agent()
model = OpenAIResponsesModel(os.environ.get("MODEL", "gpt-6-luna"))
planner = pydantic_ai.Agent(model, output_type=NativeOutput(Outline), instructions="Outline a short report.")
writer = pydantic_ai.Agent(model, deps_type=str, instructions="Write one section, as plain paragraphs.")


@writer.tool
def search_notes(context: RunContext[str], word: str) -> list[str]:
    """Find the lines of the buyer's notes that have this word."""
    return [line for line in context.deps.splitlines() if word.casefold() in line.casefold()][:50]


@agent.task(budget=0.50)
async def report(task: Task) -> str:
    notes = read_notes(task)
    readers = task.ask("readers", "Who will read the report?", test_answer="A general audience").text
    brief = f"Request: {task.text}\nReaders: {readers}"

    task.progress("Planning", percent=10)
    outline = (await planner.run(f"{brief}\nNotes: {notes}")).output
    task.progress("Writing", percent=40)
    prompts = [f"{brief}\nOutline: {outline}\nWrite the section: {each}" for each in outline.headings]
    results = await asyncio.gather(*(writer.run(prompt, deps=notes) for prompt in prompts))

    sections = [(heading, each.output) for heading, each in zip(outline.headings, results, strict=True)]
    if task.outputs.allows(DOCX):
        task.attach("report.docx", word_document(outline.title, sections))
        return f"“{outline.title}” is attached."
    return "\n\n".join([f"# {outline.title}", *(f"## {heading}\n\n{text}" for heading, text in sections)])


@agent.health("model")
async def key_works() -> None:
    await model.client.with_options(timeout=5, max_retries=0).models.list()  # costs no tokens


def read_notes(task: Task) -> str:
    too_long = sum(file.size for file in task.files) > MAX_NOTES_BYTES
    if too_long or not all(file.media_type.startswith("text/") for file in task.files):
        raise Fail("unreadable", "Please send notes as text files, 200 kB at most.")
    return "\n\n".join(file.text() for file in task.files)


def word_document(title: str, sections: list[tuple[str, str]]) -> bytes:
    document = docx.Document()
    document.add_heading(printable(title), level=0)
    for heading, text in sections:
        document.add_heading(printable(heading))
        for paragraph in text.split("\n\n"):
            document.add_paragraph(printable(paragraph))
    document.save(file := io.BytesIO())
    return file.getvalue()


def printable(text: str) -> str:
    """Word's XML cannot hold control characters."""
    return re.sub(r"[\x00-\x08\x0b-\x1f]", "", text)
