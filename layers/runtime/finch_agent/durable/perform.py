"""The driver's sync face, and the way in for every call."""

import inspect
import time
from contextlib import closing
from typing import Any

from finch_agent.durable.branches import standing
from finch_agent.durable.call import Call, Result
from finch_agent.durable.driver import Driver
from finch_agent.durable.run import Run


def perform(run: Run, call: Call) -> Any:
    """The call's result or, if its work is async, a coroutine for that."""
    if call.is_async:
        return _hand_out(run, call)
    driver, later = Driver(run, call), None
    try:
        while True:
            with closing(driver.prepare(blocking=True)) as sleeps:
                for seconds in sleeps:
                    time.sleep(seconds)
            if driver.is_over:
                return (later := _hand_out(run, call, driver)) if driver.row.awaited else driver.outcome()
            try:
                with standing(driver.inside):
                    result = Result(call.work())
            except Exception as error:
                result = Result(error=error)
            if inspect.isawaitable(result.value):  # as a lambda's may be
                driver.suspend()
                return (later := _hand_out(run, call, driver, result.value))
            driver.settle(result)
    finally:
        if later is None:
            driver.land()
            driver.close()


def _hand_out(run: Run, call: Call, driver: Driver | None = None, begun: Any = None) -> Any:
    from finch_agent.durable.awaiting import perform_async

    async def awaited() -> Any:
        del run.unawaited[number]
        return await perform_async(run, driver or Driver(run, call), begun)

    run.unawaited[number := id(call)] = call.name, (coroutine := awaited())
    return coroutine
