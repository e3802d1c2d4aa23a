"""What a framework leaves running when a run ends: parallel tools in a pool, or a task with a session."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from finch_agent import Agent
from finch_agent.durable.outcomes import Pause
from tests.saving.shop import serving


def test_a_job_that_outlives_its_run_sends_nothing_that_the_replay_will_send(finch):
    finch.agent, run_ended, jobs = Agent(), threading.Event(), []

    def pay():
        run_ended.wait()
        return httpx.post(f"{shop.url}/pay").text

    @finch.agent.task
    def buy(task):
        jobs.append(job := pool.submit(pay))
        task.ask("colour", "Which colour?")
        return job.result()

    with serving() as shop, ThreadPoolExecutor() as pool:
        try:
            asked = finch.task("A kettle")
        finally:
            run_ended.set()
        assert isinstance(jobs[0].exception(), Pause)
        assert (asked.answer("Blue").status, shop.calls) == ("completed", ["POST /pay"])


def test_a_loop_that_a_run_has_to_abandon_is_closed(finch):
    """fastmcp keeps a stdio server between sessions. It starts another only if that one's loop is closed."""
    finch.agent, lasting = Agent(), []

    async def keep_alive():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    @finch.agent.task
    async def buy(task):
        lasting.append(asyncio.create_task(keep_alive()))
        await asyncio.sleep(0)
        return "Done"

    assert finch.task("A kettle").text == "Done"
    assert lasting[0].get_loop().is_closed()
