"""For the files that run real SDKs in their own process."""

import os
import socket

import pytest


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Under `finch.model`, an SDK keeps its maker's own URL, since some behave differently there."""
    look_up, refused = socket.getaddrinfo, []

    def guarded(host, *more, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise socket.gaierror("A test may call only loopback")
        return look_up(host, *more, **options)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert refused == []
