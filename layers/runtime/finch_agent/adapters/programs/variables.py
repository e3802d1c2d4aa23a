"""Which programs may call a model, and the variables that tell them where.

Nearly every program inherits the agent's keys, so a key alone shows nothing. It must also be something that
could read one: a script, an interpreter, a launcher, or an agent that we know.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple


class Maker(NamedTuple):
    keys: tuple[str, ...]
    bases: tuple[str, ...]  # its SDK reads the first
    url: str


ANTHROPIC = Maker(
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    "https://api.anthropic.com",
)
OPENAI = Maker(("OPENAI_API_KEY",), ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1")
MAKERS = ANTHROPIC, OPENAI
RUNS_CODE = re.compile(
    r"(?:python|pypy|node|nodejs|bunx?|deno|ruby|php|java|dotnet|go|uvx?|npx|(?:ba|da|z)?sh|env|timeout|nohup|nice"
    r"|codex|opencode|goose)[\d.t]*"
)


class Command:
    def __init__(self, given: Mapping[str, Any]) -> None:
        """From Popen's arguments."""
        self._given, self._env = given, os.environ if given.get("env") is None else given["env"]
        self.cwd = Path(os.fsdecode(given.get("cwd") or "."))

    @cached_property
    def env(self) -> dict[str, str]:
        return {os.fsdecode(name): os.fsdecode(value) for name, value in self._env.items()}

    @cached_property
    def words(self) -> list[str]:
        """Empty if they come from an iterator, which can be read only once."""
        words = self._given.get("args")
        words = [words] if isinstance(words, str | bytes | os.PathLike) else words
        shell = ["sh", "-c"] if self._given.get("shell") else []
        return shell + [os.fsdecode(each) for each in words] if isinstance(words, list | tuple) else shell

    @property
    def file(self) -> str:
        return os.fsdecode(self._given.get("executable") or next(iter(self.words), ""))

    @property
    def is_claude(self) -> bool:
        """The SDK may be given a CLI of any name."""
        is_the_sdks = "CLAUDE_AGENT_SDK_VERSION" in self._env and "stream-json" in self.words
        return is_the_sdks or self.file.rpartition("/")[2] == "claude"

    def may_call_a_model(self) -> bool:
        if self.is_claude:
            return True
        has_key = any(self._env.get(name) for maker in MAKERS for name in (*maker.keys, *maker.bases))
        return has_key and bool(RUNS_CODE.fullmatch(self.file.rpartition("/")[2]) or self._is_script())

    def _is_script(self) -> bool:
        path = (
            self.cwd / self.file if "/" in self.file else shutil.which(self.file, path=self._env.get("PATH"))
        )
        with suppress(OSError), Path(path or os.devnull).open("rb", buffering=0) as file:
            return file.read(2) == b"#!"
        return False


def bases(env: Mapping[str, str], always: Maker | None = None) -> dict[str, str]:
    """Where the program would send its requests, by the variable that says so, or would."""
    found: dict[str, str] = {}
    for maker in MAKERS:
        named = {name: env[name] for name in maker.bases if env.get(name)}
        if maker is always or (not named and any(map(env.get, maker.keys))):
            named.setdefault(maker.bases[0], maker.url)
        found |= named
    return found


def past_proxies(env: Mapping[str, str]) -> dict[str, str]:
    """A proxy on another host could not reach the relay."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    spared = env.get("no_proxy") or env.get("NO_PROXY")
    hosts = "*" if spared == "*" else ",".join(filter(None, [spared, "127.0.0.1"]))
    return {"no_proxy": hosts, "NO_PROXY": hosts}
