"""test_in_the_fixture.py runs these files, with the frameworks on the import path."""

import pytest

from finch_agent.adapters import hooks
from tests.saving.shop import serving
from tests.slow.frameworks.loopback import loopback_only  # noqa: F401
from tests.slow.matrix.rig import QUIET, Shop

hooks.install(hooks.SOURCES)  # before the frameworks are imported, as they are before an app.py


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def outside():
    with serving() as server:
        yield server


@pytest.fixture
def shop(outside, monkeypatch):
    monkeypatch.setenv("SHOP_URL", outside.url)
    return Shop(outside)
