"""A call's record. `Row.read` is the one place that knows how any release has stored one."""

import re
from enum import StrEnum
from typing import Any, NamedTuple

from finch_agent.protocol.artifacts import Artifact
from finch_agent.protocol.documents import Document

UNSTORED = ("key", "usage", "value", "question", "saved_at")  # these are not among the facts' JSON
EARLIER_STATES = {
    "paid": "done",
    "pinned": "waiting",
    "owed": "waiting",
    "standing": "started",
    "withdrawn": "done",
}


class Kind(StrEnum):
    STEP = "step"
    TOOL = "tool"
    MODEL = "model"
    HTTP = "http"
    MCP = "mcp"
    SPEND = "spend"
    SLEEP = "sleep"
    QUESTION = "question"
    FILE = "file"
    REPLY = "reply"  # settled before its files are uploaded
    DIVERGED = "diverged"  # no call, but a mark: see divergence.py
    CLOCK = "clock"  # no call, but readings that had no other row to go in


class State(StrEnum):
    STARTED = "started"  # an effect has begun, and nobody knows how it ended
    WAITING = "waiting"  # it has had no effect so far, and is tried again
    RAISED = "raised"  # its error was not saved
    FAILED = "failed"  # its error is its result
    DONE = "done"


Tokens = dict[str, float]  # by genai-prices' units, not all of which are tokens


class Charge(NamedTuple):
    """What one model used in one try. They are priced apart, since a long prompt may cost more a token."""

    model: str
    tier: str | None
    tokens: Tokens | None  # None if the reply does not say


class Usage(NamedTuple):
    """What a model call's tries cost, or a `spend`, which has only `usd`."""

    usd: float | None = None
    model: str = ""
    api: str = ""
    origin: str = ""
    provider: str = ""
    tier: str | None = None
    tokens: Tokens | None = None
    estimated: bool = False
    costly_tries: int = 0  # those that broke off or timed out, which the service may charge for
    transient: bool = False  # its last try failed in a way that may pass
    raised: str = ""  # the class of the client's error, if the reply did not come whole
    charges: tuple[Charge, ...] = ()  # that `tokens` is the sum of, unless there is only one, of `model`

    def charged(self) -> tuple[Charge, ...]:
        return self.charges or (Charge(self.model, self.tier, self.tokens),)


class Attached(NamedTuple):
    name: str
    sha256: str
    bytes: int
    media_type: str


Reading = tuple[str, int, Any]  # its place, its number there, and its value: see readings.py


class Row(NamedTuple):
    key: str
    kind: Kind
    name: str  # for people
    state: State
    within: tuple[str, ...] = ()  # the keys of the steps that it ran inside, outermost first
    branch: str | None = None  # None in an answer, and in the rows of earlier releases
    replayed: bool = True  # otherwise it is here only to be counted
    effect: bool = False  # it must not happen twice
    repeatable: bool = False  # an effect that does no more when it is sent again
    token: str = ""  # the idempotency key that makes it so
    tool: str = ""  # a `once` call's function
    content: str = ""  # and its identity, less the steps that it is inside
    server: str = ""  # of an MCP call: which of the order's sessions made it
    lost: bool = False  # an effect that ended in a timeout or a lost connection
    leaked: tuple[str, ...] = ()  # the effects inside it whose thread or asyncio task outlived it
    begun: int = 0  # `begun` and `finish` number a task's starts and async endings in one sequence
    finish: int = 0
    lead: float = 0  # seconds of unsaved work that came before it in its branch
    awaited: bool = False  # its function was not declared async, but returned an awaitable
    encoding: str = ""  # of `value`: see codecs/values.py. A saved exception's is "error"
    until: float = 0  # when it is next due
    tries: int | None = None
    started_at: float | None = None
    seconds: float | None = None
    run: int | None = None  # the `fence` of the run that wrote it
    error: str = ""
    earlier_errors: str = ""  # a line for each try that failed before the latest
    arguments: str = ""
    timed_out: bool | None = None  # of a question
    files: tuple[Attached, ...] = ()  # what it attached
    changes: str = ""  # the hash of what it changed in the working folder: see archives.py
    readings: tuple[Reading, ...] = ()
    artifact: Artifact | None = None  # of an upload
    usage: Usage | None = None
    # Each of these two is its bytes, or the key of an S3 object.
    value: bytes | str = b""
    question: bytes | str | None = None  # what the buyer was shown
    saved_at: float = 0

    @property
    def finished(self) -> bool:
        """A replay takes its result, and skips all that is inside it."""
        return self.state in (State.DONE, State.FAILED)

    @property
    def usd(self) -> float:
        return (self.usage and self.usage.usd) or 0.0

    def facts(self) -> Document:
        """What is stored as JSON. It leaves out what `read` would assume."""
        return _changed(self, UNSTORED) | ({"usd": None, **_changed(self.usage)} if self.usage else {})

    @classmethod
    def read(cls, key: str, facts: Document) -> "Row":
        facts = facts if "kind" in facts else _modernised(key, facts)
        fields = {name: value for name, value in facts.items() if name in cls._fields}
        fields |= {name: tuple(facts.get(name, ())) for name in ("within", "leaked")}
        fields |= {"key": key, "kind": Kind(facts["kind"]), "state": State(facts["state"])}
        fields["files"] = tuple(Attached(**each) for each in facts.get("files", ()))
        fields["readings"] = tuple(map(tuple, facts.get("readings", ())))
        if "artifact" in facts:
            fields["artifact"] = Artifact(**facts["artifact"])
        if "usd" in facts:
            usage = Usage(**{name: facts[name] for name in Usage._fields if name in facts})
            charges = (Charge(**{"tier": None, "tokens": None} | each) for each in facts.get("charges", ()))
            fields["usage"] = usage._replace(charges=tuple(charges))
        return cls(**fields)


def _changed(record: Any, unstored: tuple[str, ...] = ()) -> Document:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return _changed(value) if hasattr(value, "_fields") else list(map(plain, value))
        return value

    defaults, fields = record._field_defaults, zip(record._fields, record, strict=True)
    return {name: plain(each) for name, each in fields if name not in unstored and each != defaults.get(name)}


def _modernised(key: str, facts: Document) -> Document:
    """Releases 4411560 and 690d5f3 kept a row's kind and name in its key."""
    kind, _, name = key.partition(":")
    state = str(facts.get("ended", facts["state"]))
    more: Document = {"state": EARLIER_STATES.get(state, state), "replayed": kind != "paid"}
    if state == "started":
        more |= {"effect": True, "state": "raised" if facts.get("error") else state}
    if kind in ("model", "paid", "spend"):
        kind, name = ("model", facts["model"]) if "model" in facts else ("spend", facts["label"])
    elif kind == "tool":  # tool:module.function:digest#occurrence. Whether it was once=True is not stored
        more |= {"tool": name.rpartition(":")[0], "content": key.rpartition("#")[0]}
        name = more["tool"].rpartition(".")[2]
    elif kind == "file":
        more["begun"] = facts["order"]
    elif kind == "diverged":
        name = "a model request"
    elif kind == "question" and re.fullmatch(r"question-[0-9a-f]{8,}-\d+", name):
        name = "ask_buyer"
    elif kind == "step" and facts.get("nested") and "within" not in facts:
        more["within"] = ["step:"]  # the first release did not say which
    return facts | more | {"kind": kind, "name": name}
