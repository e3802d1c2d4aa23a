"""A durable task."""

from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar, overload

from finch_agent.adapters import steps
from finch_agent.durable.perform import perform
from finch_agent.durable.run import Run
from finch_agent.errors import Misuse
from finch_agent.protocol.content import read_content
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.sdk.context import Context
from finch_agent.sdk.files import File
from finch_agent.sdk.questions import Answer, read_questions

T = TypeVar("T")


class Task(Context):
    """What an `@agent.task` or `@agent.generation` handler is given.

    After a crash or a long wait the handler starts again from the top, and finished steps return their saved
    result.
    """

    def __init__(self, dispatch: Dispatch, run: Run, tmp: str) -> None:
        super().__init__(dispatch, run, tmp)
        self._asked = Counter[str]()  # how often ask_buyer has had each question

    @property
    def started_at(self) -> datetime:
        """When the order came, in UTC."""
        return datetime.fromtimestamp(self._run.host.started_at, UTC)

    @overload
    def step(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]],
        /,
        *args: Any,
        once: bool = ...,
        returns: Any = ...,
        retries: int = ...,
        **kwargs: Any,
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def step(
        self,
        name: str,
        fn: Callable[..., T],
        /,
        *args: Any,
        once: bool = ...,
        returns: Any = ...,
        retries: int = ...,
        **kwargs: Any,
    ) -> T: ...
    @overload
    def step(self, /, name: str, *, fn: Callable[..., Any], **kwargs: Any) -> Any: ...
    def step(
        self, /, *args: Any, once: bool = False, returns: Any = None, retries: int = 0, **kwargs: Any
    ) -> Any:
        """Run `fn(*args, **kwargs)` and save its result: JSON, bytes, or the type named in `returns`.

        A step runs at least once. With `once=True` it runs at most once, and a doubt fails the task. With
        `retries`, an error is followed by so many more tries. Await it exactly when `fn` is async.
        """
        with self._run.strictly():
            call = steps.step(args, kwargs, returns, once, retries)
        return perform(self._run, call)

    @overload
    def wait_for(
        self,
        name: str,
        check: Callable[..., Awaitable[T | None]],
        /,
        *args: Any,
        every: float = ...,
        returns: Any = ...,
        **kwargs: Any,
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def wait_for(
        self,
        name: str,
        check: Callable[..., T | None],
        /,
        *args: Any,
        every: float = ...,
        returns: Any = ...,
        **kwargs: Any,
    ) -> T: ...
    @overload
    def wait_for(self, /, name: str, *, check: Callable[..., Any], **kwargs: Any) -> Any: ...
    def wait_for(self, /, *args: Any, every: float = 10, returns: Any = None, **kwargs: Any) -> Any:
        """Call `check(*args, **kwargs)` every so many seconds, until it is not None."""
        with self._run.strictly():
            call = steps.poll(args, kwargs, returns, every)
        return perform(self._run, call)

    def sleep(self, name: str, seconds: float) -> None:
        """Wait. A long sleep pauses the task, so that no Lambda runs."""
        with self._run.strictly():
            call = steps.sleep(name, seconds)
        perform(self._run, call)

    def ask(
        self,
        id: str | Mapping[str, str],
        question: str | None = None,
        *,
        timeout: float | None = None,
        test_answer: str | None = None,
    ) -> Answer:
        """Wait until the buyer answers, or for `timeout` seconds. Ask several with `{id: question, ...}`.

        Nobody can answer Finch's contract test, which gets `test_answer`.
        """
        with (run := self._run).strictly():
            steps.refuse_inside_step("task.ask")
            call = steps.question(run, read_questions(id, question), timeout)
            if not isinstance(test_answer, str | None):
                raise Misuse("test_answer must be one string: a buyer answers all questions in one message.")
            if self.contract_test and call.asks:
                run.refuse_if_stopping()
                run.ledger.claim(call, "")
                return run.halt(call.asks) if test_answer is None else Answer(text=test_answer)
        text, data, files = read_content((parts := perform(run, call)) or [])
        return Answer(text, data, [File(part, run) for part in files], timed_out=parts is None)

    def progress(self, stage: str, percent: float | None = None) -> None:
        """Tell the buyer how far the task is. Without `percent`, the last one stands."""
        with self._run.strictly():
            self._run.progress.report(stage, percent)
