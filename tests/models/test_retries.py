"""A model call is tried again when that can help, and a bounded number of times."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from finch_agent import Busy
from finch_agent.adapters.models.calls import MAX_COSTLY_TRIES, RETRIES
from finch_agent.adapters.models.exchange import Reply
from finch_devkit.testing.model.stand_in import standing_in
from tests.models.calling import ask, ask_async, body, rows, said

TRIES = RETRIES + 1
ANYTHING = {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}


@pytest.mark.parametrize("stream", [False, True])
def test_passing_faults_never_reach_the_agent(finch, agent, stream):
    finch.model.fails(429).fails(500).fails(408).fails(529).breaks_off().says("Whole")
    agent.task(autosave=True)(lambda task: ask("Hello", stream=stream))
    result = finch.task("go")
    [row] = rows(result, "model:").values()
    assert (result.text, row.tries, row.state) == ("Whole", 6, "done")


@pytest.mark.parametrize("refusal", [(400, ""), (401, ""), (404, ""), (429, "insufficient_quota")])
def test_a_lasting_refusal_is_not_tried_again(finch, agent, refusal):
    finch.model.fails(*refusal).says("Never")
    agent.task(autosave=True)(lambda task: ask("Hello"))
    with pytest.raises(httpx.HTTPStatusError, match=str(refusal[0])):
        finch.task("go")
    assert len(finch.model.requests) == 1


def test_tries_are_bounded_across_pauses_and_an_sdks_own_tries_add_one_each(finch, agent, slept):
    finch.model._otherwise = lambda _: lambda _: Reply(503, {}, b"")
    runs = []

    @agent.task(autosave=True)
    def job(task):
        runs.append(task)
        for _ in range(3):
            try:
                return ask("Hello")
            except httpx.HTTPStatusError as error:
                refusal = error
        return refusal.response.headers["x-should-retry"]

    assert finch.task("go").text == "false"
    assert len(finch.model.requests) == TRIES + 2
    assert (len(runs), slept) == (TRIES, [])  # each wait was a pause


def test_half_an_answer_is_an_error_and_is_paid_for_only_a_few_times(finch, agent):
    for _ in range(TRIES):
        finch.model.breaks_off()
    agent.task(autosave=True)(lambda task: ask("Hello", stream=True))
    with pytest.raises(httpx.ReadError):
        finch.task("go")
    assert len(finch.model.requests) == MAX_COSTLY_TRIES


def test_a_long_retry_after_pauses_the_task_for_that_long(finch, agent, world, slept):
    finch.model.fails(429, retry_after=200).answers(lambda _: str(world.clock.now() - began))
    agent.task(autosave=True)(lambda task: heard.append(ask("Hello")) or "Done")
    heard, began = [], world.clock.now()
    assert world.ending(world.start())["status"] == "completed"
    assert 200 <= float(heard[0]) < 210
    assert slept == []


def test_in_a_step_a_call_waits_without_pausing(finch, agent, slept):
    finch.model.fails(429, retry_after=45).says("Hi")
    agent.task(autosave=True)(lambda task: task.step("greet", ask, "Hello"))
    assert (finch.task("go").text, sum(slept)) == ("Hi", pytest.approx(45, abs=0.01))


@pytest.mark.parametrize("mode", ["conversation", "direct"])
def test_the_tries_of_a_call_that_cannot_pause_fit_its_deadline(finch, agent, slept, mode):
    finch.model.fails(429, retry_after=3).says("Hi").fails(429, retry_after=25).says("Too late")
    agent.conversation(lambda turn: {"said": ask("Hello")})
    agent.direct(**ANYTHING)(lambda data: {"said": ask("Hello")})
    assert getattr(finch, mode)({"a": 1}).data == {"said": "Hi"}
    with pytest.raises(httpx.HTTPStatusError, match="429"):
        getattr(finch, mode)({"a": 1})
    assert sum(slept) == pytest.approx(3, abs=0.01)


def test_busy_gets_a_real_try_later_and_not_the_saved_failure(finch, agent):
    for _ in range(TRIES + 1):
        finch.model.fails(503)
    finch.model.says("Back")

    @agent.task(autosave=True)
    def job(task):
        try:
            return ask("Hello")
        except httpx.HTTPStatusError:
            raise Busy from None

    assert finch.task("go").text == "Back"


def test_busy_in_one_branch_lets_anothers_call_be_saved(finch, agent):
    finch.model.fails(429, "insufficient_quota").says("Topped up")
    paid = []

    async def slowly(request):
        paid.append(request)
        await asyncio.sleep(0.1)
        return httpx.Response(200, json={"choices": [{"message": {"content": "Slow"}}]})

    async def slow():
        async with httpx.AsyncClient(transport=httpx.MockTransport(slowly)) as client:
            return said(await client.post("http://model.test/chat/completions", json=body("Slow")))

    async def refused():
        try:
            return await ask_async("Hello")
        except httpx.HTTPStatusError:
            raise Busy from None

    @agent.task(autosave=True)
    async def job(task):
        return await asyncio.gather(slow(), refused())

    with standing_in(lambda request: None if "Slow" in request.text else finch.model(request)):
        assert (finch.task("go").data, len(paid)) == (["Slow", "Topped up"], 1)


def test_busy_tries_an_empty_account_again_once_it_is_topped_up(finch, agent):
    finch.model.fails(429, "insufficient_quota").says("Topped up")

    @agent.task(autosave=True)
    def job(task):
        try:
            return ask("Hello")
        except httpx.HTTPStatusError:
            raise Busy from None

    assert finch.task("go").text == "Topped up"


def test_busy_gets_a_real_try_though_the_handler_went_on_from_a_busy_step(finch, agent, world):
    finch.model.fails(429, "insufficient_quota").says("Topped up")

    def look_up():
        raise Busy

    @agent.task(autosave=True)
    def job(task):
        with suppress(Busy):
            task.step("optional", look_up)
        try:
            return ask("Hello")
        except httpx.HTTPStatusError:
            raise Busy from None

    assert world.ending(world.start(seconds=60))["status"] == "completed"


@pytest.mark.parametrize("busy", ["a step", "a later model call"])
def test_busy_leaves_an_outage_that_a_fallback_got_past(finch, agent, busy):
    for _ in range(TRIES):
        finch.model.fails(503)
    finch.model.says("Fallback")
    for _ in range(TRIES if busy == "a later model call" else 0):
        finch.model.fails(503)
    finch.model.says("Done")
    refusals = [Busy()] if busy == "a step" else []

    def send():
        if refusals:
            raise refusals.pop()

    @agent.task(autosave=True)
    def job(task):
        try:
            plan = ask("Plan", model="first")
        except httpx.HTTPStatusError:
            plan = ask("Plan")
        task.step("send", send)
        try:
            return f"{plan} {ask(plan)}"
        except httpx.HTTPStatusError:
            raise Busy from None

    assert finch.task("go").text == "Fallback Done"


def test_busy_tries_a_failed_branch_again_though_others_went_on(finch, agent):
    for _ in range(TRIES):
        finch.model.fails(503)
    finch.model.says("B").says("A")

    @agent.task(autosave=True)
    def job(task):
        parts = []
        for prompt in "ab":
            with suppress(httpx.HTTPStatusError):
                parts.append(ask(prompt))
        if len(parts) < 2:
            raise Busy
        return parts

    assert finch.task("go").data == ["A", "B"]


@pytest.mark.parametrize("then", [{"model": "other"}, {}], ids=["a fallback", "the same request"])
def test_a_handlers_own_busy_leaves_a_failure_that_was_made_good(finch, agent, then):
    for _ in range(TRIES):
        finch.model.fails(503)
    finch.model.says("Made good")
    closed = [True]

    @agent.task(autosave=True)
    def job(task):
        try:
            plan = ask("Plan")
        except httpx.HTTPStatusError:
            plan = ask("Plan", **then)
        if closed and closed.pop():
            raise Busy
        return plan

    assert (finch.task("go").text, len(finch.model.requests)) == ("Made good", TRIES + 1)
