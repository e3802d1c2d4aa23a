"""Finds sentences that are too long to read easily, in all four modes. It needs no model and no key."""

import json
import re
import struct
import zlib
from typing import Any

from finch_agent import Agent, Ask, Fail, Task, Turn

agent = Agent()
LIMIT = 25  # words in a sentence
WORD = re.compile(r"[一-鿿]|[^\W一-鿿]+(?:['’.-][^\W一-鿿]+)*")  # a Chinese character counts as one
BREAK = re.compile(r"[。！？]+[”’」]?|[.!?][\"'”’)]?(?=\s|$)|\n(?=[ \t\r]*[\n#*-])")
TYPES = {"md": "text/markdown", "txt": "text/plain", "json": "application/json", "png": "image/png"}
INPUT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
OUTPUT = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}


@agent.conversation
def chat(turn: Turn) -> str | Ask:
    greeting = len(turn.messages) == 1 and len(WORD.findall(turn.text)) < 12 and not turn.files
    if greeting and not turn.outputs.min_items:
        about = "I find overlong sentences, in English or Chinese. Which text shall I check?"
        # Finch tests an Offer with this sentence, perhaps with no flag, and cannot answer a question.
        return about if turn.text == "Describe your capabilities." else Ask("text", about)
    found = review(read(turn), LIMIT)
    for n in range(turn.outputs.min_items):
        attach(turn, f"report-{n + 1}", found, "md", "txt", "json", "png")
    return report(found, most=3)


@agent.task
def edit(task: Task) -> str:
    # After a crash or a long wait this starts again from the top, and the step returns its saved result.
    task.progress("Reading", percent=20)
    text = task.step("read", read, task)
    question = f"How many words may a sentence have? With no number, I use {LIMIT}."
    number = re.search(r"\d{1,9}", task.ask("limit", question, test_answer="20").text)
    task.progress("Checking", percent=60)
    found = task.step("review", review, text, int(number[0]) if number else LIMIT)
    for n in range(task.outputs.min_items or any(map(task.outputs.allows, TYPES.values()))):
        attach(task, f"report-{n + 1}", found, "md", "txt", "json", "png")
    return report(found, most=3)


@agent.generation
def draw(task: Task) -> None:
    text = task.step("read", read, task)
    for n in range(task.quantity):  # each for a more lenient limit
        task.progress(f"Drawing {n + 1} of {task.quantity}", percent=100 * n / task.quantity)
        attach(task, f"limit-{20 + 10 * n}", review(text, 20 + 10 * n), "png", "md", "txt", "json")


@agent.direct(input_schema=INPUT, output_schema=OUTPUT, example={"text": "Finches sing. So do wrens."})
def measure(data: dict[str, Any]) -> dict[str, Any]:
    return {"summary": report(review(data["text"], LIMIT), most=3)}


@agent.preflight
def has_words(data: dict[str, Any]) -> None:
    review(data["text"], LIMIT)  # its Fail refuses the input before the buyer pays


@agent.health("counting")
def counts_both_scripts() -> None:  # a real agent would try its model here
    if review("Two words. 三个字。", LIMIT)["lengths"] != [2, 3]:
        raise RuntimeError("words are counted wrongly")


def read(call: Turn | Task) -> str:
    """The buyer's files or, if there are none, their message."""
    if sum(file.size for file in call.files) > 1_000_000:
        raise Fail("too_long", "I can check 1 MB of text at a time. Please send less.")
    if other := [f for f in call.files if not f.media_type.startswith(("text/", "application/octet-stream"))]:
        raise Fail("unreadable", f"I cannot read {other[0].media_type}. Please send a text or Markdown file.")
    return "\n\n".join([file.text() for file in call.files] or [call.text])


def review(text: str, limit: int) -> dict[str, Any]:
    sentences = [" ".join(each.split()) for each in BREAK.split(text) if WORD.search(each)]
    if not sentences:
        raise Fail("no_text", "I found no words to check. Please send some text or a text file.")
    lengths = [len(WORD.findall(each)) for each in sentences]
    long = [{"words": n, "text": each} for n, each in zip(lengths, sentences, strict=True) if n > limit]
    return {"limit": limit, "lengths": lengths, "long": long}


def report(found: dict[str, Any], most: int | None = None) -> str:
    lengths, long = found["lengths"], sorted(found["long"], key=lambda each: -each["words"])
    total = f"Words: {sum(lengths)}. Sentences: {len(lengths)}. Over {found['limit']} words: {len(long)}."
    quotes = [f"Split this one ({each['words']} words):\n\n    {each['text'][:500]}" for each in long[:most]]
    return "\n\n".join([total, *quotes])


def chart(found: dict[str, Any]) -> bytes:
    """A PNG with a bar for each sentence (in a long text, the longest of several), red past the limit."""
    lengths, mark, step = found["lengths"], min(8 * found["limit"], 639), len(found["lengths"]) // 100 + 1
    rows = b""
    for width in (min(8 * max(lengths[n : n + step]), 640) for n in range(0, len(lengths), step)):
        for bar, height in ((0, 4), (width, 12), (0, 4)):
            line = (b"\1" * min(bar, mark)).ljust(mark, b"\0") + b"\3" + b"\2" * (bar - mark - 1)
            rows += (b"\0" + line.ljust(640, b"\0")) * height
    header = struct.pack(">II5B", 640, len(rows) // 641, 8, 3, 0, 0, 0)
    colours = bytes.fromhex("ffffff 4c78a8 e45756 333333")
    chunks = (b"IHDR" + header, b"PLTE" + colours, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(f">I{len(each)}sI", len(each) - 4, each, zlib.crc32(each)) for each in chunks
    )


def attach(call: Turn | Task, name: str, found: dict[str, Any], *kinds: str) -> None:
    """In the first kind that the Offer allows. If it allows none, `call.attach` fails and names its types."""
    kind = next((each for each in kinds if call.outputs.allows(TYPES[each])), kinds[0])
    content = chart(found) if kind == "png" else json.dumps(found) if kind == "json" else report(found)
    call.attach(f"{name}.{kind}", content)
