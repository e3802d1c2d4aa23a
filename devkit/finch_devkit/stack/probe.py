"""A handler that only loads the agent, as a function does, so that a mistake shows when it is saved."""

import math
from typing import Any


def describe(event: object, context: object) -> dict[str, Any]:
    """Either `error` and perhaps a `headline` for it, or a `Description`'s fields and perhaps a `warning`."""
    # Imported here, so that only a function's process holds the runtime.
    from finch_agent.sandbox.messages import Describe, Unloaded
    from finch_agent.sdk.loading import Description
    from finch_agent.service.backend import process_backend

    if isinstance(trouble := process_backend().agent.ready(math.inf), Unloaded):
        return {"error": trouble.cause}
    found = process_backend().agent.run(Describe(), math.inf)
    if isinstance(found, Description):
        return found._asdict() | {"warning": process_backend().agent.warning}
    if isinstance(found, str):
        return {"error": found, "headline": "The Direct API is not valid, so health will fail."}
    return {"error": found.cause}
