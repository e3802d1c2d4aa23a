"""Find and import the app.py that a test belongs to."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from finch_agent.adapters import hooks
from finch_devkit.problem import Problem
from finch_devkit.project.build.imports import as_deployed


def find_app(test_file: Path, root: Path) -> Path:
    """The nearest app.py or agent/app.py above the test, within pytest's root folder."""
    for folder in test_file.parents:
        for app in (folder / "app.py", folder / "agent" / "app.py"):
            if app.is_file():
                return app
        if folder == root:
            break
    raise Problem(f"There is no app.py above {test_file}. Move the test to agent/tests, or set finch.agent.")


@contextmanager
def imported(app: Path) -> Iterator[ModuleType]:
    """With Lambda's import rules. The agent's modules are then forgotten, and their state too."""
    hooks.install(hooks.SOURCES)
    with as_deployed(app.parent):
        yield importlib.import_module("app")
