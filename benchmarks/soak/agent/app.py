"""Follows the buyer's plan, dies where the plan says, and writes down all that it really does."""

import hashlib
import os
import random
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
import release  # each deploy of the soak's rewrites it
from botocore.config import Config

from finch_agent import Agent, Canceled, Fail, Task, saved

MODEL = "amazon.nova-2-lite-v1:0"
agent = Agent(prices={MODEL: (1, 5)})
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))


class Job:
    def __init__(self, task: Task) -> None:
        self._task, self._plan = task, task.data[0]
        self._diary = Path(os.environ["SOAK_FOLDER"], task.invocation_id)
        self._messages: list[Any] = []

    def note(self, *words: str) -> None:
        with self._diary.open("a") as diary:
            diary.write(" ".join(words) + "\n")

    def perform(self) -> dict[str, Any]:
        task, plan = self._task, self._plan
        tokens, answers = [], []
        for n in range(plan["steps"]):
            task.progress(f"Step {n}", percent=100 * n // plan["steps"])
            tokens.append(self._step(f"step-{n}"))
            if n < plan["calls"]:
                tokens.append(self._call(f"call-{n}"))
            if n == 0 and plan["sleep"]:
                with self._waiting("sleep"):
                    task.sleep("rest", plan["sleep"])
            if plan["holds"]:
                task.step("hold", self._hold)
            if n < plan["questions"]:
                with self._waiting(f"question-{n}"):
                    answers.append(task.ask(f"question-{n}", "Which word?").text)
        for n, size in enumerate(plan["files"]):
            task.attach(f"file-{n}.bin", random.Random(tokens[n]).randbytes(size), "application/octet-stream")
            self._pass(f"after-file-{n}")
        self._pass("before-ending")
        if plan["ending"] == "failed":
            raise Fail("planned", "The plan says so.")
        source = hashlib.sha256(task.files[0].read()).hexdigest()
        return {"tokens": tokens, "answers": answers, "input": source}

    def _step(self, name: str) -> str:
        def work(name: str) -> list[str]:
            token = os.urandom(8).hex()  # New each time, so that a second run cannot pass for the first.
            self.note("ran", name, token)
            self._pass(f"in-{name}")
            return [token, "." * self._plan["padding"]]

        as_tool = name == "step-1"
        return self._saved(name, (saved(work)(name) if as_tool else self._task.step(name, work, name))[0])

    def _call(self, name: str) -> str:
        """The model notes that it ran."""
        self._messages.append({"role": "user", "content": [{"text": f"{self._task.invocation_id} {name}"}]})
        self._messages.append(bedrock.converse(modelId=MODEL, messages=self._messages)["output"]["message"])
        return self._saved(name, self._messages[-1]["content"][0]["text"])

    @contextmanager
    def _waiting(self, name: str) -> Iterator[None]:
        self.note("waits", name)
        yield
        self.note("waited", name)

    def _hold(self) -> None:
        self.note("holding")
        time.sleep(600)

    def _saved(self, name: str, token: str) -> str:
        self.note("saved", name, token)
        self._pass(f"after-{name}")
        return token

    def _pass(self, place: str) -> None:
        if place == self._plan["death"] and "died" not in self._diary.read_text().split():
            self.note("died", place)
            os.kill(os.getpid(), signal.SIGKILL)


@agent.task(autosave=True, budget=1)
@agent.generation(autosave=True, budget=1)
def work(task: Task) -> dict[str, Any]:
    job = Job(task)
    job.note("entered", str(release.NUMBER))
    try:
        return job.perform()
    except Canceled:
        job.note("cleaned")
        raise
