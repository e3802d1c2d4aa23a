"""An agent whose every model call carries the whole history so far. After each, it reads `spent`."""

import os
import time

import httpx

from finch_agent import Agent, Task

agent = Agent(prices={"m": (1, 5)})


@agent.task
def talk(task: Task) -> dict[str, float]:
    messages, reading = [], 0.0
    with httpx.Client(base_url=os.environ["OPENAI_BASE_URL"], trust_env=False) as model:
        for number in range(int(task.text)):
            messages.append({"role": "user", "content": f"Note {number}: " + "a bird sang, " * 20})
            reply = model.post("/chat/completions", json={"model": "m", "messages": messages})
            messages.append(reply.raise_for_status().json()["choices"][0]["message"])
            began = time.thread_time()
            _ = task.spent
            reading += time.thread_time() - began
    return {"seconds": reading}
