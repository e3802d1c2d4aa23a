"""The `finch` pytest fixture. Every pytest run loads this, so the rest is imported on first use."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from finch_devkit.testing import Finch


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The clock is hooked before any test has frozen or mocked it."""
    if any("finch" in getattr(item, "fixturenames", ()) for item in items):
        from finch_agent.adapters import hooks

        hooks.install(hooks.SOURCES)


@pytest.fixture
def finch(request: pytest.FixtureRequest) -> "Iterator[Finch]":
    """Plays Finch's buyer against your app.py: no servers, no sleeps, and a replay after every step."""
    from finch_devkit.testing import Finch
    from finch_devkit.testing.loading import find_app, imported

    with ExitStack() as stack:
        yield Finch(
            lambda: stack.enter_context(imported(find_app(request.path, request.config.rootpath))), stack
        )
