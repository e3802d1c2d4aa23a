"""A generation that orders each image from Replicate once, and waits until it is ready.

Set REPLICATE_API_TOKEN: in agent/.env on your machine, and with `finch-agent secrets add` on AWS.
"""

import os

import httpx
import replicate
from replicate.exceptions import ReplicateError

from finch_agent import Agent, Busy, Canceled, Fail, Task

if not os.environ.get("REPLICATE_API_TOKEN"):
    raise RuntimeError("Put REPLICATE_API_TOKEN=... in agent/.env. On AWS, use `finch-agent secrets add`.")

agent = Agent()
client = replicate.Client()

MODEL = "black-forest-labs/flux-schnell"


@agent.generation
def render(task: Task) -> None:
    if not task.text.strip():
        raise Fail("no_prompt", "Please describe the image in words.")
    if not task.outputs.allows("image/png"):  # find out before paying for a render
        raise Fail("not_offered", "This agent makes PNG images, which this Offer does not allow.")
    running = []
    try:
        for n in range(task.quantity):
            # An order costs money. With once=True, a crash in the middle fails the task and orders no more.
            running.append(task.step(f"order-{n}", order, task.text, once=True))
        for n, job in enumerate(list(running)):
            task.progress(f"Rendering {n + 1} of {task.quantity}", percent=100 * n / task.quantity)
            image = task.wait_for(f"render-{n}", fetch_if_ready, job, every=5)
            running.remove(job)
            task.attach(f"image-{n + 1}.png", image)
    except (Canceled, Fail):
        for job in running:
            client.predictions.cancel(job)
        raise


@agent.health("replicate")
def token_works() -> None:
    client.accounts.current()


def order(prompt: str) -> str:
    try:
        return client.predictions.create(model=MODEL, input={"prompt": prompt, "output_format": "png"}).id
    except ReplicateError as error:
        if error.status == 429:  # nothing was ordered, so even a once=True step may run again
            raise Busy(str(error)) from error
        raise


def fetch_if_ready(job: str) -> bytes | None:
    try:
        prediction = client.predictions.get(job)
        if prediction.status == "succeeded":
            return httpx.get(prediction.output[0], timeout=60).raise_for_status().content
    except (httpx.HTTPError, ReplicateError) as error:  # looking again is free, and the render is paid for
        raise Busy(type(error).__name__) from error
    if prediction.status in ("starting", "processing"):
        return None
    raise Fail("render_failed", "The image could not be made. Please try another description.")
