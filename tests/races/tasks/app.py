"""An agent that tells the story which the buyer names. It leaves marks, and stops at gates, for the test."""

import os
import time
from pathlib import Path

from finch_agent import Agent, Busy, Canceled

agent = Agent()


class Story:
    def __init__(self, task):
        self.task = task
        self.marks = Path(os.environ["RACE_FOLDER"], task.invocation_id)
        self.run = self.mark("run")

    def mark(self, name):
        """Returns how many times the task has been here."""
        with self.marks.open("a") as file:
            file.write(f"{name}\n")
        return self.marks.read_text().splitlines().count(name)

    def gate(self, name):
        opened = self.marks.with_suffix(f".{name}-{self.mark(name)}")
        while not opened.exists():
            time.sleep(0.02)

    def step(self, name, gated=False, **options):
        def work():
            (self.gate if gated else self.mark)(name)
            return f"{name} of run {self.run}"

        return self.task.step(name, work, **options)

    def one_question(self):
        self.step("plan")
        return self.task.ask("tone", "Which tone?").text

    def two_questions(self):
        return [self.one_question(), self.task.ask("length", "How long?").text]

    def slow_step(self):
        return [self.step("plan"), self.step("write", gated=True), self.step("polish")]

    def slow_paid_step(self):
        return self.step("order", gated=True, once=True)

    def slow_purchase(self):
        self.step("plan")
        self.gate("think")
        return self.step("order", once=True)

    def slow_progress(self):
        self.gate("report")
        self.task.progress(f"run {self.run}", percent=50)
        return self.step("write")

    def slow_question(self):
        self.gate("ask")
        return "no question" if self.run > 1 else self.task.ask("stale", "From the first run?").text

    def slow_ending(self):
        self.gate("return")
        return f"ending of run {self.run}"

    def upload(self):
        self.task.attach("result.txt", f"bytes of run {self.run}")
        return self.step("polish")

    def sleep(self):
        self.task.sleep("rest", 3600)

    def wait_for(self):
        self.task.wait_for("render", lambda: None, every=2)

    def busy(self):
        def overloaded():
            raise Busy

        self.task.step("model", overloaded)


@agent.task
def tell(task):
    story = Story(task)
    try:
        return getattr(story, task.text)()
    except Canceled:
        story.mark("cleaned up")
        raise
