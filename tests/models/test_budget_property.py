"""Random orders under a budget, against a maker that keeps its own account of what it has charged."""

import asyncio
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from finch_agent import Agent
from tests.long import long_except
from tests.models.calling import body
from tests.world import World

# Only the prompt costs, so an estimate of a lost try is exact, and every figure below can be too.
USD_A_TOKEN, FEWEST, MOST = 0.001, 100, 300
FREE, CHARGED = ("429", "500", "refused"), ("timeout", "half", "dropped", "crash")
ANYTHING = {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}
URL, MAX_CRASHES = "http://model.test/v1/chat/completions", 2


class Maker:
    def __init__(self, chance, world):
        self.charged, self.fates, self.askers = 0.0, [], {}
        self._chance, self._world, self._lock = chance, world, threading.Lock()
        self._trouble = chance.choice([0.1, 0.3, 0.5])

    def answer(self, request):
        prompt = json.loads(request.content)["messages"][0]["content"]
        tokens, fate = (len(prompt) + len("user") + len("m")) // 4, self._fate(prompt)
        with self._lock:
            self.charged += 0 if fate in FREE else tokens * USD_A_TOKEN
        if fate == "refused":
            raise httpx.ConnectError("Refused")
        if fate == "timeout":
            raise httpx.ReadTimeout("Timed out")
        if fate in FREE:
            return httpx.Response(int(fate))
        if fate == "dropped":
            self.askers[prompt].cancel()
            return None
        for process in self._world.processes if fate == "crash" else ():
            process.dead |= process.busy
        whole = json.dumps({"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": tokens}})
        return httpx.Response(200, text=whole[:30] if fate == "half" else whole)

    async def answer_async(self, request):
        response = self.answer(request)
        for _ in range(self._chance.randrange(4)):
            await asyncio.sleep(0)
        if response is None:  # a run that is pausing waits for it all the same
            await asyncio.sleep(0.1)
            raise httpx.ReadTimeout("Timed out")
        return response

    def _fate(self, prompt):
        with self._lock:
            fate = self._chance.choice(FREE + CHARGED) if self._chance.random() < self._trouble else "whole"
            cannot_crash = not self._world.processes or self.fates.count("crash") == MAX_CRASHES
            if (fate == "dropped" and prompt not in self.askers) or (fate == "crash" and cannot_crash):
                fate = "whole"
            self.fates.append(fate)
            return fate


class Order:
    """Stages of calls. Each stage is one call, a `gather` or a pool of threads, in a step or not."""

    def __init__(self, chance, maker):
        self._maker, self.spent = maker, None
        self._stages = []
        for stage in range(chance.randint(1, 4)):
            sizes = [chance.randint(FEWEST, MOST) for _ in range(chance.choice([1, 3, 12]))]
            prompts = [f"{stage} {n} ".ljust(4 * size - 5, ".") for n, size in enumerate(sizes)]
            self._stages.append((chance.choice([self._gather, self._pool]), prompts, chance.random() < 0.3))
        self.budget = round(chance.uniform(0.1, 6), 2)

    def __call__(self, order):
        for number, (make, prompts, in_a_step) in enumerate(self._stages):
            if in_a_step and hasattr(order, "step"):
                order.step(f"stage-{number}", make, prompts)
            else:
                make(prompts)
        self.spent = getattr(order, "spent", None)
        return {"done": True}

    def _pool(self, prompts):
        def ask(prompt):
            with suppress(httpx.HTTPError):
                client.post(URL, json=body(prompt))

        transport = httpx.MockTransport(self._maker.answer)
        with httpx.Client(transport=transport) as client, ThreadPoolExecutor(6) as pool:
            list(pool.map(ask, prompts))

    def _gather(self, prompts):
        async def ask(client, prompt):
            self._maker.askers[prompt] = asyncio.current_task()
            with suppress(httpx.HTTPError, asyncio.CancelledError):
                await client.post(URL, json=body(prompt))

        async def gather():
            async with httpx.AsyncClient(transport=httpx.MockTransport(self._maker.answer_async)) as client:
                endings = await asyncio.gather(
                    *(ask(client, each) for each in prompts), return_exceptions=True
                )
            for error in filter(None, endings):
                raise error

        asyncio.run(gather())


def one_call_at_a_time(world):
    """moto is not safe for threads."""
    carry, lock = world.carry, threading.RLock()

    def locked(call, perform):
        with lock:
            return carry(call, perform)

    world.carry = locked


def serve(mode, world, finch):
    """The code of the order's error, if it has one."""
    if mode == "direct":
        return getattr(finch.direct({}).error, "code", None)
    if mode == "task":
        return world.ending(world.start()).get("error", {}).get("code")
    order = world.finch.order("conversation", seconds=600)
    while (reply := world.dispatch(order)).status != 200:
        world.clock.sleep(30)
    return reply.json.get("error", {}).get("code")


@pytest.mark.parametrize("number", long_except(range(60), *range(10)))
@pytest.mark.parametrize("mode", ["task", "conversation", "direct"])
def test_an_order_ends_within_one_call_of_its_budget_and_counts_each_try_once(finch, seed, mode, number):
    chance = random.Random(f"{seed} {mode} {number}")
    finch.agent = agent = Agent(prices={"m": (USD_A_TOKEN * 1e6, 0)})
    with World(agent, eager=False, wait_seconds=chance.choice([0, 600])) as world:
        one_call_at_a_time(world)
        order = Order(chance, maker := Maker(chance, world))
        options = ANYTHING if mode == "direct" else {}
        getattr(agent, mode)(budget=order.budget, **options)(lambda given: order(given))
        code = serve(mode, world, finch)
        stored = sum(json.loads(item["facts"]).get("usd") or 0 for item in world.items() if "facts" in item)

    # Nobody knows how the other tries that were out at a crash ended, so they count even if they were free.
    writes = [call.mentions('"state":"started"') for call in world.calls if call.mentions('"kind":"model"')]
    crashes = maker.fates.count("crash")
    unknown = crashes and writes.count(True) - writes.count(False) - crashes
    least, most = maker.charged - 1e-9, maker.charged + unknown * MOST * USD_A_TOKEN + 1e-9
    assert maker.charged < order.budget + MOST * USD_A_TOKEN, maker.fates
    assert code is None or (code == "over_budget" and most >= order.budget), maker.fates
    if mode != "direct":
        assert least <= stored <= most, maker.fates
        assert code or order.spent == pytest.approx(stored), maker.fates
