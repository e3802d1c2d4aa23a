"""What an error from any client says: how long to wait, and whether its request may have got through."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from finch_agent.durable.outcomes import causes

# Clients share no base class for these, but they agree on the words.
NO_REPLY = re.compile(
    "Time_?[Oo]ut|TimedOut|Deadline|Connection|Disconnect|Transport|Network|Protocol|Incomplete|Chunked"
    "|Payload|URLError|SSL|EOF"
)
NOT_CONNECTED = re.compile(
    "Connect(?:ionRefused|Error|Timeout|or)|NewConnection|NameResolution|gaierror|PoolTimeout"
)
GATEWAY_GAVE_UP = (502, 504)


def is_lost(error: Exception) -> bool:
    for each in causes(error):
        response = getattr(each, "response", None)
        statuses = [getattr(each, "status", None), getattr(response, "status_code", None)]
        if status := next((status for status in statuses if isinstance(status, int)), None):
            return status in GATEWAY_GAVE_UP
        if any(NO_REPLY.search(kind.__name__) for kind in type(each).__mro__):
            return True
    return False


def asked_wait(error: Exception) -> float | None:
    """From where urllib, aiohttp, requests, httpx, botocore and the SDKs on them keep a refusal's headers."""
    for each in (error, error.__cause__):
        response = getattr(each, "response", None)
        if isinstance(response, dict):
            headers = response.get("ResponseMetadata", {}).get("HTTPHeaders")
        else:
            headers = getattr(response, "headers", None) or getattr(each, "headers", None)
        if headers and hasattr(headers, "items"):
            return retry_after({str(name).lower(): str(value) for name, value in headers.items()})
    return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a service asked us to wait. The headers' names are in lower case."""
    header = headers.get("retry-after", "")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(header),
        lambda: parsedate_to_datetime(header).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(ValueError):
            if math.isfinite(seconds := read()):
                return max(0, seconds)
    return None
