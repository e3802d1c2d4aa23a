"""The stack's logs and traffic, as lines for a terminal."""

import re
import textwrap
import unicodedata
from collections.abc import Callable
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from finch_agent.events import Event
from finch_devkit.stack.gateway import Exchange
from finch_devkit.stack.logs import Record

Mask = Callable[[str], str]

LEVEL_STYLES = {"WARNING": "yellow", "ERROR": "red", "CRITICAL": "red"}
# Said by the start of the line, or of use only in CloudWatch.
LEFT_OUT = {"level", "message", "timestamp", "service", "function", "request_id", "event"}
VERDICT = re.compile(r"(?ms)^finch_agent\.(?:sdk\.)?errors\.\w+: (.*)")
BIDIRECTIONAL_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
# The page has these. In a terminal they would wrap every line.
CORRELATION = {"invocation_id", "dispatch_id", "event_id", "revision", "generation"}
OUR_FILE = (
    r"<frozen [^>]+>|.*/finch_agent/(?:adapters|durable|sandbox|sdk|service)(?:/\w+)+\.py"
    r"|.*/finch_agent/(?:alarm|errors)\.py|.*/finch_devkit/(?:cli|testing)(?:/\w+)+\.py"
    r"|.*/(?:importlib/\w+|asyncio/\w+|contextlib)\.py"
)
# In an exception group, each line has a margin.
OUR_FRAME = re.compile(rf'(?m)^( +\| |)  File "(?:{OUR_FILE})".*\n(?:\1    .*\n)*')
GROUP_MARGIN = re.compile(r"(?m)^ +(\| ?|\+[-+]+$)")


class Display:
    def __init__(self, console: Console, mask: Mask) -> None:
        self._console, self._mask = console, mask

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Text(harmless(self._mask(text)), style), soft_wrap=True)

    def record(self, record: Record) -> None:
        if is_noise(record):
            return
        if entry := structured(record):
            style = LEVEL_STYLES.get(str(entry["level"]), "")
            self._line(record.time, record.function, _readable(entry), style)
        else:
            self._line(record.time, record.function, record.text, "")

    def exchange(self, exchange: Exchange) -> None:
        request, status = exchange.request, exchange.reply.status
        text = f"{request.method} {request.path} -> {status} ({exchange.seconds * 1000:.0f} ms)"
        style = "red" if status >= 500 else "yellow" if status >= 400 else "green"
        self._line(exchange.time, exchange.function or "gateway", text, style)

    def _line(self, time: datetime, source: str, text: str, style: str) -> None:
        start = f"{time.astimezone():%H:%M:%S} {source:<8} "
        self._console.print(
            Text.assemble((start, "dim"), (harmless(self._mask(text)), style)), soft_wrap=True
        )


def is_noise(record: Record) -> bool:
    """A metric, what the request's own line is about to say, or what `dev` said as it loaded the agent."""
    entry = record.json or {}
    return "_aws" in entry or Event.of(entry) in (Event.REPLIED, Event.IMPORT_REPEATED)


def structured(record: Record) -> dict[str, Any]:
    """A logger's entry. Empty for anything else, such as what the agent prints."""
    return record.json if record.json and {"level", "message"} <= record.json.keys() else {}


def details(entry: dict[str, Any]) -> dict[str, str]:
    return {name: agents_part(str(value)) for name, value in entry.items() if name not in LEFT_OUT}


def agents_part(text: str) -> str:
    """A traceback without the runtime's frames. They stay where the runtime itself has crashed."""
    shorter = OUR_FRAME.sub("", text)
    if '  File "' in shorter:
        return shorter
    verdict = VERDICT.search(text)
    return verdict[1].rstrip() if verdict else text


def last_error(traceback: str) -> str:
    """Its last line, or that of the last error in an exception group."""
    return GROUP_MARGIN.sub("", traceback).strip().rpartition("\n")[2]


def harmless(text: str) -> str:
    """Spells out what a terminal would obey, since buyers' text ends up in logs."""
    return "".join(ascii(each)[1:-1] if _is_control(each) else each for each in text)


def _is_control(character: str) -> bool:
    return character not in "\n\t" and (
        unicodedata.category(character) in ("Cc", "Cs")
        or unicodedata.bidirectional(character) in BIDIRECTIONAL_CONTROLS
    )


def _readable(entry: dict[str, Any]) -> str:
    """The message and its short fields on one line, and a traceback or the like indented below."""
    fields = {name: value for name, value in details(entry).items() if name not in CORRELATION}
    short = [f"{name}={value}" for name, value in fields.items() if "\n" not in value]
    long = [textwrap.indent(value.rstrip(), "    ") for value in fields.values() if "\n" in value]
    return "\n".join(["  ".join([str(entry["message"]), *short]), *long])
