"""Async handlers and steps."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from finch_agent import Busy, Fail
from finch_agent.errors import Misuse


async def gather(*branches):
    return list(await asyncio.gather(*branches))


async def gather_errors_too(*branches):
    return list(await asyncio.gather(*branches, return_exceptions=True))


async def task_group(*branches):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(branch) for branch in branches]
    return [task.result() for task in tasks]


@pytest.fixture(params=[gather, gather_errors_too, task_group])
def together(request):
    return request.param


@pytest.fixture
def work(ran):
    async def work(name, seconds=0.0):
        ran.append(f"{name} began")
        await asyncio.sleep(seconds)
        ran.append(f"{name} ended")
        return name

    return work


def test_steps_run_side_by_side_and_each_once(finch, agent, together, work, ran):
    @agent.task
    async def job(task):
        return await together(task.step("slow", work, "slow", 0.05), task.step("quick", work, "quick"))

    assert finch.task("go").data == ["slow", "quick"]
    assert ran == ["slow began", "quick began", "quick ended", "slow ended"]


def test_a_question_in_one_branch_lets_a_paid_step_in_another_finish(finch, agent, together, work, ran):
    async def ask(task):
        await asyncio.sleep(0.01)
        return task.ask("tone", "Which tone?").text

    @agent.task
    async def job(task):
        return await together(task.step("paid", work, "paid", 0.05, once=True), ask(task))

    assert finch.task("go").answer("formal").data == ["paid", "formal"]
    assert ran == ["paid began", "paid ended"]


@pytest.mark.parametrize("runner", ["asyncio.run", "run_until_complete"])
def test_a_pause_lets_a_paid_step_finish_on_a_loop_of_the_agents_own(finch, agent, work, ran, runner):
    async def ask(task):
        await asyncio.sleep(0.01)
        return task.ask("tone", "Which tone?").text

    def both(task):
        return gather(task.step("paid", lambda: gather(work("paid", 0.05)), once=True), ask(task))

    with closing(asyncio.new_event_loop()) as loop:
        agent.task(
            lambda task: (asyncio.run if runner == "asyncio.run" else loop.run_until_complete)(both(task))
        )
        assert finch.task("go").answer("formal").data == [["paid"], "formal"]
    assert ran == ["paid began", "paid ended"]


def test_once_steps_whose_functions_only_return_coroutines_run_side_by_side(finch, agent, work):
    agent.task(lambda task: gather_later(task, work))
    assert finch.task("go").data == ["a", "b"]


async def gather_later(task, work):
    return await gather(*(task.step(name, lambda each=name: work(each), once=True) for name in "ab"))


def test_a_plain_once_step_in_one_branch_does_not_keep_another_from_its_answer(finch, agent, work, impatient):
    async def buy(task):
        return task.step("pay", str, await task.step("quote", work, "$5", 0.01), once=True)

    async def ask(task):
        return task.ask("name", "Whose name?").text

    agent.task(lambda task: gather(buy(task), ask(task)))
    assert finch.task("go").answer("Ann").data == ["$5", "Ann"]


def test_a_branch_may_block_its_loop_on_a_step_in_another_loop(finch, agent, work):
    async def branch(task, name):
        await task.step(name, work, name, 0.01)
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, task.step(name.upper(), work, name.upper())).result(30)

    agent.task(lambda task: gather(branch(task, "a"), branch(task, "b")))
    assert finch.task("go").data == ["A", "B"]


def test_two_branches_ask_one_after_the_other(finch, agent, together):
    async def ask(task, name):
        return task.ask(name, f"{name}?").text

    agent.task(lambda task: together(ask(task, "a"), ask(task, "b")))
    assert finch.task("go").answer("1").answer("2").data == ["1", "2"]


def test_two_branches_wait_side_by_side(finch, agent, together):
    results = {"a": iter([None, None, "A"]), "b": iter([None, None, "B"])}

    async def check(name):
        return next(results[name])

    agent.task(lambda task: together(*(task.wait_for(name, check, name, every=10) for name in results)))
    assert finch.task("go", seconds=25).data == ["A", "B"]


@pytest.mark.parametrize("together", [gather, task_group])
def test_busy_in_one_step_lets_the_others_finish(finch, agent, together, work, ran):
    tries = []

    async def throttled():
        tries.append("try")
        if len(tries) == 1:
            raise Busy
        return "through"

    @agent.task
    async def job(task):
        return await together(task.step("paid", work, "paid", 0.05, once=True), task.step("b", throttled))

    assert (finch.task("go").data, ran) == (["paid", "through"], ["paid began", "paid ended"])


def test_busy_that_a_branch_raises_itself_lets_the_others_finish(finch, agent, work, ran):
    refusals = [Busy()]

    async def throttled():
        await asyncio.sleep(0.01)
        if refusals:
            raise refusals.pop()
        return "through"

    agent.task(lambda task: gather(task.step("paid", work, "paid", 0.05, once=True), throttled()))
    assert (finch.task("go").data, ran) == (["paid", "through"], ["paid began", "paid ended"])


@pytest.mark.parametrize("together", [gather, task_group])
def test_fail_in_one_branch_reaches_the_buyer_and_stops_the_others(finch, agent, together, work, ran):
    async def refuse():
        await asyncio.sleep(0.01)
        raise Fail("refused")

    agent.task(lambda task: together(task.step("long", work, "long", 60), task.step("b", refuse)))
    assert (finch.task("go").error.code, ran) == ("refused", ["long began"])


def test_a_step_is_awaited_exactly_when_its_function_is_async(finch, agent, work):
    class Client:
        async def __call__(self):
            return "object"

    @agent.task
    async def job(task):
        return [
            task.step("plain", str, "plain"),
            await task.step("lambda", lambda: work("lambda")),
            await task.step("object", Client()),
            await asyncio.to_thread(task.step, "thread", str, "thread"),
        ]

    assert finch.task("go").data == ["plain", "lambda", "object", "thread"]


def test_a_timeout_round_a_step_stops_it(finch, agent, work, ran):
    @agent.task
    async def job(task):
        try:
            async with asyncio.timeout(0.05):
                return await task.step("slow", work, "slow", 60)
        except TimeoutError:
            return "gave up"

    assert (finch.task("go").text, ran) == ("gave up", ["slow began"])


def test_a_step_that_is_never_awaited_says_how_to_mend_it(finch, agent, work):
    agent.task(lambda task: f"Here it is: {task.step('write', work, 'x')}")
    with pytest.raises(Misuse, match=r"'write' is async but was never awaited.*await task\.step"):
        finch.task("go")


def test_a_pause_before_a_step_is_awaited_warns_of_nothing(finch, agent, work, recwarn):
    @agent.task
    async def job(task):
        later = task.step("write", work, "written")
        task.sleep("nap", 1)
        return await later

    assert finch.task("go").text == "written"
    gc.collect()
    assert not [warning for warning in recwarn if "never awaited" in str(warning.message)]


def test_a_pause_inside_an_async_step_is_an_error(finch, agent):
    async def ask(task):
        return task.ask("q", "Why?").text

    agent.task(lambda task: task.step("a", ask, task))
    with pytest.raises(Misuse, match="a step cannot pause"):
        finch.task("go")


def test_one_loop_serves_every_call_and_is_drained_after_each(finch, agent):
    loops, strays = [], []

    @agent.conversation
    async def chat(turn):
        loops.append(asyncio.get_running_loop())
        strays.append(asyncio.create_task(asyncio.sleep(60)))
        return "done"

    finch.conversation("one").answer("two")
    assert loops[0] is loops[1]
    assert all(stray.cancelled() for stray in strays)
