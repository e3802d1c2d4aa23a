"""The process's one event loop. Imported only when agent code is async."""

import asyncio
import math
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import cache, partial
from typing import Any, TypeVar

from finch_agent.sdk.errors import Busy, Canceled
from finch_agent.sdk.replay.finishes import Finishes
from finch_agent.sdk.replay.flights import Flight
from finch_agent.sdk.replay.outcomes import Ended, Pause, stop_for, unwrapped
from finch_agent.sdk.replay.state import Run, sheltered

T = TypeVar("T")

DRAIN_SECONDS = 0.3
CLEAN_UP_DRAIN_SECONDS = 20
GLANCE_SECONDS = 0.005
STRANDED_SECONDS = 0.25


class _Interruption(Canceled, asyncio.CancelledError):
    """Canceled to the handler, and asyncio's own cancel to the libraries that it is waiting in."""


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Kept between runs, since a module-level async client is bound to the loop that it first ran on."""
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(_report)
    return loop


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A pause ends every branch, and the handler need not collect each."""
    if not isinstance(context.get("exception"), Pause | Canceled):
        loop.default_exception_handler(context)


def drive(handler: Awaitable[T], run: Run | None) -> T:
    loop = _loop()
    task = asyncio.ensure_future(_settle(handler, run) if run else handler, loop=loop)
    try:
        if run:
            run.cancel_handler = partial(loop.call_soon_threadsafe, task.cancel)
            run.on_stop = partial(_on_stop, run, task)
        return loop.run_until_complete(task)
    finally:
        if run:
            run.cancel_handler = run.on_stop = None
        _drain(run)


def _on_stop(run: Run, handler: asyncio.Future[Any]) -> None:
    """A pause in a framework's background task may never reach the handler, which would wait for good."""
    loop = handler.get_loop()

    def look(was_still: bool) -> None:
        if handler.done() or run.on_stop is None or isinstance(run.stop, Ended):
            return
        if was_still and not run.flights:
            handler.cancel()
        else:
            loop.call_later(STRANDED_SECONDS, look, not run.flights)

    if asyncio._get_running_loop() is not loop or asyncio.current_task() is not handler:
        loop.call_soon_threadsafe(look, False)


async def _settle(handler: Awaitable[T], run: Run) -> T:
    """When one branch pauses the task, the steps that other branches have begun finish and are saved."""
    try:
        return await _interruptible(handler, run)
    except (Canceled, Exception, BaseExceptionGroup) as error:
        if isinstance(meant := unwrapped(error), Busy) and (stop := stop_for(meant)):
            run.note(stop)
        await _landing(run)
        raise
    except BaseException:
        if run.stop:
            await _landing(run)
        raise


async def _landing(run: Run) -> None:
    while run.awaited:
        await asyncio.sleep(GLANCE_SECONDS)


@types.coroutine
def _interruptible(handler: Awaitable[T], run: Run) -> Generator[Any, Any, T]:
    """Awaits the handler. The cancel that the run sends reaches it as Canceled, wherever it is waiting."""
    steps = handler.__await__()
    resume: Callable[[], Any] = partial(steps.send, None)
    while True:
        try:
            awaited = resume()
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume = partial(steps.send, (yield awaited))
        except BaseException as error:
            if isinstance(error, Pause | asyncio.CancelledError) and run.stop:
                run.on_stop = None  # it has heard, so its `finally` blocks may take their time
            sent = run.ended and run.cancel_handler is None and not run.told
            if ours := sent and isinstance(error, asyncio.CancelledError):
                run.tell()
            resume = partial(steps.throw, _Interruption() if ours else error)


async def protected(run: Run, flight: Flight, step: Coroutine[Any, Any, T]) -> T:
    """A TaskGroup cancels its other tasks when one pauses. That must not cut a paid step short."""
    flight.task = task = asyncio.ensure_future(step)
    flight.cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
    task.add_done_callback(lambda _: run.land(flight))
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    canceled = False
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        canceled = True
        if flight not in run.awaited and not task.done():
            task.cancel()
            await asyncio.wait([task])
        if not sheltered() and (flight.interrupted or isinstance(run.stop, Ended)):
            await _landing(run)  # a branch that has ordered something hears first, with its result in hand
            run.halt(Ended())
        raise
    finally:
        if task.done() and not (canceled or run.stop or run.ended):
            await in_turn(run)


async def in_turn(run: Run, finish: float = math.inf) -> None:
    """Hold a result until those that finished before it have come back."""
    if (scope := run.enclosing()) not in run.lines:
        numbered = (entry for entry in run.saved.values() if "finish" in entry.facts)
        line = Finishes(entry for entry in numbered if tuple(entry.facts["within"]) == scope)
        run.lines.setdefault(scope, line)
    try:
        if not isinstance(run.stop, Ended):
            await run.lines[scope].wait(finish)
    except asyncio.CancelledError:
        if not isinstance(run.stop, Ended):  # then its branch needs the result, to undo what it ordered
            raise


def _drain(run: Run | None) -> None:
    """What is left gets a cancel, and a moment for its `finally` blocks."""
    loop = _loop()
    ends = loop.time() + (CLEAN_UP_DRAIN_SECONDS if run and run.told else DRAIN_SECONDS)
    try:
        while (tasks := asyncio.all_tasks(loop)) and loop.time() < ends:
            for task in tasks:
                task.cancel()
                task.add_done_callback(lambda task: task.cancelled() or task.exception())
            loop.run_until_complete(asyncio.wait(tasks, timeout=ends - loop.time()))
    finally:
        if asyncio.all_tasks(loop):  # they refuse to end, so their loop never runs again
            _loop.cache_clear()
