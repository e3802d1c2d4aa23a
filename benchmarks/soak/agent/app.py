"""Follows the buyer's plan, dies where the plan says, and writes down all that it really does."""

import hashlib
import os
import random
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import boto3
import clients  # type: ignore[import-not-found]
import markers  # type: ignore[import-not-found]
import release  # each deploy of the soak's rewrites it
from botocore.config import Config

from finch_agent import Agent, Canceled, Fail, Task, saved

MODEL = "amazon.nova-2-lite-v1:0"
REPORT = Path("report.txt")
IMPORT = os.urandom(8).hex()  # the same in every copy of this process
agent = Agent(prices={MODEL: (1, 5)}, mcp_rebuild={"basket": ["add"]})
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))


class Job:
    def __init__(self, task: Task) -> None:
        self._task, self._plan = task, task.data[0]
        self._diary = Path(os.environ["SOAK_FOLDER"], task.invocation_id)
        self._messages: list[Any] = []
        self._paid: dict[str, str] = {}  # what it believes that it has paid for
        clients.to_shop.on_reply = lambda name: self._pass(f"in-{name}")

    def note(self, *words: str) -> None:
        with self._diary.open("a") as diary:
            diary.write(" ".join(words) + "\n")

    def mark(self) -> None:
        self.note("copied", IMPORT)
        for place, found in markers.look(clients.shop).items():
            self.note("looked", place, *found)
        markers.plant(self._plan["marker"], clients.shop)

    def perform(self, stack: ExitStack) -> dict[str, Any]:
        task, plan = self._task, self._plan
        tokens, answers, items = [], [], []
        session = clients.basket(plan["basket"], task=task.invocation_id, memory=_memory())
        basket = stack.enter_context(session) if plan["basket"] else None
        for n in range(plan["steps"]):
            task.progress(f"Step {n}", percent=100 * n // plan["steps"])
            _report(f"before-step-{n}")
            tokens.append(self._step(n))
            if n < plan["calls"]:
                tokens.append(self._call(f"call-{n}", plan["streamed"][n]))
            if request := plan["requests"][n]:
                tokens.append(self._request(request, f"{request}-{n}"))
            if basket:
                tokens.append(self._saved(name := f"look-{n}", basket("look", name=name)))
                self.note("sends", name := f"add-{n}")
                items.append(basket("add", item=uuid.uuid4().hex))
                self.note("sent", name)
                self._pass(f"after-{name}")
            if n == 0 and plan["sleep"]:
                with self._waiting("sleep"):
                    task.sleep("rest", plan["sleep"])
            if plan["holds"]:
                task.step("hold", self._hold)
            if n < plan["questions"]:
                with self._waiting(f"question-{n}"):
                    answers.append(task.ask(f"question-{n}", "Which word?").text)
        if basket:
            self._paid["buy"] = "+".join(items)
            self.note("sends", "buy")
            tokens.append(self._saved("buy", basket("buy", name="buy")))
        for n in range(len(plan["files"])):
            task.attach(name := f"file-{n}.bin", Path(name).read_bytes(), "application/octet-stream")
            self._pass(f"after-file-{n}")
        self._pass("before-ending")
        if plan["ending"] == "failed":
            raise Fail("planned", f"The plan of {_memory()} says so.")
        source = hashlib.sha256(task.files[0].read()).hexdigest()
        report = REPORT.read_text().split()
        result = {"tokens": tokens, "answers": answers, "input": source, "paid": self._paid, "report": report}
        return result | {"memory": _memory()}

    def _step(self, n: int) -> str:
        def work(name: str) -> list[str]:
            token = os.urandom(8).hex()  # New each time, so that a second run cannot pass for the first.
            self.note("ran", name, token)
            _report(token)
            for size in self._plan["files"][n : n + 1]:
                Path(f"file-{n}.bin").write_bytes(_memory().encode() + random.Random(token).randbytes(size))
            self._pass(f"in-{name}")
            return [token, "." * self._plan["padding"]]

        name, as_tool = f"step-{n}", n == 1
        return self._saved(name, (saved(work)(name) if as_tool else self._task.step(name, work, name))[0])

    def _call(self, name: str, streamed: bool) -> str:
        """The model notes that it ran."""
        self._messages.append({"role": "user", "content": [{"text": f"{self._task.invocation_id} {name}"}]})
        prompt: dict[str, Any] = {
            "modelId": MODEL,
            "system": [{"text": _memory()}],
            "messages": self._messages,
        }
        if streamed:
            deltas = (event.get("contentBlockDelta") for event in bedrock.converse_stream(**prompt)["stream"])
            text = "".join(each["delta"]["text"] for each in deltas if each)
        else:
            text = bedrock.converse(**prompt)["output"]["message"]["content"][0]["text"]
        self._messages.append({"role": "assistant", "content": [{"text": text}]})
        return self._saved(name, text)

    def _request(self, how: str, name: str) -> str:
        """The shop notes that it ran. A key is new in every run, as a client makes one up."""
        query = {"task": self._task.invocation_id, "name": name}
        if how == "read":
            return self._saved(name, clients.shop.get("/price", params=query).raise_for_status().text)
        goods = self._paid[name] = f"{uuid.uuid4()}@{datetime.now(UTC).isoformat()}"
        headers = {"Idempotency-Key": os.urandom(8).hex()} if how == "keyed" else {}

        def pay(goods: str) -> Any:
            return (
                clients.shop.post("/pay", params=query, content=goods, headers=headers)
                .raise_for_status()
                .text
            )

        @saved(once=True)
        def book(goods: str) -> Any:
            """A request inside a tool may repeat, so only `once` guards this one."""
            self.note("began", name)
            self._pass(f"early-in-{name}")
            return pay(goods)

        self._pass(f"before-{name}")
        if not headers:
            self.note("sends", name)
        return self._saved(name, book(goods) if how == "once" else pay(goods))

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


def _memory() -> str:
    return " ".join(markers.memory)


def _report(line: str) -> None:
    with REPORT.open("a") as report:
        report.write(f"{line}\n")


@agent.task(budget=1)
@agent.generation(budget=1)
def work(task: Task) -> dict[str, Any]:
    job = Job(task)
    job.note("entered", str(release.NUMBER))
    job.mark()
    try:
        with ExitStack() as stack:
            return job.perform(stack)
    except* Canceled:  # an MCP session wraps it in a group
        job.note("cleaned")
        raise
