import time

from finch_agent import Agent, Ask, Fail

agent = Agent()
OBJECT = {"type": "object"}
HOSTILE = "[red]a[/red] :smile: \x1b[2J\x1b]0;title\x07\x9b1m\u202eb"


@agent.conversation
def chat(turn):
    if turn.text == "ask":
        return Ask("who", "Who is there?")
    if turn.text == "fail":
        raise Fail("no_luck", HOSTILE)
    if turn.text == "hostile":
        return HOSTILE
    if turn.text == "crash":
        print("about to divide")
        return str(1 / 0)
    files = [(file.media_type, file.read().decode()) for file in turn.files]
    return f"{len(turn.messages)}: {turn.text!r} {files} {list(turn.data)}"


@agent.task
def write(task):
    task.progress("Drafting [bold]now\x1b[2J", percent=40)
    if task.text == "count":
        print("the handler begins")
    if task.text == "slow":
        task.sleep("nap", 600)
    if task.text == "brief":
        task.step("work", time.sleep, 1)
    answer = task.ask("tone", "Which tone?")
    task.attach("draft.md", answer.text + "".join(file.read().decode() for file in answer.files))
    return "It is written."


@agent.generation
def draw(task):
    for n in range(task.quantity):
        task.attach(f"{n}.png", bytes([n]))


@agent.direct(input_schema=OBJECT, output_schema=OBJECT)
def mirror(data):
    return {"keys": list(data), "hostile": HOSTILE}
