"""What the agent offers, read in a function's own process so that `dev` never imports the agent."""

import json
from typing import Any

from finch_devkit.stack import LocalStack, probe


def describe(stack: LocalStack) -> dict[str, Any]:
    """Either `error` and perhaps a `headline` for it, or a `Description`'s fields and perhaps a `warning`."""
    outcome = stack.probe(f"{probe.__name__}.{probe.describe.__name__}")
    result: dict[str, Any] = json.loads(outcome.payload)
    return {"error": result["errorMessage"]} if outcome.failed else result
