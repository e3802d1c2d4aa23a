"""A program as a real handler. It is written once, as coroutines: in sync code they never suspend."""

import asyncio
import json
import random
import secrets
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, nullcontext, suppress
from contextvars import copy_context
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import httpx

from finch_agent import Agent, Busy, saved
from finch_agent.durable.branches import here, out_of_sight
from tests.engine import programs, services
from tests.engine.programs import (
    Attach,
    Bare,
    Model,
    Parallel,
    Place,
    Queue,
    Reading,
    Request,
    Step,
    Tool,
    Trip,
    Wait,
    Whim,
    Write,
)
from tests.models.calling import PRICES, body, said

URL = "http://model.test/v1/chat/completions"
POLICIES = {"flaky": {"retries": 2}, "book": {"once": True}, "book_when_free": {"once": True}}
SOURCES = {
    "uuid4": lambda: uuid.uuid4().int,
    "random": lambda: random.getrandbits(64),
    "now": lambda: f"{datetime.now(UTC):%d%H%M%S%f}",
    "time": lambda: round(time.time() * 10**6),
}
BLOCK = 64


class Tripped(Exception):
    pass


def at_once(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("sync code awaited something")


def both(name, work, **policy):
    """`work(awaits, argument)` as a sync and an async @saved function."""

    def blocking(argument):
        return at_once(work(False, argument))

    async def awaited(argument):
        return await work(True, argument)

    for function in (blocking, awaited):
        function.__name__ = function.__qualname__ = f"{name}_{function.__name__}"
    return saved(**policy)(blocking), saved(**policy)(awaited)


class Handler:
    """For one run. All that it does to the world goes through `process`, which refuses once it is dead."""

    def __init__(self, program, awaits, process):
        self._process, self._task, self._session, self._loop = process, None, None, None
        self.agent = Agent(prices=PRICES, mcp_rebuild={"basket": services.REBUILT, "shop": []})
        self.pool = ThreadPoolExecutor(1000)  # it lends threads that were born in other steps
        self._tools = {
            name: both(name, partial(self._tool, name), **POLICIES.get(name, {})) for name in programs.TOOLS
        }

        async def awaited(task, awaits=True):
            self._task = task
            async with AsyncExitStack() as stack:
                await self._connect(program, stack, awaits)
                reply = await self._block(program, Place(), "", False, awaits)
                basket = await self._use("session", "contents", {}, awaits) if self._session else "{}"
            folder = {path.name: path.read_text().replace(" ", "") for path in task.tmp.iterdir()}
            return reply + json.dumps(folder, sort_keys=True) + basket

        self.agent.task(awaited if awaits else lambda task: at_once(awaited(task, False)))

    async def _connect(self, program, stack, awaits):
        parts = list(programs.parts(program))
        if not any(map(programs.uses_the_session, parts)):
            return
        if awaits and not any(getattr(part, "blocking", False) for part in parts):  # it would block its reply
            self._session = await stack.enter_async_context(services.session(self._process, "basket"))
            self._loop = asyncio.get_running_loop()
        else:
            self._session, self._loop = stack.enter_context(
                services.session_in_a_thread(self._process, "basket")
            )

    async def _block(self, block, place, last, retried, awaits):
        results = []
        for index, part in enumerate(block):
            with self._process.blocking() if awaits and getattr(part, "blocking", False) else nullcontext():
                results.append(result := await self._part(part, place.at(index), last, retried, awaits))
            if programs.is_handed_on(part):
                # A reply inside a step is not saved, so it is another in the next try.
                is_unsaved = isinstance(part, Model | Request) and place.in_step
                last = programs.plain(result) if is_unsaved else result
        return f"[{' '.join(results)}]"

    async def _part(self, part, place, last, retried, awaits):
        process, task = self._process, self._task
        if isinstance(part, Step | Queue) and not place.key:
            place = replace(place, key=str(uuid.uuid4()) if programs.has_a_key(part.body) else "")
        match part:
            case Tool(name, argument, blocking):
                awaits &= not blocking
                try:
                    result = self._tools[name][awaits](words := place.words(argument, last))
                    result = await result if awaits else result
                except LookupError as error:
                    result = error.args[0]
                return process.got(place, result, f"{name}({words})")
            case Model(argument):
                result = await self._ask_model(words := place.words(argument, last), place, awaits)
                return process.got(place, result, f"model({words})", is_saved=not place.in_step)
            case Request():
                label = place.label(part, last)
                result = await self._request(part, label, place, awaits and not part.blocking)
                return process.got(place, result, label, is_saved=not place.in_step)
            case Write(how, name, into, unseen):
                name, line = place.folder + name, f"<{place.path}>"
                if into == "basket":
                    text = await self._use("session", how, {"name": name, "line": line}, awaits)
                else:
                    with out_of_sight() if unseen else nullcontext():
                        text = self._write(task.tmp / name, how, line)
                return "-" if how == "ensure" else text
            case Reading(source):
                return process.read(place, f"id@{SOURCES[source]()}")
            case Bare(way, block):
                tool = partial(self._block, block, place, last, retried)
                return "".join(await self._together(way, [tool], awaits))
            case Wait("ask", argument):
                answer = task.ask(place.path, f"<{(words := place.words(argument, last))}>").text
                return process.got(place, answer, f"yes({words})")
            case Wait("wait_for"):
                found = await self._call(task.wait_for, place, partial(self._check, place), awaits, every=1)
                return process.got(place, found, f"found({place.path})")
            case Wait(how):
                task.sleep(place.path, 1 if how == "sleep" else 5)
            case Attach(name):
                task.attach(f"{place.folder}{name}.txt", content := process.numbered(f"file({place.path})"))
                return content
            case Trip(times) if process.happens(place.path, times):
                await self._process.linger(awaits)
                raise Tripped(place.path)
            case Whim():
                return process.numbered("-")
            case Step():
                result = await self._step(part, place, last, retried, awaits and not part.blocking)
                return process.got(place, result)
            case Parallel(way, branches):
                given = place.hands_on(last), retried
                jobs = [
                    partial(self._block, each, place.branch(n), *given) for n, each in enumerate(branches)
                ]
                return "".join(await self._together(way, jobs, awaits))
            case Queue(way, items, block):
                waiting, results = deque(enumerate(items)), {}

                async def worker(awaits):
                    while waiting:
                        item = waiting.popleft()
                        results[item] = await self._block(block, place.taking(*item), "", retried, awaits)

                await self._together(way, [worker, worker], awaits)
                return "".join(results[item] for item in enumerate(items))
        return "-"

    async def _step(self, step, place, last, retried, awaits):
        async def work(awaits, _=None):
            result = self._process.begin(f"{step.policy}({place.path})", effect=step.policy == "once")
            self._process.send(last)
            inside = step.policy == "retries" or (retried and step.policy != "once")
            inner = await self._block(step.body, place.inside(), place.hands_on(last), inside, awaits)
            await self._process.linger(awaits)
            return inner + result

        if step.policy == "tool":
            result = both("nested", work)[awaits](place.path)
            return await result if awaits else result
        # The outermost outlasts every error. Those inside it may run out of tries, and get more from it.
        trips = sum(part.times for part in programs.parts(step.body) if isinstance(part, Trip))
        queues = any(isinstance(part, Queue) for part in programs.parts(step.body))
        retries = (1 if retried else 1 + trips * (3 if queues else 1)) * (step.policy == "retries")
        return await self._call(
            self._task.step, place, work, awaits, once=step.policy == "once", retries=retries
        )

    async def _call(self, method, place, work, awaits, **policy):
        if awaits:
            return await method(place.path, work, True, **policy)
        return method(place.path, lambda: at_once(work(False)), **policy)

    async def _tool(self, name, awaits, argument):
        label = f"{name}({argument})"
        if name in ("flaky", "book_when_free") and self._process.happens(programs.plain(label), 1):
            raise ConnectionResetError if name == "flaky" else Busy
        result = self._process.begin(label, effect=name in programs.EFFECTS)
        self._process.send(label)
        await self._process.linger(awaits)
        if name == "broken":
            raise LookupError(result)
        return result

    async def _check(self, place, awaits):
        await self._process.linger(awaits)
        return None if self._process.happens(place.path, 2) else self._process.begin(f"found({place.path})")

    async def _ask_model(self, words, place, awaits):
        async def reply(_):
            process, label = self._process, f"model({words})"
            if words == "b" and process.happens(label, 1):
                return httpx.Response(429, headers={"retry-after": "2"}, json={"error": {}})
            text = process.numbered(label) if place.in_step else process.begin(label)
            await self._process.linger(awaits)
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 1, "completion_tokens": 1}
            return httpx.Response(200, json={"choices": [choice], "usage": usage})

        if awaits:
            return said(
                await httpx.AsyncClient(transport=httpx.MockTransport(reply)).post(URL, json=body(words))
            )
        transport = httpx.MockTransport(lambda request: at_once(reply(request)))
        return said(httpx.Client(transport=transport).post(URL, json=body(words)))

    async def _request(self, request, label, place, awaits):
        """Over HTTP a key is new in every run, as a client makes one up. A step must be given its key."""
        key, given = None, f"{place.key}/{place.path}"
        if request.route != "http":
            if request.how == "keyed":
                key = given if place.key else str(uuid.uuid4())
            return await self._use(request.route, request.how, {"label": label, "key": key}, awaits)
        if request.how == "keyed":
            key = given if place.in_step else secrets.token_hex(8)
        method, fields = ("GET", "params") if request.how == "read" else ("POST", "json")
        options = {fields: {"label": label}, "headers": {"Idempotency-Key": key} if key else {}}
        shop = partial(services.shop, self._process, awaits)
        transport = httpx.MockTransport(shop if awaits else lambda sent: at_once(shop(sent)))
        client = (httpx.AsyncClient if awaits else httpx.Client)(transport=transport)
        while True:  # the client's own retries
            with suppress(httpx.HTTPError):
                reply = client.request(method, services.SHOP_URL, **options)
                return (await reply if awaits else reply).raise_for_status().text

    async def _use(self, route, tool, arguments, awaits):
        """An MCP call, from any branch."""

        async def in_its_own_session():
            async with services.session(self._process, "shop") as session:
                return await services.use(session, tool, arguments)

        loop = asyncio._get_running_loop()
        if route == "own session":
            if awaits:
                return await in_its_own_session()
            if loop:
                return self.pool.submit(asyncio.run, in_its_own_session()).result()
            return asyncio.run(in_its_own_session())
        call = services.use(self._session, tool, arguments)
        if loop is self._loop:
            return await call
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        return await asyncio.wrap_future(future) if awaits else future.result()

    def _write(self, path, how, line):
        """Returns the file's text. Spaces give it a new size, since the clock that stamps it is not ours."""
        if (step := here().inside) and not step.working:  # its try has failed, so it would race the next
            return "-"
        size = BLOCK * int(self._process.numbered("").lstrip("@"))
        text = path.read_text() if path.exists() else ""
        if how != "ensure" or line not in text:
            with path.open("w" if how == "write" else "a") as file:
                file.write(line.ljust(size - file.tell()))
            self._process.tell(f"{how}s {line} to {path.name}")
        return path.read_text().replace(" ", "")

    async def _together(self, way, jobs, awaits):
        if way in ("gather", "task group"):
            if awaits:
                return await _in_tasks(way, jobs)
            if not asyncio._get_running_loop():
                return asyncio.run(_in_tasks(way, jobs))
        jobs = [lambda job=job: at_once(job(False)) for job in jobs]
        if awaits:  # as asyncio.to_thread does
            hand_over = partial(asyncio.get_running_loop().run_in_executor, self.pool)
            return await asyncio.gather(*(hand_over(copy_context().run, job) for job in jobs))
        if way == "threads":
            return _in_threads(jobs)
        if way == "shared pool":
            return [future.result() for future in [self.pool.submit(job) for job in jobs]]
        with ThreadPoolExecutor(2 if way == "small pool" else 3) as pool:
            return list(pool.map(lambda job: job(), jobs))


async def _in_tasks(way, jobs):
    if way == "gather":
        return await asyncio.gather(*(job(True) for job in jobs))
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job(True)) for job in jobs]
    return [task.result() for task in tasks]


def _in_threads(jobs):
    results, errors = {}, []

    def run(index):
        try:
            results[index] = jobs[index]()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=(index,)) for index in range(len(jobs))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(jobs))]
