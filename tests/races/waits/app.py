"""An agent that waits in the ways that the buyer names. It leaves marks, and stops at gates, for the test."""

import asyncio
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from finch_agent import Agent, Canceled, ask_buyer, saved

agent = Agent()
PATIENCE = 600


class Overloaded(Exception):
    def __init__(self, seconds):
        self.headers = {"Retry-After": str(seconds)}


class Story:
    def __init__(self, task):
        self.task, self.seconds = task, task.parameters.get("seconds")
        self.marks = Path(os.environ["RACE_FOLDER"], task.invocation_id)
        self.marks.with_suffix(".pid").write_text(str(os.getpid()))
        self.run = self.mark("run")

    def mark(self, name):
        """Returns how many times the task has been here."""
        with self.marks.open("a") as file:
            file.write(f"{name}\n")
        return self.marks.read_text().splitlines().count(name)

    def gate(self, name):
        """Only the first run stops at it."""
        while self.run == 1 and not self.marks.with_suffix(f".{name}-1").exists():
            time.sleep(0.02)

    def after_the_wait(self):
        """However late a kill comes, it finds that nothing has happened since the wait began."""
        if self.task.parameters.get("doomed"):
            self.gate("never")

    # Ways to wait

    def question(self, name="tone"):
        return self.task.ask(name, f"Which {name}?").text

    def second_question(self):
        return self.question("length")

    def sleep(self):
        self.task.sleep("rest", self.seconds)
        self.after_the_wait()
        return "rested"

    def wait_for(self):
        return self.task.wait_for("render", self.check, every=self.seconds)

    def retry(self):
        return self.task.step("fetch", self.fetch, retries=1)

    def check(self):
        return None if self.is_first("checked") else "rendered"

    def fetch(self):
        if self.is_first("fetched"):
            raise Overloaded(self.seconds)
        return "fetched"

    def is_first(self, name):
        if name in self.marks.read_text().splitlines():
            self.after_the_wait()
        return self.mark(name) == 1

    async def wait_on_the_loop(self, way):
        async def work(function):
            return function()

        if way == "wait_for":
            return await self.task.wait_for("render", work, self.check, every=self.seconds)
        if way == "retry":
            return await self.task.step("fetch", work, self.fetch, retries=1)
        return getattr(self, way)()

    # Stories

    def keeps(self, *ways):
        """After each wait, it gives what that returned and what it still has from before the first."""
        self.task.step("plan", self.mark, "planned")
        word = f"run {self.run}"
        (draft := self.task.tmp / "draft.txt").write_text(word)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:

            def echo():
                print(word, file=program.stdin, flush=True)
                return program.stdout.readline().strip()

            return [[getattr(self, way)(), word, draft.read_text(), echo()] for way in ways]

    def rent(self):
        return self.task.step("rent", lambda: f"machine {self.mark('rented')}", once=True)

    def release(self, machine):
        self.mark(f"run {self.run} has: {release(self.task.invocation_id, machine)}")

    def sync(self, way):
        machine = self.rent()
        try:
            return getattr(self, way)()
        except Canceled:
            self.release(machine)
            raise

    def in_a_thread(self, way):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self.sync, way).result()

    def beside_a_thread(self, way):
        machine = self.rent()
        try:
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(getattr(self, way)).result()
        except Canceled:
            self.release(machine)
            raise

    async def on_a_loop(self, way, wait=None):
        machine = self.rent()
        try:
            return await (wait or self.wait_on_the_loop)(way)
        except Canceled:
            await asyncio.sleep(0)
            self.release(machine)
            raise

    def to_thread(self, way):
        return self.on_a_loop(way, lambda way: asyncio.to_thread(getattr(self, way)))

    # The first run's timer goes off once the test has seen the question. A replay's never does.

    def executor(self, *then):
        """As smolagents runs the model's code."""
        pool = ThreadPoolExecutor(1)
        asking = pool.submit(ask_buyer, "Which tone?")
        self.gate("timer")
        try:
            heard = asking.result(self.timeout())
        except TimeoutError:
            heard = "no answer"
        pool.shutdown(wait=False)
        return self.use(heard, then)

    async def asyncio_wait_for(self, *then):
        asking = asyncio.create_task(asyncio.to_thread(ask_buyer, "Which tone?"))
        await asyncio.to_thread(self.gate, "timer")
        try:
            heard = await asyncio.wait_for(asking, self.timeout())
        except TimeoutError:
            heard = "no answer"
        return self.use(heard, then)

    def timeout(self):
        return 0.01 if self.run == 1 else PATIENCE

    def use(self, heard, then):
        if "buys" in then:
            self.task.step("buy", self.mark, f"bought for {heard}", once=True)
        return heard


@saved
def release(invocation_id, machine):
    with Path(os.environ["RACE_FOLDER"], invocation_id).open("a") as marks:
        marks.write(f"released {machine}\n")
    return "a receipt"


@agent.task
def tell(task):
    story, *ways = task.text.split()
    return getattr(Story(task), story)(*ways)
