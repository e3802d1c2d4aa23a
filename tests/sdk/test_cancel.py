"""Canceled, and the clean-up that it allows."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import anyio
import pytest

from finch_agent import Canceled, current_task, saved
from finch_agent.durable import loop
from finch_agent.durable.run import Run
from finch_devkit.testing.memory import Memory

PAUSES = {
    "ask": lambda task: task.ask("q", "Which?"),
    "sleep": lambda task: task.sleep("pause", 9999),
    "wait_for": lambda task: task.wait_for("pause", lambda: None, every=600),
}
CALLS = PAUSES | {
    "step": lambda task: task.step("next", pytest.fail, "a step ran after the cancel"),
    "progress": lambda task: task.progress("Going on"),
    "attach": lambda task: task.attach("late.txt", "late"),
}


@pytest.mark.parametrize("pause", PAUSES)
@pytest.mark.parametrize(("end", "status"), [("cancel", "canceled"), ("wait", "expired")])
def test_canceled_is_raised_where_the_task_paused_with_its_steps_at_hand(finch, agent, pause, end, status):
    stopped = []

    @agent.task
    def job(task):
        task.sleep("earlier", 5)
        order = task.step("order", str, "job-1")
        task.progress("Ordered")
        try:
            with suppress(Exception):
                PAUSES[pause](task)
        except Canceled:
            stopped.append(order)
            raise

    paused = finch.task("go", until="pause")
    assert stopped == []
    assert (getattr(paused, end)().status, stopped) == (status, ["job-1"])


def test_a_task_that_is_canceled_in_a_sleep_does_not_go_past_it_when_it_wakes_late(world, agent):
    heard = []

    @agent.task
    def job(task):
        try:
            task.sleep("nap", 8)
        except Canceled:
            heard.append("in the sleep")

    task_id = world.start()
    world.run(seconds=1)
    world.cancel(task_id)
    world.clock.sleep(60)
    assert (world.ending(task_id)["status"], heard) == ("canceled", ["in the sleep"])


@pytest.mark.parametrize("call", CALLS)
def test_a_running_task_hears_of_a_cancel_once_at_its_next_call(world, agent, call):
    heard = []

    @agent.task
    def job(task):
        task.step("work", lambda: [world.cancel(task_id).status, world.clock.sleep(1)])
        try:
            CALLS[call](task)
        except Canceled:
            heard.append(call)
        return "too late"

    task_id = world.start()
    assert (world.ending(task_id)["status"], heard) == ("canceled", [call])
    assert not world.finch.puts


def test_an_async_clean_up_may_await_even_under_a_task_group(finch, agent):
    cleaned = []

    async def branch(task):
        await task.wait_for("render", asyncio.sleep, 0)

    @agent.task
    async def job(task):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(branch(task))
        except* Canceled:
            cleaned.append(await asyncio.sleep(0.001, "stopped"))

    assert (finch.task("go", until="render").cancel().status, cleaned) == ("canceled", ["stopped"])


def test_an_error_in_the_clean_up_is_raised_in_a_test_and_logged_by_the_worker(finch, world, agent, caplog):
    @agent.task
    def job(task):
        try:
            task.ask("q", "Which?")
        except Canceled:
            raise ConnectionError("the render farm is down") from None

    with pytest.raises(ConnectionError):
        finch.task("go").cancel()
    task_id = world.start()
    world.run(seconds=5)
    world.cancel(task_id)
    assert world.ending(task_id)["status"] == "canceled"
    assert any("the render farm is down" in getattr(record, "cause", "") for record in caplog.records)


def test_steps_that_are_only_queued_are_not_paid_for_after_a_cancel(world, agent):
    paid = []

    @agent.task
    async def job(task):
        async def model(n):
            async with limit:
                paid.append(n)
                await asyncio.sleep(0.01)
                return n == 1 and [world.cancel(task_id).status, world.clock.sleep(1)]

        limit = asyncio.Semaphore(2)
        await asyncio.gather(*(task.step(f"s{n}", model, n) for n in range(40)))

    task_id = world.start()
    assert world.ending(task_id)["status"] == "canceled"
    assert len(paid) <= 4


@pytest.mark.parametrize("once", [False, True])
def test_clean_up_runs_when_the_cancel_comes_in_the_last_step(world, agent, once):
    done = []

    @agent.task
    def job(task):
        gpu = task.step("rent", str, "gpu-1")
        try:
            return task.step("work", lambda: done.append(world.cancel(task_id).status) or "film", once=once)
        except Canceled:
            done.append(gpu)
            raise

    task_id = world.start()
    assert (world.ending(task_id)["status"], done) == ("canceled", [200, "gpu-1"])


@pytest.mark.parametrize("how", ["plain", "once", "in a thread", "async"])
def test_a_clean_up_can_call_a_saved_function(finch, agent, ran, how):
    @saved(once=how == "once")
    def release(gpu: str) -> str:
        current_task().progress("Releasing")
        return f"{gpu} released"

    @saved
    async def release_async(gpu: str) -> str:
        return release(gpu)

    @agent.task
    async def job(task):
        try:
            task.ask("q", "Which?")
        except Canceled:
            later = {"in a thread": partial(asyncio.to_thread, release), "async": release_async}.get(how)
            ran.append(await later("gpu-1") if later else release("gpu-1"))
            raise

    assert (finch.task("go").cancel().status, ran) == ("canceled", ["gpu-1 released"])


def test_a_clean_up_gets_past_a_step_whose_error_was_caught(finch, agent, ran):
    @agent.task
    def job(task):
        with suppress(ValueError):
            task.step("thumbnail", int, "none")
        order = task.step("order", str, "job-1", once=True)
        try:
            task.ask("q", "Which?")
        except Canceled:
            ran.append(order)

    assert (finch.task("go").cancel().status, ran) == ("canceled", ["job-1"])


@pytest.mark.parametrize("waits", ["wait_for", "sleep"])
def test_the_handlers_clean_up_knows_what_every_branch_ordered(finch, agent, ran, monkeypatch, waits):
    monkeypatch.setattr(loop, "GLANCE_SECONDS", 0)  # as when the machine stalls, and each timer is overdue

    async def render(task, name, jobs):
        jobs.append(await task.step(name, asyncio.sleep, 0, name, once=True))
        if waits == "sleep":
            return task.sleep(f"{name} renders", 60)
        return await task.wait_for(f"{name} renders", asyncio.sleep, 0)

    @agent.task
    async def job(task):
        jobs = []
        try:
            await asyncio.gather(*(render(task, name, jobs) for name in "abc"))
        except Canceled:
            ran.extend(jobs)

    assert (finch.task("go", until="a renders").cancel().status, sorted(ran)) == ("canceled", list("abc"))


def book(bookings):
    bookings.append("booked")


def test_another_branch_starts_nothing_while_one_cleans_up(finch, agent, ran):
    @agent.task
    def job(task):
        with ThreadPoolExecutor(1) as pool:
            stopping = threading.Event()
            pool.submit(lambda: stopping.wait(30) and saved(book)(ran))
            try:
                task.ask("q", "Which?")
            except Canceled:
                ran.append("clean-up")
                raise
            finally:
                stopping.set()

    assert (finch.task("go").cancel().status, ran) == ("canceled", ["clean-up"])


def test_a_finally_block_sends_nothing_while_the_task_pauses(finch, agent, ran):
    @agent.task
    def job(task):
        try:
            return task.ask("q", "Which?").text
        finally:
            saved(book)(ran)

    assert (finch.task("go").status, ran) == ("input_required", [])


def test_a_step_in_a_clean_up_ends_it_and_the_log_says_so(finch, agent, ran, caplog):
    @agent.task
    def job(task):
        try:
            task.ask("q", "Which?")
        except Canceled:
            task.step("undo", ran.append, "undone")

    assert (finch.task("go").cancel().status, ran) == ("canceled", [])
    assert "a clean-up ends here" in caplog.text


@pytest.mark.parametrize("group", [False, True])
def test_a_once_step_beside_others_finishes_and_its_branch_can_undo_it(world, agent, group):
    undone = []

    async def order(task):
        job = await task.step("order", asyncio.sleep, 0.05, "job-7", once=True)
        try:
            task.progress("Ordered")
        except Canceled:
            undone.append(job)
            raise

    async def cancel():
        return world.cancel(task_id).status

    @agent.task
    async def job(task):
        branches = order(task), task.step("long", asyncio.sleep, 999), task.step("cancel", cancel)
        if not group:
            await asyncio.gather(*branches)
        async with asyncio.TaskGroup() as tasks:
            for branch in branches:
                tasks.create_task(branch)

    task_id = world.start()
    assert (world.ending(task_id)["status"], undone) == ("canceled", ["job-7"])


@pytest.mark.parametrize("library", ["asyncio", "anyio"])
def test_a_task_group_that_a_cancel_ends_does_not_take_a_once_steps_result(world, agent, library):
    undone, heard = [], []

    async def buy():
        while not heard:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.02)
        return "job-7"

    async def order(task):
        job = await task.step("order", buy, once=True)
        try:
            task.progress("Ordered")
        except Canceled:
            undone.append(job)
            raise

    async def hear_first(task):
        await asyncio.sleep(0.02)
        world.cancel(task_id)
        heard.append(True)
        task.progress("Too late")

    @agent.task
    async def job(task):
        async with anyio.create_task_group() if library == "anyio" else asyncio.TaskGroup() as tasks:
            for branch in (order, hear_first):
                tasks.start_soon(branch, task) if library == "anyio" else tasks.create_task(branch(task))

    task_id = world.start()
    assert (world.ending(task_id)["status"], undone) == ("canceled", ["job-7"])


def test_a_once_step_does_not_start_after_a_cancel_however_recent(world, agent):
    @agent.task
    def job(task):
        world.cancel(task_id)
        task.step("order", orders.append, "sent", once=True)

    orders, task_id = [], world.start()
    assert (world.ending(task_id)["status"], orders) == ("canceled", [])


def test_a_clean_up_may_call_the_once_tool_that_the_cancel_stopped(world, agent, ran):
    @saved(once=True)
    def notify(text):
        ran.append(text)

    @agent.task
    def job(task):
        try:
            world.cancel(task_id)
            notify("starting")
        except Canceled:
            notify("canceled")

    task_id = world.start()
    assert (world.ending(task_id)["status"], ran) == ("canceled", ["canceled"])


def test_a_clean_up_that_is_refused_a_once_tool_says_so(finch, agent, ran, caplog):
    @saved(once=True)
    def notify(text):
        ran.append(text)
        raise TimeoutError

    @agent.task
    def job(task):
        with suppress(TimeoutError):
            notify("starting")
        try:
            task.ask("q", "Which?")
        except Canceled:
            notify("canceled")

    assert (finch.task("go").cancel().status, ran) == ("canceled", ["starting"])
    assert "a clean-up ends here" in caplog.text


def test_a_cancel_raises_nothing_once_the_run_is_over():
    """Its process is wiping the order's folder by then."""
    run = Run(memory := Memory(), memory.time + 60, durable=True)
    run.open()
    memory.ended_at = memory.time
    run.close()
    assert (run.interrupt(), run.interrupt(), run.told) == (None, None, False)
