"""What the model says to the benchmark's agents."""

import os
import re
import time

from finch_agent.adapters.models.exchange import Reply, Request
from finch_devkit.testing.model.dialects import Answer, ToolCall, speak

SUMMARY = "Sales rose in every region."


def prompt(calls: int) -> str:
    """For a run of framework/brain.py that makes so many model calls."""
    return f"Look up {calls - 1} regions."


class Analyst:
    """Calls the tool once for each region that it is asked for. With no tools, it writes 2 kB."""

    def __init__(self, seconds: float = 0) -> None:
        self.called_at: list[float] = []
        self._seconds = seconds

    def __call__(self, request: Request) -> Reply:
        self.called_at.append(time.time())
        time.sleep(self._seconds)
        text, calls, name = SUMMARY, [], os.urandom(12).hex()
        if not request.body.get("tools"):
            text = os.urandom(1000).hex()  # it compresses to half, as prose does
        else:
            first, *history = request.body["input"]
            wanted, done = re.search(r"(\d+) regions", first["content"]), len(history) // 2
            if wanted and done < int(wanted[1]):
                calls = [ToolCall(f"call_{name}", "look_up", {"region": done})]
        return speak(request, Answer(f"resp_{name}", request.model, text, calls, 1000, 50), finished=True)
