"""What the buyer says: the command's own message first, then lines from a terminal or a pipe."""

import contextlib
import io
import json
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import webencodings

from finch_devkit.buyer.screen import Screen
from finch_devkit.check.documents import parse_json
from finch_devkit.problem import Problem
from finch_devkit.simulator import Part

ATTACH = "/attach"
MOST_PARTS = 100


class Keyboard:
    def __init__(self, screen: Screen, message: str, extras: list[Part]) -> None:
        self.interactive = sys.stdin.isatty()
        self.had_message = bool(message.strip())
        self._screen, self._waiting = screen, list(extras)
        self._pipe_is_unread = not self.interactive
        if self.interactive:
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401  (gives `input` editing and history, and lifts its length limit)
        self._first = self.rest() if message == "-" else message.strip()
        if message == "-" and not (self._first or extras):
            raise Problem("There is no message: standard input is empty.")

    def next(self, prompt: str) -> list[Part]:
        """One message. It is empty once the input has ended."""
        text, self._first = self._first, ""
        while not text:
            line = self._line(prompt)
            if line is None or (not line and self._waiting):
                break  # Files can go with no words.
            if line.partition(" ")[0] == ATTACH:
                self._attach(line.removeprefix(ATTACH).strip())
            else:
                text = line
        parts, self._waiting = [*([text] if text else []), *self._waiting], []
        if len(parts) > MOST_PARTS:
            raise Problem(f"A message has at most {MOST_PARTS} parts, and this one has {len(parts)}.")
        return parts

    def form(self, example: object) -> tuple[Any, list[Part]]:
        """A form's values, and the files that go with them. They are --data, or else the message."""
        hint = f"This Offer has a form, so it takes JSON, such as {json.dumps(example, ensure_ascii=False)}."
        data = [part for part in self._waiting if not isinstance(part, Path)]
        files: list[Part] = [part for part in self._waiting if isinstance(part, Path)]
        if data and self._first:
            raise Problem(f"{hint} Give that as the message or with --data, not both.")
        if self.interactive and not (data or self._first):
            self._screen.note(hint)
        try:
            values = data[0] if data else parse_json(self._first or self._line("JSON> ") or "", "The message")
        except Problem as problem:
            raise Problem(f"{problem} {hint}") from None
        self._first, self._waiting, self.had_message = "", [], self.had_message or bool(data)
        return values, files

    def document(self, prompt: str) -> str:
        """One line from a terminal, or all of a pipe."""
        return self._first or ((self._line(prompt) or "") if self.interactive else self.rest())

    def rest(self) -> str:
        return self._read(sys.stdin.read)

    def _read(self, read: Callable[[], str]) -> str:
        if self._pipe_is_unread and isinstance(sys.stdin, io.TextIOWrapper):
            self._pipe_is_unread = False
            start = sys.stdin.buffer.peek() if isinstance(sys.stdin.buffer, io.BufferedReader) else b""
            marked = webencodings.decode(start, "utf-8")[1].name
            encoding = "utf-8-sig" if marked == "utf-8" else "utf-16"  # these two drop the mark
            sys.stdin.reconfigure(encoding=encoding, errors="strict", newline=None)
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := read()):
                return text.strip()
        raise Problem("The input is not UTF-8 text. Save it as UTF-8, or send it with --attach.")

    def _line(self, prompt: str) -> str | None:
        editing = self.interactive and sys.stdout.isatty()
        if self.interactive and not editing:  # `input` would write the prompt among the agent's answers.
            print(prompt, end="", file=sys.stderr, flush=True)
        try:
            return self._read(lambda: input(prompt if editing else ""))
        except (EOFError, KeyboardInterrupt) as ending:
            if self.interactive:
                self._screen.note("")
            if isinstance(ending, KeyboardInterrupt):
                raise
            return None

    def _attach(self, typed: str) -> None:
        """The path is as typed, or quoted as a terminal does for a file that is dropped on it."""
        spellings = [typed]
        with contextlib.suppress(ValueError):
            spellings.append(" ".join(shlex.split(typed)))
        for path in map(os.path.expanduser, spellings):
            if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113  (Path's can raise)
                self._waiting.append(Path(path))
                self._screen.note(f"{Path(path).name} goes with your next line, which may be empty.")
                return
        if not self.interactive:
            raise Problem(f"There is no readable file at {typed!r}.")
        self._screen.note(f"There is no readable file at {typed!r}.", "red")
