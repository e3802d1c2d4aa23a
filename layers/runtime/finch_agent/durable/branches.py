"""Where a piece of code stands: which steps it is inside, and in which branch of the handler.

A branch is an asyncio task, a pool's job, or the function that a thread was started for. It is handed its
place by whoever made it, so a pool's thread carries nothing from one job to the next. Its name is the same in
every run: its maker's, its function's, and how many of those its maker had made. Each try of a step starts
the names afresh, so a replay that skips the step shifts none.
"""

import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from types import MethodType
from typing import Any

from finch_agent.durable.outcomes import causes
from finch_agent.durable.row import Attached, Row
from finch_agent.errors import Canceled


@dataclass(eq=False)
class Try:
    """One try of a saved call, from its start until its row is written."""

    row: Row
    caller: "Branch"
    sheltered: bool  # it is an effect or inside one, so a cancel lets it finish
    working: bool = True  # its function has yet to return
    failed: bool = False
    halted: bool = False  # the run was stopped from inside it
    interrupted: bool = False
    loop: Any = None  # these two only if it is async. `cancel` is safe from any thread
    cancel: Callable[[], object] | None = None
    files: dict[str, Attached] = field(default_factory=dict)
    effects: dict[str, "Branch"] = field(default_factory=dict)  # by key: who made each effect inside it
    thread: threading.Thread = field(default_factory=threading.current_thread)
    spawned: int = 0  # how many branches it has made
    ended: int = 0  # and how many of those are over


@dataclass(eq=False, slots=True)
class Branch:
    name: str = ""
    maker: "Branch | None" = None
    inside: Try | None = None
    run: Any = None  # which it may outlive
    cleaning: bool = False  # it was made while its maker cleaned up after a cancel
    foreign: bool = False  # it was made by a thread that the handler did not start
    saved_at: float = 0  # when it last finished a saved call
    alive: bool = True
    given_up: bool = False  # whoever waited for its result has stopped waiting
    calls: set[object] = field(default_factory=set)  # the tries and waits that are under way in it
    made: dict[str, int] = field(default_factory=dict)

    def spawn(self, job: Any) -> "Branch":
        kind = str(getattr(job, "__qualname__", type(job).__name__))
        self.made[kind] = number = self.made.get(kind, 0) + 1
        name = f"{self.name}{zlib.crc32(kind.encode()) % 4096:x}.{number}/"
        if self.inside:
            self.inside.spawned += 1
        return Branch(name, self, self.inside, self.run, self.is_cleaning(), is_foreign(), self.saved_at)

    def lineage(self) -> Iterator["Branch"]:
        """Itself and its makers, up to the start of the step or the handler."""
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.maker

    def tries(self) -> Iterator[Try]:
        """Innermost first."""
        each = self.inside
        while each:
            yield each
            each = each.caller.inside

    @property
    def step(self) -> Try | None:
        return self.inside and next((each for each in self.tries() if each.working), None)

    @property
    def sheltered(self) -> bool:
        return any(each.working and each.row.effect for each in self.tries())

    @property
    def within(self) -> tuple[str, ...]:
        return tuple(each.row.key for each in self.tries() if each.working)[::-1]

    @property
    def stranded(self) -> list[str]:
        """The failed steps that it belongs to, as `gather` leaves its other branches when one raises."""
        return [each.row.key for each in self.tries() if each.failed]

    def give_up(self) -> None:
        """Nobody will get the result of what is under way in it."""
        if not (_root.run and _root.run.stop and self.step is None):  # that is the pause, and a replay will
            self.given_up = True
            unheard.update(self.calls)

    def end(self) -> None:
        self.alive = False
        if self.inside:
            self.inside.ended += 1
        if self.calls:  # they run on in a thread
            self.give_up()

    def is_cleaning(self) -> bool:
        """Asked on the branch itself. A handler that has swallowed Canceled and gone on is not."""
        error = sys.exception()
        if self.cleaning or type(error).__name__ == "CancelledError":
            return True
        return error is not None and any(isinstance(each, Canceled) for each in causes(error))


class _Thread(threading.local):
    job: Branch | None = None  # if it is a pool's


_HERE: ContextVar[Branch] = ContextVar("finch_branch")
# Set while nothing that crosses the edge is a call: in the engine's own work, and beneath an adapter.
unseen = ContextVar("finch_unseen", default=False)
_thread = _Thread()
_root = Branch()  # for a thread that nobody has handed a place
unheard: set[Any] = set()  # those of `Branch.calls` that have been given up on
_unhooks: dict[str, Callable[[], None]] = {}


def here() -> Branch:
    branch, job = _HERE.get(_root), _thread.job
    # A job may run in a copy of its maker's context, as those of asyncio.to_thread do.
    return job if job and branch in job.lineage() else branch


def is_foreign() -> bool:
    """Whether this code was set going by anything but a handler."""
    return (branch := here()).foreign or (branch is _root and _HERE.get(None) is None)


@contextmanager
def standing(branch: Branch) -> Iterator[None]:
    token = _HERE.set(branch)
    try:
        yield
    finally:
        with suppress(ValueError):  # a coroutine that is dropped unfinished is closed in another context
            _HERE.reset(token)


@contextmanager
def out_of_sight() -> Iterator[None]:
    token = unseen.set(True)
    try:
        yield
    finally:
        with suppress(ValueError):  # as in `standing`
            unseen.reset(token)


@contextmanager
def following(run: object, now: float) -> Iterator[None]:
    """Round a task's handler."""
    global _root
    _root = Branch(run=run, saved_at=now)
    unheard.clear()
    hook(threading.Thread, "start", _start)
    hook(futures.ThreadPoolExecutor, "submit", _submit)
    follow_asyncio()
    try:
        with standing(_root):
            yield
    finally:
        _root = Branch()
        while _unhooks:
            _unhooks.popitem()[1]()


def follow_asyncio() -> None:
    """Only once the agent has imported it."""
    if _unhooks and (loop := getattr(sys.modules.get("asyncio"), "BaseEventLoop", None)):
        hook(loop, "create_task", _create_task)
        hook(loop, "call_soon_threadsafe", _hand_to_loop)


def running_loop() -> Any:
    return getattr(sys.modules.get("asyncio"), "_get_running_loop", lambda: None)()


def is_alone() -> bool:
    """No other branch exists, so there is nobody to wait for."""
    loop = running_loop()
    return threading.active_count() == 1 and not (loop and len(sys.modules["asyncio"].all_tasks(loop)) > 1)


def hook(owner: type, name: str, wrapper: Callable[..., Any], by: str = "") -> None:
    """Until the handler ends. The wrapper is given the original method first. `by` tells two apart."""
    original = getattr(owner, name)

    def hooked(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    def restore() -> None:
        if getattr(owner, name) is hooked:  # or a tracing library has wrapped ours, and both stay
            setattr(owner, name, original)

    if _unhooks.setdefault(name + by, restore) is restore:
        setattr(owner, name, hooked)


def _carry(branch: Branch, pooled: bool, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    _thread.job = branch if pooled else None  # a plain thread may run contexts that it is handed
    try:
        with standing(branch):
            return job(*arguments, **keywords)
    finally:
        _thread.job = None
        branch.end()


def _start(start: Callable[..., Any], thread: threading.Thread) -> Any:
    job = getattr(thread, "_target", None) or thread.run
    if getattr(job, "__module__", "") != "concurrent.futures.thread":  # a pool's thread gets jobs later
        # It belongs to no run, since under the fixture it may go on to serve the next.
        carried = partial(_carry, replace(here().spawn(job), run=None), False, thread.run)
        vars(thread)["run"] = MethodType(lambda _: carried(), thread)  # Sentry unbinds it, to wrap it
    return start(thread)


def _submit(submit: Callable[..., Any], pool: object, job: Any, /, *arguments: Any, **keywords: Any) -> Any:
    future = submit(pool, partial(_carry, branch := here().spawn(job), True, job), *arguments, **keywords)
    future.__class__, future.branch = _Watched, branch
    return future


def _create_task(create: Callable[..., Any], loop: object, coro: Any, **options: Any) -> Any:
    branch, context = here().spawn(coro), options.pop("context", None)
    context = copy_context() if context is None else context
    with suppress(RuntimeError):  # the caller has passed the very context that it runs in
        context.run(_HERE.set, branch)
    task = create(loop, coro, context=context, **options)
    task.add_done_callback(lambda _: branch.end())
    return task


def _hand_to_loop(hand: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """The loop's thread cannot see that this one is handling Canceled."""
    if not (_root.run and _root.run.cleaning):
        return hand(*arguments, **keywords)
    with standing(replace(here(), cleaning=True)):
        return hand(*arguments, **keywords)


class _Watched(futures.Future[Any]):
    """A thread cannot be stopped, so a timer that gives up on a job leaves it running."""

    branch: Branch
    timed_out_in: int | None = None  # a thread, which takes that back by waiting again

    def cancel(self) -> bool:
        # A pool's `map` cancels the other jobs when one has failed, which is no timer.
        if self.running() and isinstance(sys.exception(), TimeoutError | None):
            self.branch.give_up()
        return super().cancel()

    def result(self, timeout: float | None = None) -> Any:
        self.branch.given_up &= self.timed_out_in != threading.get_ident()
        try:
            return super().result(timeout)
        except TimeoutError:
            if not self.done():
                self.timed_out_in = threading.get_ident()
                self.branch.give_up()
            raise
