"""A framework runs parallel tools in a pool, and does not wait for them when one of them pauses the task."""

import threading
from concurrent.futures import ThreadPoolExecutor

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
