"""The driver's async face. Imported only when agent code is async."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from finch_agent.durable.branches import Try, here, hook, standing
from finch_agent.durable.call import Result
from finch_agent.durable.divergence import STILL_SECONDS
from finch_agent.durable.driver import Driver
from finch_agent.durable.finishes import Finishes
from finch_agent.durable.loop import catch_up, landing
from finch_agent.durable.outcomes import Ended
from finch_agent.durable.run import Run
from finch_agent.errors import Canceled

_closing: set[object] = set()  # the loops that run on only so that some calls can finish


async def perform_async(run: Run, driver: Driver, begun: Awaitable[Any] | None = None) -> Any:
    """`begun` is a try that the sync face could not finish."""
    try:
        while True:
            if begun is None:
                await _stand_back(run)
                with closing(driver.prepare(blocking=False)) as sleeps:
                    for each in sleeps:
                        await (asyncio.sleep(each) if isinstance(each, int | float) else each)
                        await _stand_back(run)
            if driver.is_over:
                await _in_turn(run, driver)
                return driver.outcome()
            await _try(run, driver, begun)
            begun = None
    except Canceled:
        with suppress(asyncio.CancelledError):
            await catch_up(run)
        raise
    except asyncio.CancelledError:
        is_ours = isinstance(run.stop, Ended) or (driver.attempt and driver.attempt.interrupted)
        if is_ours and driver.call.saved and not (driver.cleaning or here().sheltered):
            await landing(run)  # a branch that has ordered something hears first, with its result in hand
            run.halt(Ended())
        raise
    finally:
        if not (driver.attempt and driver.attempt.cancel):
            driver.land()
        driver.close()


async def _try(run: Run, driver: Driver, begun: Awaitable[Any] | None) -> None:
    """In a task of its own, since a TaskGroup cancels every branch when one pauses."""

    async def work() -> None:
        try:
            with standing(driver.inside):
                result = Result(await (begun or driver.call.work()))
        except Exception as error:
            result = Result(error=error)
        driver.settle(result)

    if (attempt := driver.attempt) is None:
        return await work()
    task = asyncio.Task(work(), loop=(loop := asyncio.get_running_loop()))
    attempt.loop, attempt.cancel = loop, partial(loop.call_soon_threadsafe, task.cancel)
    run.begin(attempt)
    if run.durable:
        hook(asyncio.Runner, "close", partial(_close, run))
    task.add_done_callback(lambda _: driver.land())
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if isinstance(run.stop, Ended) and driver.call.effect and not (driver.cleaning or here().sheltered):
            # A TaskGroup passes on the cancel that another branch heard. This one needs its result, to undo.
            while not task.done():  # anyio's group cancels again and again
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([task])
            return task.result()
        if attempt not in run.awaited and not task.done():
            task.cancel()
            await asyncio.wait([task])
        if task.done():  # which its callback may have yet to hear
            driver.land()
        raise


def _close(run: Run, close: Callable[[Any], None], runner: Any) -> None:
    """As asyncio.run ends, it cancels whatever is left on its loop."""
    _closing.add(loop := runner._loop)
    try:
        for _ in range(2):  # again for what began meanwhile, but a branch may make calls for ever
            for each in _must_finish(run, loop):
                run.let_finish(each)
    finally:
        _closing.discard(loop)
    close(runner)


def _must_finish(run: Run, loop: object) -> set[Try]:
    tries = {*run.awaited, *(each for each in list(run.tries) if each.sheltered)}
    return {each for each in tries if each.loop and each.loop is loop}


async def _stand_back(run: Run) -> None:
    """A branch that asyncio.run is about to cancel begins no call, which that would cut off.

    It goes on in the end, since it may be a worker that one of the finishing calls is waiting for.
    A run that is stopping refuses the call anyway, and an MCP tool that asked the buyer waits to hear so.
    """
    is_closing = not run.stop and (loop := asyncio.get_running_loop()) in _closing
    if is_closing and _must_finish(run, loop).isdisjoint(here().tries()):
        await asyncio.sleep(STILL_SECONDS)


async def _in_turn(run: Run, driver: Driver) -> None:
    """Hold a result until those that finished before it have come back."""
    row = driver.row
    if not row.finish or isinstance(run.stop, Ended) or (driver.attempt and (run.stop or run.ended)):
        return
    # Each loop has its own line, since one may be blocked until a call on another has come back.
    if (place := (*row.within, asyncio.get_running_loop())) not in run.lines:
        run.lines[place] = Finishes(run.ledger, row.within)
    try:
        await run.lines[place].wait(row)
    except asyncio.CancelledError:
        if not isinstance(run.stop, Ended):  # then its branch needs the result, to undo what it ordered
            raise
