"""`@saved` and `current_task`."""

import asyncio
import inspect
import io
import itertools
import secrets
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from urllib.error import HTTPError

import pytest
from pydantic import BaseModel, ValidationError

from finch_agent import Busy, current_task, saved
from finch_agent.errors import Misuse


class Room(BaseModel):
    first: date


class ModelRetry(Exception):
    def __init__(self, message):
        super().__init__(message)
        self.message = message


class StatusError(Exception):
    def __init__(self, message, *, response):
        super().__init__(message)
        self.response, self.status_code = response, 404


class Worded(Exception):
    def __init__(self, lock):
        self.lock = lock

    def __str__(self):
        return f"locked: {self.lock.locked()}"


@dataclass
class RunContext:
    deps: Any
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class Guest:
    name: str
    visits: list = field(default_factory=list)


class Shop:
    def __init__(self, name):
        self.name, self.sales, self.lock = name, 0, threading.Lock()

    @saved
    def price(self, item: str) -> str:
        self.sales += 1
        return f"{item} at {self.name}, sale {self.sales}"


def test_a_framework_sees_the_function_as_it_was_written():
    async def book(hotel: str, nights: int = 1) -> Room:
        """Book a hotel."""
        return hotel

    tool = saved(once=True)(book)
    assert (tool.__name__, tool.__doc__, inspect.signature(tool)) == (
        "book",
        "Book a hotel.",
        inspect.signature(book),
    )
    assert inspect.iscoroutinefunction(tool)
    assert asyncio.run(tool("Ritz")) == "Ritz"


def test_a_call_is_known_by_its_arguments_and_occurrence_and_not_by_order(finch, agent, ran):
    cities = ["Oslo", "Lima"]

    @saved
    def weather(city: str, days: int = 1) -> str:
        ran.append(city)
        return f"{city} {ran.count(city)}"

    @agent.task
    def job(task):
        cities.reverse()
        call = weather if cities[0] == "Oslo" else lambda city: weather(city=city)
        return {city: [call(city), call(city)] for city in cities}

    assert finch.task("go").data == {"Oslo": ["Oslo 1", "Oslo 2"], "Lima": ["Lima 1", "Lima 2"]}


def test_methods_contexts_and_factories_keep_their_calls_apart(finch, agent):
    turn = itertools.count()

    @saved
    def greet(context: RunContext) -> str:
        context.deps.visits.append("visit")
        return f"{context.deps.name} {len(context.deps.visits)}"

    def make(language):
        @saved
        def translate(text: str) -> str:
            return f"{text} in {language}"

        return translate

    @agent.task
    def job(task):
        results = {}
        for name in ("a", "b")[:: (-1) ** next(turn)]:
            shop, guest = Shop(name), Guest(name)
            results[name] = [make(name)("tea"), shop.price("tea"), shop.price("jam").split(",")[0]]
            results[name] += [greet(RunContext(guest)), greet(RunContext(guest))[0]]
        return results

    expected = {n: [f"tea in {n}", f"tea at {n}, sale 1", f"jam at {n}", f"{n} 1", n] for n in "ab"}
    assert finch.task("go").data == expected


def test_a_digest_is_the_same_in_another_process():
    code = """
import datetime, decimal, pathlib, threading
from finch_agent.durable.identity import Reader
(circle := []).append(circle)
given = {"a": set("abcdefgh"), "b": threading.Lock(), "c": circle, "d": len, "e": decimal.Decimal(1)}
print(Reader({}, "/none").digests({name: given[name] for name in set(given)}, ()))
"""
    seeds = [{"PYTHONHASHSEED": seed, "PYTHONPATH": ":".join(sys.path)} for seed in "12"]
    assert len({subprocess.check_output([sys.executable, "-c", code], env=seed) for seed in seeds}) == 1


def test_the_task_its_files_and_its_folder_may_be_arguments(finch, agent, ran):
    @saved
    def read(task, file, path) -> str:
        ran.append("read")
        return file.save(path).read_text()

    agent.task(lambda task: [read(task, file, task.tmp / "in.txt") for file in task.files])
    assert (finch.task(("a.txt", "one"), ("b.txt", "two")).data, ran) == (["one", "two"], ["read"] * 2)


def test_arguments_that_change_in_a_replay_fail_the_test_soon(finch, agent, ran):
    @saved
    def book(reference: str) -> None:
        ran.append(reference)

    agent.task(lambda task: book(secrets.token_hex()))
    with pytest.raises(AssertionError, match=r"@saved function 'book'.*same in every run"):
        finch.task("go")
    assert len(ran) < 20


def test_the_return_annotation_acts_as_returns_but_a_wrong_one_fails_no_order(finch, agent):
    @saved
    def annotated(unknown: "NotImported") -> "list[Room]":  # noqa: F821
        return [{"first": "2030-01-02"}]

    @saved
    def wrong() -> Room:
        return "sold out"

    @saved
    def bare():
        return {1: Guest("Ann")}

    agent.task(lambda task: repr([annotated(0), wrong(), bare()]))
    assert finch.task("go").text == repr([[Room(first=date(2030, 1, 2))], "sold out", {1: Guest("Ann")}])


def invalid():
    with pytest.raises(ValidationError) as caught:
        Room(first="soon")
    return caught.value


def local_error():
    class Unlisted(LookupError):
        pass

    return Unlisted("no such hotel")


@pytest.mark.parametrize(
    "error",
    [
        ModelRetry("Name a real city."),
        KeyError("Atlantis"),
        FileNotFoundError(2, "No such file", "menu.txt"),
        StatusError("Not found", response=threading.Lock()),
        Worded(threading.Lock()),
        ValueError(date(2030, 1, 2), "雀\ud800"),
        HTTPError("", 404, "Not Found", {}, io.BytesIO()),
        invalid(),
        local_error(),
    ],
    ids=lambda error: type(error).__name__,
)
@pytest.mark.parametrize("once", [False, True])
def test_a_tools_error_is_its_result(finch, agent, ran, error, once):
    told = []

    @saved(once=once)
    async def book() -> str:
        ran.append("book")
        raise error

    @agent.task
    async def job(task):
        try:
            await book()
        except type(error) as caught:
            told.append((type(caught).__name__, str(caught), repr(caught), getattr(caught, "status_code", 0)))
        return task.ask("next", "And now?").text

    assert finch.task("go").answer("Stop").text == "Stop"
    assert ran == ["book"]
    assert told == [(type(error).__name__, str(error), repr(error), getattr(error, "status_code", 0))] * 2


def test_an_error_that_nobody_catches_shows_where_it_was_raised(finch, agent):
    @saved
    def book() -> str:
        return str(1 / 0)

    agent.task(lambda task: book())
    with pytest.raises(ZeroDivisionError) as caught:
        finch.task("go")
    assert caught.value.__cause__.__traceback__.tb_next.tb_frame.f_code.co_name == "book"


def test_a_tool_in_any_thread_finds_its_task(finch, agent):
    @saved
    def draw(name: str) -> None:
        current_task().attach(name, "ink")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(bool).result()
        agent.task(lambda task: pool.submit(draw, "map.txt").result())
        assert finch.task("go", until="draw").wait().files == {"map.txt": b"ink"}
    with pytest.raises(Misuse, match="only while"):
        current_task()


@pytest.mark.parametrize("where", ["the handler", "a step that was interrupted", "another tool"])
def test_a_replay_does_not_book_again_with_other_arguments(world, agent, ran, impatient, where):
    @saved(once=True)
    def book(hotel: str) -> None:
        ran.append(hotel)

    @saved
    def arrange(hotel: str) -> None:
        book("Ritz")

    def choose():
        (arrange if where == "another tool" else book)("Savoy" if ran else "Ritz")
        if len(ran) == 1:
            raise Busy

    @agent.task
    def job(task):
        return task.step("choose", choose) if "step" in where else choose()

    assert (world.ending(world.start())["error"]["code"], ran) == ("replay_diverged", ["Ritz"])


def test_a_call_that_was_busy_is_not_made_once_another_has_taken_its_place(world, agent, ran, impatient):
    choices, refusals = iter(["Ritz", "Savoy", "Ritz"]), [Busy()]

    @saved(once=True)
    def book(hotel: str) -> None:
        if refusals:
            raise refusals.pop()
        ran.append(hotel)

    agent.task(lambda task: [book(next(choices)), task.sleep("nap", 60)])
    ending = world.ending(world.start())
    assert (ran, ending["error"]["code"]) == (["Savoy"], "replay_diverged")


def test_the_fixture_names_the_tool_that_a_replay_would_have_repeated(finch, agent, ran, impatient):
    @saved(once=True)
    async def book(reference: str) -> None:
        ran.append(reference)

    agent.task(lambda task: book(secrets.token_hex()))
    with pytest.raises(AssertionError, match=r"@saved function 'book'.*same in every run"):
        finch.task("go")
    assert len(ran) == 1


@pytest.mark.parametrize("in_async", [False, True])
def test_a_new_booking_waits_for_a_branch_that_has_yet_to_reach_its_own(finch, agent, ran, in_async):
    def book(hotel: str) -> None:
        ran.append(hotel)

    async def book_async(hotel: str) -> None:
        ran.append(hotel)

    tool = saved(once=True)(book_async if in_async else book)

    async def branch(hotel, delay):
        await asyncio.sleep(delay)
        await (tool(hotel) if in_async else asyncio.to_thread(tool, hotel))

    @agent.task
    async def job(task):
        await (asyncio.gather(branch("Ritz", 0.1), branch("Savoy", 0)) if ran else branch("Ritz", 0))
        return "Booked"

    assert (finch.task("go").text, ran) == ("Booked", ["Ritz", "Savoy"])


def test_the_same_call_in_a_later_step_is_a_new_call(finch, agent, ran, impatient):
    @saved(once=True)
    def buy(item: str) -> int:
        ran.append(item)
        return len(ran)

    agent.task(lambda task: [task.step("first", buy, "tea"), task.step("second", buy, "tea"), buy("tea")])
    assert finch.task("go").data == [1, 2, 3]


@dataclass(slots=True)
class Basket:
    items: list = field(default_factory=list)

    def append(self, item):
        self.items.append(item)


@pytest.mark.parametrize("kind", [list, Basket])
def test_a_context_that_a_skipped_tool_had_changed_is_the_same_context(world, agent, ran, impatient, kind):
    @saved
    def choose(context: RunContext) -> None:
        context.deps.append("Ritz")

    @saved(once=True)
    def book(context: RunContext) -> None:
        ran.append("booked")

    @agent.task
    def job(task):
        choose(context := RunContext(kind()))
        book(context)
        task.sleep("nap", 60)
        return "Booked"

    assert (world.ending(world.start())["status"], ran) == ("completed", ["booked"])


def test_a_contexts_deps_may_be_a_table_that_is_neither_true_nor_false(finch, agent):
    class Frame:
        def __bool__(self):
            raise ValueError("The truth value of a DataFrame is ambiguous")

    @saved
    def describe(context: RunContext) -> str:
        return "A table"

    agent.task(lambda task: describe(RunContext(Frame())))
    assert finch.task("go").text == "A table"


def pages():
    yield 1


@pytest.mark.parametrize(
    ("function", "mend"),
    [(object(), "directly above a `def`"), (lambda: 1, "above a `def`"), (pages, "yields")],
)
def test_what_cannot_be_saved_is_refused_at_import(function, mend):
    with pytest.raises(Misuse, match=mend):
        saved(function)
