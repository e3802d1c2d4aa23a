"""The one way to load an agent and say what it offers: for the runtime, the fixture and the commands."""

import importlib
import json
import traceback
from typing import Any, NamedTuple

from finch_agent.adapters import hooks
from finch_agent.errors import Misuse
from finch_agent.sdk.agent import Agent


class Description(NamedTuple):
    # By `conversation_turn`, `task` or `generation`: its Offer IDs, with None for "every other Offer".
    modes: dict[str, list[str | None]]
    # `input_schema`, `output_schema`, `example` (which may be None) and `preflight` (a bool).
    direct: dict[str, Any] | None


def load_agent() -> Agent:
    """Its folder must be on the import path, and its settings and secrets in the environment."""
    hooks.install(hooks.SOURCES)
    return agent_in(importlib.import_module("app"))


def agent_in(app: object) -> Agent:
    agent = getattr(app, "agent", None)
    if not isinstance(agent, Agent):
        raise Misuse("agent/app.py must have the line `agent = Agent()`.")
    return agent


def describe(agent: Agent) -> Description:
    """Raises Misuse if Finch would refuse the Direct API's schemas or its example."""
    modes = {mode.value: list(kind.handlers) for mode, kind in agent._modes.items() if kind.handlers}
    if (api := agent._direct) is None:
        return Description(modes, None)
    api.verify()
    schemas = {"input_schema": api.input.schema, "output_schema": api.output.schema}
    return Description(modes, schemas | {"example": api.example, "preflight": agent._preflight is not None})


def read_settings(text: str) -> dict[str, str]:
    """The environment variables that the Settings output of agent/resources.yaml stands for."""
    try:
        entries = json.loads(text or "{}").items()
    except (ValueError, AttributeError):
        raise Misuse("The Settings output of agent/resources.yaml must be a JSON object.") from None
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in entries}


def import_trace(error: BaseException) -> str:
    """The traceback of a failed import, from the agent's own code down."""
    report = traceback.TracebackException.from_exception(error)
    while report.stack and report.stack[0].name != "<module>":
        del report.stack[0]
    return "".join(report.format()).rstrip()
