"""`retries=`, on a step and on a @saved function."""

import asyncio
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.message import Message
from itertools import pairwise
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest
from botocore.exceptions import ClientError

from finch_agent import Busy, Fail, current_task, saved
from finch_agent.durable import rules


@pytest.fixture
def flaky(world):
    """Raises each of `errors` in turn and then works. `times` has when each try began."""

    def flaky():
        flaky.times.append(world.clock.now())
        if flaky.errors:
            raise flaky.errors.pop(0)
        return "through"

    flaky.times, flaky.errors = [], []
    return flaky


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def row(world, name):
    return next(
        json.loads(each["facts"]) for each in world.items() if each.get("name") == f'"{name}"'.encode()
    )


@pytest.mark.parametrize("form", ["plain", "async", "lambda"])
def test_a_step_is_tried_again_with_growing_waits(world, agent, flaky, form):
    async def awaited():
        return flaky()

    @agent.task
    async def job(task):
        result = task.step("call", {"plain": flaky, "async": awaited}.get(form, lambda: awaited()), retries=4)
        return result if form == "plain" else await result

    flaky.errors = [ConnectionError("reset")] * 4
    assert world.ending(world.start())["message"]["content"][0]["text"] == "through"
    assert all(0.75 * 2**n <= gap <= 2**n + 1 for n, gap in enumerate(gaps(flaky.times)))
    facts = row(world, "step:call")
    assert (facts["state"], facts["tries"], facts["started_at"]) == ("done", 5, flaky.times[0])


def refusals():
    (headers := Message())["Retry-After"] = "45"
    (sdk := RuntimeError()).response = SimpleNamespace(headers={"Retry-After-Ms": "45000"})
    aws = ClientError({"ResponseMetadata": {"HTTPHeaders": {"retry-after": "45"}}}, "Converse")
    return [HTTPError("", 429, "", headers, io.BytesIO()), sdk, aws]


@pytest.mark.parametrize("error", refusals(), ids=["urllib", "an SDK", "botocore"])
def test_retry_after_is_heeded(world, agent, flaky, error):
    agent.task(lambda task: task.step("call", flaky, retries=1))
    flaky.errors = [error]
    assert (world.ending(world.start())["status"], gaps(flaky.times)) == ("completed", [45])


def test_a_wait_that_would_use_up_the_order_is_not_made(world, agent, flaky):
    agent.task(lambda task: task.step("call", flaky, retries=1))
    flaky.errors = refusals()
    assert (world.ending(world.start(seconds=80))["error"]["code"], len(flaky.times)) == ("agent_error", 1)


def test_a_replay_repeats_no_try_and_raises_the_last_error(world, agent, flaky):
    caught = []

    @agent.task
    def job(task):
        try:
            task.step("call", flaky, retries=2)
        except KeyError as error:
            caught.append(error.args)
        task.sleep("nap", 1)
        return "done without it"

    flaky.errors = [KeyError(n) for n in range(9)]
    assert world.ending(world.start())["status"] == "completed"
    assert (len(flaky.times), caught) == (3, [(2,), (2,)])


def test_another_branch_that_wakes_the_task_does_not_bring_a_try_forward(world, agent, flaky):
    @agent.task
    def job(task):
        if world.record(task_id).fence > 1:
            return task.step("call", flaky, retries=1)
        with suppress(BaseException):
            task.step("call", flaky, retries=1)
        raise Busy

    flaky.errors = refusals()[:1]
    task_id = world.start()
    assert (world.ending(task_id)["status"], gaps(flaky.times)) == ("completed", [45])


def test_fail_is_not_tried_again(world, agent, flaky):
    agent.task(lambda task: task.step("call", flaky, retries=3))
    flaky.errors = [Fail("sold_out")]
    assert (world.ending(world.start())["error"]["code"], len(flaky.times)) == ("sold_out", 1)


def test_a_saved_error_that_the_handler_turns_into_busy_gets_a_later_try(world, agent, flaky):
    @agent.task
    def job(task):
        try:
            return task.step("call", flaky, retries=1)
        except TimeoutError as error:
            raise Busy from error

    flaky.errors = [TimeoutError()] * 3
    assert (world.ending(world.start())["status"], len(flaky.times)) == ("completed", 4)


def test_no_try_follows_a_cancel(world, agent, flaky):
    agent.task(lambda task: task.step("call", flaky, retries=3))
    flaky.errors = refusals()
    task_id = world.start()
    world.run(20)
    world.cancel(task_id)
    assert (world.ending(task_id)["status"], len(flaky.times)) == ("canceled", 1)


@pytest.mark.parametrize("where", ["a step", "a turn", "an async turn", "a Direct call"])
def test_where_nothing_can_pause_the_tries_are_made_on_the_spot(finch, agent, monkeypatch, where):
    monkeypatch.setattr(rules, "FIRST_SECONDS", 0.001)
    errors, runs = [OSError(), OSError()], []

    def call():
        if errors:
            raise errors.pop()
        return {"through": True}

    async def awaited():
        return call()

    def handler(_):
        runs.append("ran")
        return saved(retries=2)(awaited if "async" in where else call)()

    agent.task(lambda task: task.step("outer", handler, None))
    agent.conversation(handler)
    agent.direct(input_schema={"type": "object"}, output_schema={"type": "object"})(handler)
    buy = {"a step": finch.task, "a Direct call": finch.direct}.get(where, finch.conversation)
    assert (buy({"a": 1}).data, runs) == ({"through": True}, ["ran"])


@pytest.fixture(params=["after a pause", "on the spot"])
def retrying(request, agent, monkeypatch):
    """Makes a function the task's work, in a step with retries."""
    monkeypatch.setattr(rules, "FIRST_SECONDS", 0.001)

    def serve(work):
        def job(task):
            return task.step("inner", work, retries=2)

        agent.task(job if request.param == "after a pause" else lambda task: task.step("outer", job, task))

    return serve


@pytest.mark.parametrize("kind", ["a tool", "a step"])
def test_another_try_does_not_repeat_what_was_saved_inside_the_step(world, flaky, retrying, kind):
    booked = []

    def book() -> str:
        booked.append("Ritz")
        return "Booked"

    def arrange():
        said = saved(once=True)(book)() if kind == "a tool" else current_task().step("book", book, once=True)
        return f"{said}, {flaky()}"

    retrying(arrange)
    flaky.errors = [OSError(), OSError()]
    assert ("Booked, through" in str(world.ending(world.start())), booked) == (True, ["Ritz"])


def test_another_try_does_not_book_again_with_other_arguments(world, flaky, retrying, impatient):
    booked = []

    @saved(once=True)
    def book(hotel: str) -> None:
        booked.append(hotel)

    retrying(lambda: [book("Savoy" if booked else "Ritz"), flaky()])
    flaky.errors = [OSError()]
    ending = world.ending(world.start())
    assert (booked, ending["error"]["code"]) == (["Ritz"], "replay_diverged")


@pytest.mark.parametrize(("only_once", "tries"), [(False, 3), (True, 1)])
def test_another_try_runs_the_tool_whose_error_ended_the_last(world, flaky, retrying, only_once, tries):
    retrying(saved(once=only_once)(flaky))
    flaky.errors = [OSError(), OSError()]
    status = world.ending(world.start())["status"]
    assert (status, len(flaky.times)) == ("failed" if only_once else "completed", tries)


@pytest.mark.parametrize("nested", [False, True], ids=["after a pause", "on the spot"])
@pytest.mark.parametrize("kind", ["a tool", "a step"])
@pytest.mark.parametrize(
    ("before", "during"), [(0, 0.4), (0.03, 0), (0.3, 0)], ids=["under way", "in the wait", "in the next try"]
)
def test_a_branch_that_outlives_a_failed_try_books_once(
    world, agent, flaky, monkeypatch, impatient, nested, kind, before, during
):
    """`gather` raises one branch's error at once, and leaves the others running."""
    monkeypatch.setattr(rules, "FIRST_SECONDS", 0.15)
    monkeypatch.setattr(
        world, "pace", lambda seconds, pace=world.pace: pace(seconds) + seconds
    )  # really wait
    booked = []

    async def book(hotel: str) -> str:
        booked.append(hotel)
        await asyncio.sleep(during)
        return hotel

    def booking(hotel):
        if kind == "a tool":
            return saved(once=True)(book)(hotel)
        return current_task().step(hotel, book, hotel, once=True)

    async def stay():
        await asyncio.sleep(before)
        return await booking("Ritz")

    async def fly():
        await asyncio.sleep(0.01)
        return flaky()

    async def arrange():
        return await asyncio.gather(stay(), fly())

    async def inner():
        return await current_task().step("inner", arrange, retries=1)

    @agent.task
    async def job(task):
        said = await (task.step("outer", inner) if nested else inner())
        task.sleep("rest", 1)
        return [*said, await booking("Savoy")]

    flaky.errors = [OSError()]
    assert (world.ending(world.start())["status"], booked) == ("completed", ["Ritz", "Savoy"])


@pytest.mark.parametrize(("before", "during"), [(0, 0.4), (0.3, 0)], ids=["under way", "in the next try"])
def test_a_pools_job_that_outlives_a_failed_try_books_once(finch, agent, monkeypatch, before, during):
    monkeypatch.setattr(rules, "FIRST_SECONDS", 0.15)
    booked, errors = [], [OSError()]

    @saved(once=True)
    def book() -> str:
        booked.append("Ritz")
        time.sleep(during)
        return "Booked"

    def arrange(pool):
        stay = pool.submit(lambda: time.sleep(before) or book())
        time.sleep(0.05)
        if errors:
            raise errors.pop()
        return stay.result()

    @agent.task
    def job(task):
        with ThreadPoolExecutor() as pool:
            return task.step("outer", lambda: task.step("inner", arrange, pool, retries=1))

    assert (finch.task("go").text, booked) == ("Booked", ["Ritz"])


def test_a_turn_does_not_wait_past_its_deadline(finch, agent):
    @saved(retries=5)
    def call():
        raise refusals()[0]

    agent.conversation(lambda turn: call())
    with pytest.raises(HTTPError):
        finch.conversation("go")
