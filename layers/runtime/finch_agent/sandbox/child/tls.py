"""TLS contexts that are made once, in the imported process, for the clients that each order makes.

Reading the trusted certificates takes as long as all the rest of a warm turn. A model's SDK does it for
each client, and frameworks make theirs on first use. A fork's copy of a context is its own to change.
"""

import os
import sys
from contextlib import suppress
from typing import Any

LIBRARIES = ("httpx", "httpx2")
USUAL = {"verify": True, "cert": None, "trust_env": True}
SPARES = 2  # a framework makes one client for the model, and one for its traces


class _Stock:
    def __init__(self, make: Any) -> None:
        self._make, self._trusted = make, _trusted()
        self._spares = [make(**USUAL) for _ in range(SPARES)]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not arguments and keywords == USUAL and _trusted() == self._trusted:
            with suppress(IndexError):
                return self._spares.pop()
        return self._make(*arguments, **keywords)


def stock_up() -> None:
    for library in LIBRARIES:
        transports: Any = sys.modules.get(f"{library}._transports.default")
        with suppress(Exception):  # another version makes its contexts as it always did
            if not isinstance(transports.create_ssl_context, _Stock):
                transports.create_ssl_context = _Stock(transports.create_ssl_context)


def _trusted() -> list[str | None]:
    return [os.environ.get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")]
