"""Talks to a model about one large picture, which every request carries, and then waits to be measured."""

import base64
import os
from typing import Any

from openai import OpenAI

from finch_agent import Agent, Task

agent, client = Agent(), OpenAI()


@agent.task(autosave=os.environ["BENCH_WAY"] == "saved")
def discuss(task: Task) -> str:
    url = "data:image/png;base64," + base64.b64encode(os.urandom(task.parameters["bytes"])).decode()
    history: list[Any] = [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
    for number in range(task.parameters["calls"]):
        history.append({"role": "user", "content": f"What is in part {number}?"})
        reply = client.responses.create(model="gpt-4.1-mini", input=history)
        history.append({"role": "assistant", "content": reply.output_text})
    return task.ask("more", "Anything else?").text
