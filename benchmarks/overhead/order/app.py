"""A typical order: 20 model calls that each repeat the history, with two questions on the way."""

import boto3

from finch_agent import Agent, Task

MODEL = "amazon.nova-2-lite-v1:0"
agent, bedrock = Agent(prices={MODEL: (0.3, 2.5)}), boto3.client("bedrock-runtime")


@agent.task(budget=1)
def write(task: Task) -> str:
    print("The handler begins.")
    messages = []
    for number in range(20):
        text = task.ask(f"notes-{number}", "Any notes?").text if number in (7, 14) else task.text
        messages.append({"role": "user", "content": [{"text": text}]})
        messages.append(reply := bedrock.converse(modelId=MODEL, messages=messages)["output"]["message"])
    return str(reply["content"][0]["text"])
