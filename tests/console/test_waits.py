"""Questions, sleeps and retries under `dev`, where they wait in place, and under `dev --replay`."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from tests.console.page import Page
from tests.console.running import Dev
from tests.stack.stand_in import eventually

APP = """
import os
import time
from pathlib import Path
from finch_agent import Agent

agent = Agent()
VERSION = "first"

def flaky(path):
    if not Path(path).exists():
        Path(path).touch()
        raise OSError("not yet")

def wait_at(gate):
    while not Path(gate).exists():
        time.sleep(0.05)

@agent.task
def work(task):
    what, _, path = task.text.partition(" ")
    print("began", VERSION, task.text, "in", os.getpid())
    task.step("read", str)
    if what == "nap":
        task.sleep("nap", 500)
    if what == "gate":
        task.step("gate", wait_at, path, once=True)
    task.ask("tone", "Which tone?")
    if what == "flaky":
        task.step("flaky", flaky, path, retries=1)
    return VERSION
"""


@contextlib.contextmanager
def opened(folder, *flags):
    with contextlib.closing(Dev(folder, APP, flags=flags)) as dev, Page(dev.ready().console_url) as page:
        page.find("agent", error="")
        yield dev, page
    assert "finch_devkit" not in dev.output(), "a traceback of ours"


@pytest.fixture(scope="module")
def in_place(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("waits")) as both:
        yield both


def spans(page, thread):
    by_id = {span["id"]: span for span in page.items("span")}
    own = [by_id[id] for order in page.items("order", thread=thread) for id in order["spans"] if id in by_id]
    return [(span["name"], span["state"], span["tries"]) for span in own]


def shows(page, thread, *wanted):
    eventually(lambda: spans(page, thread) == [("read", "done", 1), *wanted])


def resumes(page, thread):
    order = page.find("order", thread=thread, running=False)
    return [(each["after"], each["why"], each["replayed"]) for each in order["resumes"]]


def answer(page, thread):
    page.heard(thread, "question")
    assert page.say(thread, "dry").is_success
    return page.heard(thread, "agent")["text"]


def ask_and_retry(dev, page, tmp_path, new_runs):
    """Returns how often the handler began, once the page has these lines about new runs."""
    thread = page.start("task", text := f"flaky {tmp_path / 'tried'}")
    shows(page, thread, ("tone", "open", 1))
    answer(page, thread)
    shows(page, thread, ("tone", "answered", 1), ("flaky", "done", 2))
    eventually(lambda: resumes(page, thread) == new_runs)
    return dev.output().count(f"{text} in")


def test_a_question_and_a_retry_are_shown_with_no_new_run(in_place, tmp_path):
    assert ask_and_retry(*in_place, tmp_path, []) == 1


def test_with_replay_each_wait_is_followed_by_a_new_run(tmp_path):
    with opened(tmp_path, "--replay") as (dev, page):
        assert (
            ask_and_retry(dev, page, tmp_path, [(2, "after the question", 1), (3, "after the wait", 1)]) == 3
        )


def test_a_save_reaches_a_task_that_waits_for_an_answer(in_place):
    dev, page = in_place
    shows(page, thread := page.start("task", "ask"), ("tone", "open", 1))
    dev.save("app.py", APP.replace("first", "second"))
    assert answer(page, thread) == "second"
    eventually(lambda: resumes(page, thread) == [(2, "after the agent was reloaded", 1)])


def test_saves_during_a_sleep_are_not_taken_for_crashes(in_place):
    dev, page = in_place
    shows(page, thread := page.start("task", "nap"), ("nap", "asleep", 1))
    for number in range(4):
        dev.save("app.py", APP.replace("first", version := f"version-{number}"))
        eventually(lambda version=version: f"began {version} nap" in dev.output())
    assert page.post(f"threads/{thread}/cancel", json={}).is_success
    page.find("thread", id=thread, status="canceled")


def test_a_save_lets_a_step_finish_and_reaches_the_task_at_its_next_wait(in_place, tmp_path):
    dev, page = in_place
    shows(page, thread := page.start("task", f"gate {tmp_path / 'gate'}"), ("gate", "running", 1))
    dev.save("app.py", APP.replace("first", "third"))
    (tmp_path / "gate").touch()
    shows(page, thread, ("gate", "done", 1), ("tone", "open", 1))
    page.find("order", thread=thread, running=False)
    assert answer(page, thread) == "third"


def test_ctrl_c_ends_a_handler_that_waits(tmp_path):
    def is_gone():
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            os.kill(handler, 0)
            return Path("/proc").is_dir() and "State:\tZ" in Path(f"/proc/{handler}/status").read_text()
        return True

    with opened(tmp_path) as (dev, page):
        page.heard(page.start("task", "ask"), "question")
        handler = int(dev.output().partition("began first ask in ")[2].split()[0])
        assert not is_gone()
        dev.process.send_signal(signal.SIGINT)
        assert dev.process.wait(60) == 0
        eventually(is_gone)
