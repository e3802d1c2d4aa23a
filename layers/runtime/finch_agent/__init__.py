"""Write a Finch agent: `from finch_agent import Agent`. These ten names are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Agent", "Ask", "Busy", "Canceled", "Fail", "Task", "Turn", "ask_buyer", "current_task", "saved"]

if TYPE_CHECKING:
    from finch_agent.errors import Busy, Canceled, Fail
    from finch_agent.sdk.agent import Agent
    from finch_agent.sdk.questions import Ask
    from finch_agent.sdk.task import Task
    from finch_agent.sdk.tools import ask_buyer, current_task, saved
    from finch_agent.sdk.turn import Turn
else:
    # On demand, so that the functions that run no agent do not import the SDK.
    _HOMES = {"Agent": "agent", "Ask": "questions", "Task": "task", "Turn": "turn"}
    _HOMES |= dict.fromkeys(("ask_buyer", "current_task", "saved"), "tools")

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = f"sdk.{_HOMES[name]}" if name in _HOMES else "errors"
        return getattr(import_module(f"{__name__}.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
