"""Your agent. It runs as it is, with no key. To make it yours, start with ask_model()."""

from collections.abc import Sequence

from finch_agent import Agent, Task, Turn

agent = Agent()
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def ask_model(prompt: str, history: Sequence[dict[str, str]] = ()) -> str:
    """Call your model here, with the messages [*history, {"role": "user", "content": prompt}]."""
    return f"No model is connected yet. It would be asked: {prompt[:200]}".splitlines()[0]


def read(order: Turn | Task) -> str:
    """What the buyer typed, and the text of any files that they sent."""
    return "\n\n".join([order.text, *(file.text() for file in order.files)]).strip()


@agent.conversation  # A chat: one call for each message.
def chat(turn: Turn) -> str:
    if turn.text == "Describe your capabilities.":  # Finch's test, which needs an answer and not a question
        return "I answer questions and summarise text. Paste some, or attach a text file."
    return ask_model(read(turn), turn.messages[:-1])


@agent.task  # Longer work, which can stop to ask the buyer something.
def summarise(task: Task) -> str:
    # After a long wait or a crash, this function starts again from the top. A step that has
    # finished then returns its saved result, so the model is not paid again.
    points = task.step("points", ask_model, f"List the main points.\n\n{read(task)}")
    length = task.ask("length", "How long should the summary be?", test_answer="One line").text
    task.progress("Writing", percent=50)
    summary = task.step("summary", ask_model, f"Summarise these points. {length}\n\n{points}")
    if task.outputs.allows("text/markdown"):
        task.attach("summary.md", summary)
    return summary


@agent.direct(input_schema=TEXT, output_schema=TEXT, example={"text": "Finches eat seeds, and sing."})
def headline(data: dict[str, str]) -> dict[str, str]:  # An API for programs: JSON in, JSON out.
    return {"text": ask_model(f"Write a headline for this.\n\n{data['text']}")}
