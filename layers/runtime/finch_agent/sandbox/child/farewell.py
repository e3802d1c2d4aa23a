"""Has the agent's libraries send what they have buffered, as they would at the end of any program."""

import atexit
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from finch_agent.layer import is_the_agents


@contextmanager
def sparing_what_is_shared() -> Iterator[None]:
    """Round an import. What it arranges to destroy at exit is still needed by the next order."""

    def register(hook: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Callable[..., Any]:
        is_own = is_the_agents(sys._getframe(1).f_globals.get("__file__"))
        return hook if is_own else real(hook, *arguments, **keywords)

    hooks: Any = atexit
    real, hooks.register = atexit.register, register
    try:
        yield
    finally:
        hooks.register = real
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False


def flush() -> None:
    with suppress(Exception):  # LangSmith waits for the main thread's end instead
        sys.modules["langsmith.run_trees"]._CLIENT.flush()
    atexit._run_exitfuncs()
