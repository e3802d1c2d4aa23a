"""The process's one event loop. Imported only when agent code is async."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from finch_agent.durable.branches import follow_asyncio
from finch_agent.durable.outcomes import Ended, Pause, stop_for, unwrapped
from finch_agent.durable.stopping import GLANCE_SECONDS, Stopping
from finch_agent.errors import Busy, Canceled

T = TypeVar("T")

DRAIN_SECONDS = 0.3
CLEAN_UP_DRAIN_SECONDS = 20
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


def drive(handler: Awaitable[T], run: Stopping) -> T:
    loop = _loop()
    follow_asyncio()
    # Not by create_task, which would make the handler a branch.
    task = asyncio.Task(_settle(handler, run), loop=loop)
    try:
        run.cancel_handler = partial(loop.call_soon_threadsafe, task.cancel)
        run.on_stop = partial(_on_stop, run, task)
        return loop.run_until_complete(task)
    finally:
        run.cancel_handler = run.on_stop = None
        _drain(run)


def _on_stop(run: Stopping, handler: asyncio.Future[Any]) -> None:
    """A pause in a framework's background task may never reach the handler, which would wait for good."""
    loop = handler.get_loop()

    def look(was_still: bool) -> None:
        if handler.done() or run.on_stop is None or isinstance(run.stop, Ended):
            return
        if was_still and not run.tries:
            handler.cancel()
        else:
            loop.call_later(STRANDED_SECONDS, look, not run.tries)

    if asyncio._get_running_loop() is not loop or asyncio.current_task() is not handler:
        loop.call_soon_threadsafe(look, False)


async def _settle(handler: Awaitable[T], run: Stopping) -> T:
    """When one branch pauses the task, the steps that other branches have begun finish and are saved."""
    try:
        return await _interruptible(handler, run)
    except BaseException as error:
        if isinstance(meant := unwrapped(error), Busy) and (stop := stop_for(meant)):
            run.note(stop)
        if run.stop or isinstance(error, Canceled | Exception | BaseExceptionGroup):
            await landing(run)
        raise


async def landing(run: Stopping) -> None:
    while run.awaited:
        await asyncio.sleep(GLANCE_SECONDS)


async def catch_up(run: Any) -> None:
    """Before Canceled reaches a clean-up, the other branches get the saved results that it must undo."""
    seen, loop = None, asyncio.get_running_loop()
    while seen != (seen := (len(run.ledger.claimed), len(run.ledger.returned))) or any(
        line.waiting for place, line in list(run.lines.items()) if place[-1] is loop
    ):
        await asyncio.sleep(4 * GLANCE_SECONDS)


@types.coroutine
def _interruptible(handler: Awaitable[T], run: Stopping) -> Generator[Any, Any, T]:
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
        except GeneratorExit:  # its loop was abandoned, and the collector may have closed the handler already
            steps.close()
            raise
        except BaseException as error:
            if isinstance(error, Pause | asyncio.CancelledError) and run.stop:
                run.on_stop = None  # it has heard, so its `finally` blocks may take their time
            sent = run.ended and run.cancel_handler is None and (run.owed or not run.told)
            run.owed &= not isinstance(error, Canceled | asyncio.CancelledError)
            if ours := sent and isinstance(error, asyncio.CancelledError):
                run.tell()
            if isinstance(error, Canceled | BaseExceptionGroup) and run.told:
                with suppress(asyncio.CancelledError):
                    yield from catch_up(run).__await__()
            resume = partial(steps.throw, _Interruption() if ours else error)


def put_back(loop: Any, seconds: float) -> None:
    """The loop was blocked by a wait that a replay does not have. Its timers must not notice."""
    if isinstance(loop, asyncio.BaseEventLoop):
        lost = vars(loop)["finch_lost"] = vars(loop).get("finch_lost", 0) + seconds
        vars(loop)["time"] = lambda: type(loop).time(loop) - lost


def _drain(run: Stopping) -> None:
    """What is left gets a cancel, and a moment for its `finally` blocks."""
    loop = _loop()
    ends = loop.time() + (CLEAN_UP_DRAIN_SECONDS if run.told else DRAIN_SECONDS)
    try:
        while (tasks := asyncio.all_tasks(loop)) and loop.time() < ends:
            for task in tasks:
                task.cancel()
                task.add_done_callback(lambda task: task.cancelled() or task.exception())
            loop.run_until_complete(asyncio.wait(tasks, timeout=ends - loop.time()))
    finally:
        if asyncio.all_tasks(loop):  # they refuse to end, so their loop never runs again
            _loop.cache_clear()
            if not run.is_last:  # a client that the next run shares must see that its connection is gone
                loop.close()
