"""Call agent code, `def` or `async def`."""

import inspect
from collections.abc import Callable
from typing import Any, cast

from finch_agent.durable.outcomes import unwrapped
from finch_agent.durable.ports import Host
from finch_agent.durable.stopping import Stopping


def call(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        from finch_agent.durable.loop import drive

        # A health check is in no run, and nothing stops it.
        return drive(result, Stopping.active or Stopping(cast(Host, None), durable=False))
    except BaseExceptionGroup as group:
        error = unwrapped(group)
    raise error
