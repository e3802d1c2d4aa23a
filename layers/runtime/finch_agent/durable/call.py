"""One piece of work that crosses the process's edge, as an adapter describes it to the engine."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from finch_agent.durable.outcomes import Asked
from finch_agent.durable.row import Kind, Row, Usage
from finch_agent.protocol.artifacts import Artifact

CALL_SECONDS = 5 * 60


class Result(NamedTuple):
    """How one try ended."""

    value: Any = None
    error: Exception | None = None
    fault: str = ""  # what is wrong with a value that reports a failure, as an HTTP reply does
    lost: bool = False  # the error is a timeout or a lost connection
    hopeless: bool = False  # another try would not help
    wait: float | None = None  # the seconds that a service asked for
    usage: Usage | None = None  # of all its tries so far
    unfinished: bool = False  # it has had no effect so far, and the next try takes it further


class Codec:
    """This one is for work that has no result."""

    def dump(self, result: Result) -> tuple[str, bytes]:
        """The encoding's name, and the bytes. Raises Misuse for what cannot be saved."""
        return "", b""

    def load(self, row: Row, data: bytes) -> Any:
        """What the caller gets, in the first run as in a replay."""


class Cost(Protocol):
    """Of a call that is paid for by the try."""

    is_capped: bool  # there is a budget, so a try is stored before it starts: a crash must not hide it

    def reserve(self, loop: object) -> Iterator[float]:
        """Before each try: seconds to sleep, until there is room for it. An async call gives its loop."""

    def release(self) -> None:
        """That try is over and counted, or will not be made."""

    def if_cut_off(self, row: Row) -> Usage:
        """The row's usage, should the try under way never end."""


@dataclass
class Call:
    kind: Kind
    name: str
    key: str
    work: Callable[[], Any] = lambda: None
    codec: Codec = field(default_factory=Codec)
    is_async: bool = False

    # Identity
    counted: bool = False  # equal calls may be made, so its row is `key#n`. Otherwise a key is used once
    former_key: str = ""  # what an earlier release made of the same call
    tool: str = ""  # these four as in Row
    content: str = ""
    token: str = ""
    server: str = ""
    arguments: str = ""  # for the operator

    # Policy
    saved: bool = True  # otherwise it runs whenever it is made, and has a row only if it costs something
    effect: bool = False  # it must not happen twice
    repeatable: bool = False  # an effect that is sent again if a crash cuts it off
    writes: bool = False  # it may change the working folder
    fenced: bool = False  # as an effect's is, its row is written only by the newest run
    costly: bool = False  # making it again costs money, or the buyer's patience
    retries: int = 0
    keeps_errors: bool = False  # an exception is tried again, and the last is saved as its result
    raises_copy: bool = True  # the first run too gets that error as a replay will
    cleans_up: bool = False  # it may be made while the handler cleans up after a cancel
    passive: bool = False  # it writes down what has happened already, so nothing holds it back
    needs: float = CALL_SECONDS  # of the worker's time

    # Waiting
    every: float | None = None  # a value of None means "not yet", and it is tried again after so long
    lasts: float | None = None  # its result is held back for so long
    asks: Asked | None = None  # its result is the buyer's answer

    cost: Cost | None = None
    artifact: Artifact | None = None
    reached: Callable[[Row], None] = lambda _: None  # it has claimed a row that was there already
    ready: Callable[[], Awaitable[None]] | None = None  # before each try of an async call, and outside it
    admit: Callable[[Row], None] = lambda _: None  # before each try
    judge: Callable[[Any, Row], Result] = lambda value, _: Result(value)
    explain: Callable[[list[Row]], tuple[str, str, str] | None] = lambda _: None  # where, before, now
    written: Callable[[Row], None] = lambda _: None

    @property
    def is_wait(self) -> bool:
        """The handler means to stand still until it is over."""
        return (self.every, self.lasts, self.asks) != (None, None, None)
