"""The agent that the console's tests buy from."""

import json
import logging
import os
import time
import traceback
import urllib.request
from pathlib import Path

from finch_agent import Agent, Ask, Busy, Canceled, Fail

agent = Agent(prices={"m": (1000, 5000)})
log = logging.getLogger(__name__)
MARKDOWN = """# Finches

They are **small**. See [the list](https://example.com/a?page=2&sort_key=name), [this](javascript:alert(1))
and ![a chart](https://example.com/chart.png). <img src="https://example.com/raw.png">

| Bird | Grams |
| --- | ---: |
| Goldfinch | 16 |

1. `seeds`
2. song
"""
SCRIPT = "<script>document.title = 'ran'; console.error('a script ran')</script>"
INPUT = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40, "description": "<b>Who</b> to greet"},
        "count": {"type": "integer"},
        "tone": {"type": "string", "enum": ["warm", "cold"]},
        "nick": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "ring": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        "grams": {"type": "number"},
        "loud": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "place": {"$ref": "#/$defs/Place"},
    },
    "required": ["name"],
    "$defs": {"Place": {"type": "object", "properties": {"city": {"type": "string"}}}},
}


def ask_model(*said):
    import httpx

    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    choice = {"message": {"content": f"About {said[-1]}"}}
    reply = {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}
    with httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply))) as client:
        client.post("http://model.test/v1/chat/completions", json={"model": "m", "messages": messages})
    return choice["message"]["content"]


def weigh(bird):
    return {"grams": {"wren": 9, "robin": 18, "finch": 16}[bird], "key": os.environ["MY_KEY"]}


def dig(depth):
    if depth % 2:
        return dig(depth - 1)
    return dig(depth - 1) if depth else {}["seed"]


def wait_at(gate):
    while not Path(gate).exists():
        time.sleep(0.05)
    return "open"


@agent.conversation
def chat(turn):
    print("heard", turn.text)
    if turn.text == "crash":
        raise LookupError("no such bird")
    if turn.text == "deep":
        dig(20)
    if turn.text == "busy":
        raise Busy("the nest is full")
    if turn.text == "leak":
        told = f"{os.environ['MY_KEY']} https://files.example/a.png?X-Amz-Signature=abcdef"
        print(told)
        return told
    if turn.text == "markdown":
        return MARKDOWN
    if turn.text == "long":
        return "A line.\n" * 80
    if turn.text == "model":
        raise LookupError(f"there is no {os.environ['MODEL']} for {os.environ['MY_KEY']}")
    if turn.text == "flood":
        print("\n".join(map(str, range(1100))))
    if turn.text == "log":
        log.info("a plain fact")
        log.error("a bad fact")
        try:
            {}["beak"]
        except KeyError:
            log.exception("a caught fault")
            traceback.print_exc()
    if turn.text == "think":
        return ask_model("nests")
    if turn.text == "report":
        return Ask("period", "Which quarter?")
    if turn.data:
        return {"data": turn.data, "parameters": turn.parameters, "offer": turn.offer_id}
    return f"Message {len(turn.messages)}: {turn.text}"


@agent.task
def work(task):
    task.progress("Reading", percent=25)
    if task.text == "crash":
        raise LookupError("no such nest")
    if task.text == "essay":
        task.attach("essay.md", f"**{'A bold claim. ' * 30}The end.**")
        return "The first line.\n\n" + "A line.\n\n" * 80
    if task.text == "many":
        return str([task.step(f"count-{n}", int, n) for n in range(16)])
    if task.text == "nap":
        task.sleep("nap", 1200)
    if task.text.startswith("talk"):
        print("begun", task.text)
        try:
            task.ask("more", "More?")
        except Canceled:
            print("tidied", task.text)
            raise OSError("the broom broke") from None
    if task.text == "weigh":
        plan = ask_model("the plan")
        ask_model("the plan", plan, task.ask("how", "How?").text)
        return [
            task.step(f"weigh-{bird}", weigh, bird, retries=1) for bird in ("wren", "robin", "finch", "dodo")
        ]
    if task.text.startswith("fetch"):
        task.step("note", lambda: (task.tmp / "<img src=x>.md").write_text("Lark"))
        urllib.request.urlopen(task.text.removeprefix("fetch ")).close()
        return "Fetched."
    if task.text.startswith("gate"):
        task.step("gate", wait_at, task.text.removeprefix("gate "))
        task.sleep("rest", 1200)
    if task.text == "colour":
        colour = task.ask("colour", "Which colour?", timeout=2).text
        return f"colour={colour} size={task.ask('size', 'Which **size**?').text}"
    if task.data:
        return {"form": task.data[0], "offer": task.offer_id}
    notes = task.step("read", lambda: "".join(file.read().decode() for file in task.files))
    tone = task.ask("tone", "Formal or casual?").text
    task.attach("report.md", f"# {tone}\n{notes.upper()}")
    return "Your report is attached."


@agent.generation
def draw(task):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="80" height="80"><circle cx="40" cy="40" r="30"/>'
    task.attach("page.html", f"<h1>A page</h1>{SCRIPT}")
    task.attach("dot.svg", f"{svg}{SCRIPT}</svg>")


@agent.direct(input_schema=INPUT, output_schema={"type": "object"}, example={"name": "Wren"})
def greet(data):
    if data["name"] == "crash":
        raise LookupError("no such name")
    return {"got": json.dumps(data, sort_keys=True)}


@agent.preflight
def known(data):
    if data["name"] == "nobody":
        raise Fail("unknown", "Name somebody.")


@agent.health("perch")
def perch():
    if os.environ.get("PERCH") == "down":
        raise RuntimeError("the perch fell")
