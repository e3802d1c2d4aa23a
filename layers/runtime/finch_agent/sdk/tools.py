"""What a framework's tools need: to be saved, to ask the buyer, and to find their task.

A framework hands a tool's exception to the model and goes on. So what must end the run leaves here as a
Pause, which is no Exception, and is noted on the run in case even that is caught.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, overload

from finch_agent.adapters.steps import check_retries, refuse_inside_step
from finch_agent.adapters.tools import Tool
from finch_agent.durable.identity import digest
from finch_agent.durable.outcomes import Asked, stop_for, unwrapped
from finch_agent.durable.perform import perform
from finch_agent.durable.run import Run
from finch_agent.errors import Misuse
from finch_agent.protocol.documents import compact
from finch_agent.sdk.task import Task

F = TypeVar("F", bound=Callable[..., Any])

NO_ANSWER = "Nobody can answer now. Use your judgement, and go on."


def current_task() -> Task:
    """The task that is running, from any thread."""
    if isinstance(task := getattr(Run.current(), "context", None), Task):
        return task
    raise Misuse("current_task() works only while an @agent.task or @agent.generation handler runs.")


def ask_buyer(question: str) -> str:
    """Ask the buyer a question, and wait for the answer. Use it only when you cannot go on without them.

    Args:
        question: One clear question, in the buyer's language.
    """
    if not isinstance(question, str) or not question.strip():
        raise ValueError("The question is blank.")  # the model's mistake, which it can mend
    if (run := Run.current()) is None:
        raise Misuse("ask_buyer works only while a task, generation or conversation handler runs.")
    with _holding(run):
        if (context := run.context) is None:
            raise Misuse("A Direct API call has no buyer to ask. Do not give its model ask_buyer.")
        refuse_inside_step("ask_buyer")
        if context.contract_test:
            return NO_ANSWER
        name = f"question-{digest({'question': question})}"
        if not isinstance(context, Task):
            run.halt(Asked({name: question}))
        with run.ledger.lock:
            context._asked[name] = number = context._asked[name] + 1
        answer = context.ask(f"{name}-{number}", question)
    parts = [compact(each).decode() for each in answer.data]
    parts += [f"[attached: {file.media_type}]" for file in answer.files]
    return "\n".join(filter(None, [answer.text, *parts]))


@overload
def saved(function: F, /) -> F: ...
@overload
def saved(*, once: bool = False, retries: int = 0) -> Callable[[F], F]: ...
def saved(function: Callable[..., Any] | None = None, /, *, once: bool = False, retries: int = 0) -> Any:
    """Make a function a step whenever a task calls it. Put this under a framework's own decorator.

    A call is known by its arguments, and by how often the task has made that same call. Its result or its
    error is saved. `once` and `retries` are as for `task.step`.
    """
    check_retries(retries, once)
    if function is None:
        return partial(saved, once=once, retries=retries)
    tool = Tool(function, once, retries)

    async def awaited(*arguments: Any, **keywords: Any) -> Any:
        if (run := Run.current()) is None:
            return await function(*arguments, **keywords)
        with _holding(run):
            return await perform(run, tool.call(run, arguments, keywords))

    def plain(*arguments: Any, **keywords: Any) -> Any:
        if (run := Run.current()) is None:
            return function(*arguments, **keywords)
        with _holding(run):
            result = perform(run, tool.call(run, arguments, keywords))
        return _held(run, result) if inspect.iscoroutine(result) else result

    return wraps(function)(awaited if tool.is_async else plain)


async def _held(run: Run, result: Any) -> Any:
    """A decorator under @saved has hidden that the function is async."""
    with _holding(run):
        return await result


@contextmanager
def _holding(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if stop := stop_for(unwrapped(error)):
            run.halt(stop)
        raise
