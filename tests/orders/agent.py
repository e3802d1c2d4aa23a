"""The agent whose orders are shown, exported, replayed and added up. Its model is at MODEL_URL."""

import os

import httpx

from finch_agent import Agent, Fail, saved

agent = Agent(prices={"m": (1000, 5000)})  # so a reply of 100 and 20 tokens costs $0.20
WORDS = {"one": 1, "two": 2, "four": 4}
RAN = []
OBJECT = {"type": "object"}


def ask(*said):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    url = os.environ.get("MODEL_URL", "http://127.0.0.1:9")
    reply = httpx.post(
        f"{url}/v1/chat/completions", json={"model": "m", "messages": messages}, trust_env=False
    )
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def stream(text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}], "stream": True}
    body["stream_options"] = {"include_usage": True}
    httpx.post(f"{os.environ['MODEL_URL']}/v1/chat/completions", json=body, trust_env=False)


def token():
    from pydantic import SecretStr

    return SecretStr("a-token-of-the-buyers")


def count(word):
    RAN.append(word)
    return {"gloss": ask(f"Gloss {word}"), "number": WORDS[word]}


@saved(retries=1)
def look_up(word):
    RAN.append(f"look up {word}")
    return WORDS[word]


def charge():
    RAN.append("charge")
    return WORDS["card"]


def link():
    return f"https://files.example/a?sig=capability and https://example.com/a?page=2 {os.environ['SHOP_KEY']}"


@agent.task
def work(task):
    plan = ask(f"Plan {task.text} at {task.started_at}")
    match task.text:
        case "refuse":
            raise Fail("off_topic", "I only count.")
        case "wait":
            task.ask("more", "More?")
        case "stream":
            task.step("token", token, returns=type(token()))
            stream("a plain stream")
            stream(link())
        case "charge":
            task.step("charge", charge, once=True)
        case "tool":
            return str(look_up("one") + look_up("three"))
        case "leak":
            ask(f"Read {task.step('link', link)}")
            task.attach("link.txt", task.step("again", link))
            task.step("note", lambda: task.attach("note.txt", f"Noted {link()}"))
            plan += f" with {os.environ.get('SHOP_KEY')}"
        case "file":
            task.attach("plan.txt", plan)
            notes = task.ask("notes", "Which notes?").files[0].read() + task.files[0].read()
            return str(WORDS[notes.decode()])
        case "loop":
            unit = task.ask("unit", "In what?").text
            ask(f"Plan {task.text} at {task.started_at}", plan, f"Use {unit}")
            found = [
                task.step(f"count-{word}", count, word)
                for word in ("one", "two", "three", "four")[: task.quantity]
            ]
            return f"{sum(each['number'] for each in found)} {unit}"
    return plan


@agent.conversation
def chat(turn):
    reply = ask(turn.text)
    if turn.text == "refuse":
        raise Fail("off_topic", "I only count.")
    turn.spend(0.05, "search")
    return reply


@agent.direct(input_schema=OBJECT, output_schema=OBJECT)
def direct(data):
    return {"said": ask("Hello"), "number": WORDS[data["word"]]}
