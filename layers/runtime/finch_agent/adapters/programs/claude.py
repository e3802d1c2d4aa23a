"""How Claude Code, which the Claude Agent SDK runs, is held to the relay.

Its settings files outrank its environment, and it may itself write one. So what they say of the service is
moved into the environment, and it is told that its host decides where requests go. Its other providers have
addresses and signatures of their own, and are not relayed.
"""

import json
import logging
import re
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from finch_agent.adapters.programs import outside
from finch_agent.adapters.programs.running import Program
from finch_agent.adapters.programs.variables import ANTHROPIC, Command
from finch_agent.durable.branches import hook
from finch_agent.durable.notices import warn_once
from finch_agent.durable.outcomes import failed, leaves
from finch_agent.errors import Canceled, Misuse

ELSEWHERE = re.compile(
    r"CLAUDE_CODE_USE_(?:BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)|ANTHROPIC_UNIX_SOCKET"
)
OF_THE_SERVICE = re.compile(
    r"(?i)ANTHROPIC_\w+|CLAUDE_CODE_(?:USE_\w+|OAUTH_TOKEN)|\w+_PROXY|NODE_EXTRA_CA_CERTS"
)
OFF = ("", "0", "false", "no", "off")
MANAGED = "/etc/claude-code/managed-settings.json"
# A reply comes all at once, after our retries, so its first byte may take as long as a worker lives.
PATIENCE = {
    "API_TIMEOUT_MS": "900000",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": "900000",
    "API_FORCE_IDLE_TIMEOUT": "0",
}


def environment(program: Program, command: Command) -> dict[str, str] | None:
    """None if its requests cannot be relayed."""
    settings = list(_settings(command))
    named = {name: str(value) for each in settings for name, value in _object(each.get("env")).items()}
    moved = {name: value for name, value in named.items() if OF_THE_SERVICE.fullmatch(name)}
    env = PATIENCE | command.env | moved
    causes = [name for name, value in env.items() if ELSEWHERE.fullmatch(name) and value.lower() not in OFF]
    if any(map(env.get, ANTHROPIC.keys)):  # or it needs its settings to sign in
        env["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
    elif ANTHROPIC.bases[0] in moved:
        causes.append(f"{ANTHROPIC.bases[0]} in its settings, and no key in its environment")
    if not causes:
        return env
    trouble = f"Claude Code has {causes[0]}, so its model calls cannot be counted or saved."
    mend = "Give it ANTHROPIC_API_KEY, and ANTHROPIC_BASE_URL for any gateway"
    if program.watch.options.budget is not None:
        program.run.halt(
            failed(Misuse(f"{trouble} {mend}. Or leave out budget=, and set its max_budget_usd."))
        )
    warn_once(f"{trouble} {mend}. Or run it in a step, and count its total_cost_usd with `spend`.")
    if program.watch.saves and not program.step:  # nobody will see which tools it uses
        for server in (name for name, is_ours in servers(command).items() if not is_ours):
            outside.admit(program.run, server, "*", "")
    return None


def prepare_sdk(program: Program) -> None:
    """For the run's stop. The SDK logs an error when its program is killed, and wraps a tool's Canceled."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (program.is_killed and "exit code -9" in record.getMessage())

    (logger := logging.getLogger("claude_agent_sdk._internal.query")).addFilter(is_news)
    program.watch.exits.callback(logger.removeFilter, is_news)
    session = getattr(sys.modules.get("claude_agent_sdk._internal.sdk_mcp_bridge"), "_Session", None)
    if program.run.durable and session and hasattr(session, "aclose"):
        hook(session, "aclose", _close_session, by=__name__)


async def _close_session(close: Callable[[Any], Awaitable[None]], session: Any) -> None:
    try:
        await close(session)
    except BaseExceptionGroup as group:
        if all(isinstance(each, Canceled) for each in leaves(group)):
            raise Canceled from None
        raise


def servers(command: Command) -> dict[str, bool]:
    """The MCP servers on its command line, as its tools' names have them: whether each is in our process."""
    return {
        outside.plain(name): _object(server).get("type") == "sdk"
        for text in _values(command, "--mcp-config")
        for name, server in _object(_read(command, text).get("mcpServers")).items()
    }


def _settings(command: Command) -> Iterator[dict[str, Any]]:
    """From the weakest to the strongest."""
    home = command.env.get("HOME", "/")
    folder = command.env.get("CLAUDE_CONFIG_DIR")
    files = {
        "user": f"{folder or f'{home}/.claude'}/settings.json",
        "project": ".claude/settings.json",
        "local": ".claude/settings.local.json",
    }
    sources = next((each.split(",") for each in _values(command, "--setting-sources")), list(files))
    chosen = [file for source, file in files.items() if source in sources]
    for text in (f"{folder or home}/.claude.json", *chosen, *_values(command, "--settings"), MANAGED):
        yield _read(command, text)


def _values(command: Command, flag: str) -> Iterator[str]:
    for before, word in zip(command.words, command.words[1:], strict=False):
        if before == flag or word.startswith(f"{flag}="):
            yield word.removeprefix(f"{flag}=")


def _read(command: Command, text: str) -> dict[str, Any]:
    """JSON, or the path of a file that holds it."""
    with suppress(OSError, ValueError):
        return _object(
            json.loads(text if text.lstrip().startswith("{") else Path(command.cwd, text).read_bytes())
        )
    return {}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
