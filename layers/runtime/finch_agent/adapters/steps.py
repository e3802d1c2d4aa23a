"""What a handler names itself: steps, waits, sleeps and questions."""

import inspect
import json
import math
from contextlib import suppress
from functools import partial
from typing import Any

from finch_agent.durable.branches import here
from finch_agent.durable.call import Call, Codec
from finch_agent.durable.codecs.classes import name_of
from finch_agent.durable.codecs.values import Values, declared
from finch_agent.durable.divergence import diverged
from finch_agent.durable.identity import Reader
from finch_agent.durable.outcomes import Asked, failed
from finch_agent.durable.row import Kind, Row
from finch_agent.durable.run import Run
from finch_agent.errors import Misuse, check_name

STEP_SECONDS = 13 * 60


def step(args: tuple[Any, ...], kwargs: dict[str, Any], returns: Any, once: bool, retries: int) -> Call:
    call = _named(args, kwargs, "fn", returns)
    call.effect, call.retries, call.needs = bool(once), check_retries(retries, once), STEP_SECONDS
    # A `once` step's error keeps what JSON cannot, such as a response, for as long as its run lasts.
    call.keeps_errors, call.raises_copy = bool(once or retries), not once
    if once:
        call.tool, call.content = _identity(call.work, call.key)
    return call


def poll(args: tuple[Any, ...], kwargs: dict[str, Any], returns: Any, every: object) -> Call:
    refuse_inside_step("task.wait_for")
    call = _named(args, kwargs, "check", returns)
    call.every = max(1, read_seconds(every, "every"))
    return call


def sleep(name: object, seconds: object) -> Call:
    refuse_inside_step("task.sleep")
    name, lasts = check_name(name, "A sleep's name"), read_seconds(seconds, "seconds")
    return Call(Kind.SLEEP, name, f"sleep:{name}", lasts=lasts, needs=0)


def question(run: Run, questions: dict[str, str], timeout: object) -> Call:
    """Its result is the answer's content parts, or None if the question timed out."""
    # The key is stored as text, which cannot hold a lone surrogate.
    name = ", ".join(sorted(questions)).encode(errors="backslashreplace").decode()
    seconds = None if timeout is None else read_seconds(timeout, "timeout")
    asked = Asked(questions, f"question:{name}", seconds)
    return Call(Kind.QUESTION, name, asked.name, codec=_Answer(run, asked), asks=asked, costly=True, needs=0)


class _Answer(Codec):
    def __init__(self, run: Run, asked: Asked) -> None:
        self._run, self._questions = run, asked.questions

    def load(self, row: Row, data: bytes) -> Any:
        shown = json.loads(self._run.load(row.question))["questions"] if row.question else []
        if shown and (seen := {each["id"]: each["question"] for each in shown}) != self._questions:
            why = f"The buyer answered {seen!r:.300}, but a replay asks {self._questions!r:.300}."
            self._run.halt(failed(diverged(why)))
        return None if row.timed_out else json.loads(data)


def check_retries(retries: object, once: bool) -> int:
    if type(retries) is not int or retries < 0:
        raise Misuse(f"retries= takes a whole number of further tries, such as 3, not {retries!r}.")
    if retries and once:
        raise Misuse("once=True runs at most once, so it takes no retries=. Raise Busy if nothing happened.")
    return retries


def refuse_inside_step(what: str) -> None:
    if step := here().step:
        raise Misuse(
            f"{what} was called inside the step {step.row.name!r}, but a step cannot pause. "
            "Call it from the handler, and pass the result to the step."
        )


def read_seconds(value: object, what: str) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise Misuse(f"{what} must be a number of seconds, not {value!r}")
    return max(0, value)


def _named(args: tuple[Any, ...], kwargs: dict[str, Any], called: str, returns: Any) -> Call:
    """The name and the function may come as keywords. If they do not, those keywords are the function's."""
    name = check_name(args[0] if args else kwargs.pop("name", None), "A step's name")
    function = args[1] if len(args) > 1 else kwargs.pop(called, None)
    if not callable(function):
        raise Misuse(f"The step {name!r} needs a function: write (name, fn, x), not (name, fn(x)).")
    work, key = partial(function, *args[2:], **kwargs), f"step:{name}"
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return Call(Kind.STEP, name, key, work, Values(name, declared(returns)), is_async, writes=True)


def _identity(work: Any, key: str) -> tuple[str, str]:
    """An effect's function, and what makes another step the same call: its arguments, or else its name."""
    tool = name_of(work.func if hasattr(work.func, "__qualname__") else type(work.func))
    if tool.endswith("<lambda>"):
        return f"{tool}:{work.func.__code__.co_firstlineno}", key
    with suppress(Exception):
        if not getattr(work.func, "__closure__", None):
            given = {"self": getattr(work.func, "__self__", work.func), "given": [work.args, work.keywords]}
            return tool, f"{tool}:{Reader({}, '').digests(given, ())[0]}"
    return tool, key
