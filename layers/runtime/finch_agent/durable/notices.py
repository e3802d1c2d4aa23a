"""What the operator is told about steps and model calls. No line holds a result, a request or a reply."""

import logging
from functools import cache

_logger = logging.getLogger("finch_agent")
_logger.setLevel(_logger.level or logging.INFO)


def mention(message: str, **fields: object) -> None:
    """For what happens again in every replay. An agent that wants it sets this logger's level to DEBUG."""
    _logger.debug(message, extra={"fields": fields})


def inform(message: str, **fields: object) -> None:
    _logger.info(message, extra={"fields": fields})


def warn(message: str, **fields: object) -> None:
    _logger.warning(message, extra={"fields": fields})


@cache
def warn_once(message: str) -> None:
    warn(message)
