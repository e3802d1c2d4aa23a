"""Structured logs and metrics, with nothing secret in them."""

import logging
import traceback
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics

from finch_agent.events import Event
from finch_agent.redaction import Secrets

logger = Logger(location=None, utc=True, log_record_order=["level", "message"])
# At DEBUG, which an agent may set on the root logger, these quote the keyring and signed URLs.
logging.getLogger("botocore").setLevel(logging.WARNING)
logging.getLogger("pynamodb").setLevel(logging.WARNING)

_handler: Any = logger.registered_handler
_secrets = Secrets()
# `mask` is for what a buyer reads, and `redact` for the log.
hide, mask, redact = _secrets.add, _secrets.mask, _secrets.for_log


ids: dict[str, object] = {}  # those of this invocation, which each of its lines carries


def _name_event(record: logging.LogRecord) -> bool:
    if isinstance(record.msg, Event):
        record.event = record.msg.name.lower()
    return True


_handler.addFilter(_name_event)


class Invocation(Protocol):
    @property
    def aws_request_id(self) -> str: ...


def begin(context: Invocation, function: str) -> None:
    adopt({"function": function, "request_id": context.aws_request_id})


def adopt(new: Mapping[str, object]) -> None:
    logger.clear_state()
    ids.clear()
    tag(**new)


def tag(**more: object) -> None:
    """Add correlation IDs to this invocation's later lines."""
    ids.update(more)
    logger.append_keys(**more)


def turn_to_write() -> AbstractContextManager[object]:
    """While it is held, no other thread writes a line."""
    lock: AbstractContextManager[object] = _handler.lock
    return lock


def write_lines(text: str) -> None:
    with turn_to_write():
        _handler.stream.write(f"{text}\n")
        _handler.flush()


def write_to(stream: object) -> None:
    _handler.setStream(stream)


class AgentLog(logging.Handler):
    """In the agent's process, writes each `logging` record as one of our lines, with the order's IDs."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == logger.name:
            return
        try:
            fields = dict(getattr(record, "fields", ())) if record.name == "finch_agent" else {}
            fields |= {name: redact(value) for name, value in fields.items() if isinstance(value, str)}
            if record.exc_info and record.exc_info[1]:
                fields["cause"] = describe(record.exc_info[1])
            level = record.levelno // 10 * 10
            write = {logging.INFO: logger.info, logging.WARNING: logger.warning}.get(level)
            write = write or (logger.debug if level < logging.INFO else logger.error)
            message = record.msg if isinstance(record.msg, Event) else redact(record.getMessage())
            write(message, extra={"logger": record.name, **fields})
        except Exception:
            self.handleError(record)


def count(metric: str) -> None:
    """Each metric has the one dimension `service`, since every further one is billed as another metric."""
    metrics = EphemeralMetrics(namespace="FinchAgent")
    metrics.add_metric(metric, "Count", 1)
    with turn_to_write():
        metrics.flush_metrics()


def describe(error: BaseException | str, limit: int = 8000) -> str:
    text = redact(error if isinstance(error, str) else "".join(traceback.format_exception(error)))
    return text if len(text) <= limit else f"{text[: limit // 2]}\n...\n{text[-limit // 2 :]}"
