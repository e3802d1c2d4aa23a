"""What the buyer sees. The agent's answers go to standard output, and all else to standard error."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column
from rich.text import Text

from finch_devkit.problem import Problem
from finch_devkit.simulator import Artifact, State
from finch_devkit.stack.display import harmless


class Screen:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._out, self._err = Console(), Console(stderr=True)

    def note(self, text: str, style: str = "dim") -> None:
        _print(self._err, text, style)

    def data(self, value: object) -> None:
        text = json.dumps(value, indent=2, ensure_ascii=False)
        # JSON's own escapes, so that the output still parses.
        _print(
            self._out, "".join(each if harmless(each) == each else json.dumps(each)[1:-1] for each in text)
        )

    def show(self, state: State) -> None:
        for part in state.content:
            _print(self._out, part["text"]) if part["type"] == "text" else self.data(part["json"])
        for question in state.questions.values():
            if question != state.text:  # A provider may ask with its message alone.
                _print(self._out, question, "bold cyan")
        for file in state.files:
            self.note(f"Saved {save(file, self._folder)}", "green")
        if state.ended and state.status != "completed":
            why = "".join(f": {state.error[field]}" for field in ("code", "message") if field in state.error)
            self.note(f"{state.status.capitalize()}{why or '.'}", "red")

    @contextmanager
    def waiting(self, label: str) -> Iterator[Callable[[State], None]]:
        """A progress bar on a terminal, and a line for each change anywhere else."""
        stage = TextColumn(
            "{task.description}", markup=False, table_column=Column(max_width=40, no_wrap=True)
        )
        columns = (SpinnerColumn(), stage, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        bar = Progress(*columns, console=self._err, transient=True, disable=not self._err.is_interactive)
        row = bar.add_task(label, total=None)
        shown: object = None

        def update(state: State) -> None:
            nonlocal shown
            stage = harmless(" ".join(state.progress.get("stage", state.status.capitalize()).split()))
            if (percent := state.progress.get("percent")) is not None:
                bar.update(row, total=100, completed=percent)
            bar.update(row, description=stage)
            if bar.disable and state.progress and (stage, percent) != shown:
                self.note(stage if percent is None else f"{stage} ({percent:.0f}%)")
            shown = (stage, percent)

        if bar.disable:
            yield update
        else:
            with bar:
                yield update


def save(file: Artifact, folder: Path) -> str:
    """Returns where it went, and what it is."""
    try:
        path = file.save(folder)
    except OSError as error:
        raise Problem(f"Cannot save in {folder}: {error.strerror}. Use --save-to.") from None
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown} ({file.media_type}, {decimal(file.size)})"


def _print(console: Console, text: str, style: str = "") -> None:
    text = harmless(text.replace("\r\n", "\n"))
    if style:
        console.print(Text(text, style), soft_wrap=True)
    else:  # Past rich, which would turn tabs into spaces.
        print(text, file=console.file, flush=True)
