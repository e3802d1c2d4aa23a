"""The wall clock gives a replay what it gave the first run, and then the present.

`datetime` is read by frameworks for their prompts, so nearly any caller's readings are saved. `time.time` is
read by every timer and log, so only those of the agent's own files are. A call site is a function, not a
line, so that an order still replays after an edit. time-machine cannot serve: it has one time for all.
Nor can masking the dates in a request, which would confuse two days' searches.
"""

import gc
import re
import sys
import time
import zlib
from collections.abc import Callable
from functools import partial, wraps
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from finch_agent.durable.branches import here
from finch_agent.durable.stopping import Stopping
from finch_agent.layer import is_the_agents

if TYPE_CHECKING:
    from finch_agent.adapters.watching import Watch

# Whole words of a module's name. Its signatures, tokens or traces must be new in every run.
LIVE = re.compile(
    r"(?:^|[._])(?:finch_agent|finch_devkit|logging|loguru|structlog|\w*auth(?:lib|entication)?\d?|credentials?"
    r"|sign(?:ers?|ing|atures?)|jwt|jose|joserfc|msal|azure|\w*telemetry|tracing|tracers?|langsmith|langfuse"
    r"|logfire|sentry|ddtrace|posthog|tenacity|backoff)(?:$|[._])"
)
# These sign with the time. Their IDs are saved all the same, since some are idempotency keys.
CLIENTS = re.compile(
    r"(?:botocore|aiobotocore|boto3|httpx2?|httpcore2?|urllib3|requests|aiohttp|minio|oss2)\b"
)

# These read the time for the agent: as a field's default, or to stamp what goes into an archive.
STAMPING = re.compile(r"(?:pydantic|zipfile|gzip)\b")

_present = time.time
_originals: list[tuple[dict[str, Any], str, Any]] = []  # of the clock: where each was, and by what name
# By the ID of the code, which is slow to hash. Each entry holds its code, so that no other takes that ID.
_sites: dict[object, tuple[str, bool, bool, CodeType]] = {}


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """As a builtin does, it takes no `self` from a class that holds it, and is pickled by its name."""

    def __reduce__(self) -> str:
        return self.__name__


def swap(module: Any, name: str, function: Callable[..., Any]) -> None:
    function = wraps(getattr(module, name))(function)
    function.__module__, function.__qualname__ = module.__name__, name
    setattr(module, name, _Builtin(function))


def place(frame: FrameType, source: str) -> "tuple[Watch, str] | None":
    """The run and the place of a reading that is saved. `source` is "time", "datetime" or "chance"."""
    if (run := Stopping.active) is None or (watch := run.watch) is None or not watch.saves:
        return None
    if (known := _sites.get(key := (id(frame.f_code), id(frame.f_globals), watch.home))) is None:
        known = _sites[key] = *_site(frame, watch.home), frame.f_code
    site, is_own, is_client, _ = known
    if not (is_own or (site and (source == "chance" or (source == "datetime" and not is_client)))):
        return None
    if (branch := here()).inside or branch.run not in (None, run) or not watch.is_saving():
        return None
    return watch, f"{site}/{branch.name}"


def hook_time(module: Any) -> None:
    def at(name: str, convert: Callable[..., Any], given: int = 0) -> None:
        """With so many arguments, the function of that name reads the clock."""
        real = getattr(module, name)

        def read(*arguments: Any) -> Any:
            now = _reading(sys._getframe(1), "time") if Stopping.active and len(arguments) == given else None
            return real(*arguments) if now is None else convert(now, *arguments)

        _originals.append((vars(module), name, real))
        swap(module, name, read)

    local, text = module.localtime, module.strftime
    at("time", float)
    at("time_ns", lambda now: round(now * 10**6) * 1000)
    at("localtime", local)
    at("gmtime", module.gmtime)
    at("ctime", module.ctime)
    at("strftime", lambda now, form: text(form, local(now)), given=1)


def hook_datetime(module: Any) -> None:
    """In the classes themselves, which every `from datetime import datetime` shares."""

    def replace(kind: type, name: str, convert: Callable[..., Any]) -> None:
        real = (members := gc.get_referents(vars(kind))[0])[name]

        def read(cls: type, *arguments: Any, **keywords: Any) -> Any:
            present = real.__get__(None, cls)(*arguments, **keywords)  # which checks the arguments
            now = _reading(sys._getframe(1), "datetime") if Stopping.active else None
            return present if now is None else convert(cls, now, present)

        read.__name__, read.__qualname__, read.__doc__ = name, real.__qualname__, real.__doc__
        _originals.append((members, name, real))
        _put([(members, name, classmethod(read))])

    replace(module.date, "today", lambda cls, now, _: cls.fromtimestamp(now))
    if "today" in vars(module.datetime):
        replace(module.datetime, "today", lambda cls, now, _: cls.fromtimestamp(now))
    replace(module.datetime, "now", lambda cls, now, present: cls.fromtimestamp(now, present.tzinfo))
    replace(
        module.datetime, "utcnow", lambda cls, now, _: cls.fromtimestamp(now, module.UTC).replace(tzinfo=None)
    )


def hook_time_machine(module: Any) -> None:
    """It rewrites the builtins in C, and would crash on anything else. Ours then call what it has made."""

    def with_the_builtins(change: Callable[[], None]) -> None:
        now = [(members, name, members[name]) for members, name, _ in _originals]
        _put(_originals)
        try:
            change()
        finally:
            _put(now)

    module.patch, module.unpatch = (
        partial(with_the_builtins, each) for each in (module.patch, module.unpatch)
    )


def _put(functions: list[tuple[dict[str, Any], str, Any]]) -> None:
    for members, name, function in functions:
        members[name] = function
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()


def _reading(frame: FrameType, source: str) -> float | None:
    found = place(frame, source)
    if found is None or found[0].run.stop:  # a replay does not come by that `finally`
        return None
    watch, where = found
    short = f"{zlib.crc32(where.encode()):08x}"  # two that collide only share a count
    now: float = watch.run.readings.next(short, lambda: round(_present(), 6))
    return now


def _site(frame: FrameType, home: str | None) -> tuple[str, bool, bool]:
    module, file = str(frame.f_globals.get("__name__")), frame.f_globals.get("__file__")
    if any("jwt" in name.lower() for name in (frame.f_code.co_name, *frame.f_code.co_names)):
        return "", False, False  # it makes a token, which must be valid now
    is_own = is_the_agents(file) or (file is not None and file == home) or bool(STAMPING.match(module))
    site = f"{module}:{frame.f_code.co_qualname}" if is_own or not LIVE.search(module) else ""
    return site, is_own, bool(CLIENTS.match(module))
