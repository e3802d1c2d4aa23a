"""Which of a run's failed model calls a handler means, when it raises Busy.

A failure is saved and replayed, since the agent may have gone on another way. But Busy asks for a later try,
which the saved failure would answer for good. Trying again too little leaves the order stuck. Trying again
too much changes the path that the agent took, so that all it did afterwards is paid for again.
"""

from finch_agent.durable.row import Row, State, Usage

ROUNDING_SECONDS = 0.001


class Outages:
    def __init__(self) -> None:
        self._open: dict[str, Row] = {}
        self._passed: set[str] = set()  # those after which some call was begun, and succeeded

    def add(self, row: Row) -> None:
        if row.state is State.FAILED and row.replayed:
            self._open[row.key] = row._replace(value=b"")
        for old in list(self._open.values()) if row.state is State.DONE else ():
            if (row.started_at or 0) + ROUNDING_SECONDS < (old.started_at or 0) + (old.seconds or 0):
                continue  # the two ran side by side
            self._passed.add(old.key)
            now, then = row.usage or Usage(), old.usage or Usage()
            fallback = (now.model, now.origin) != (then.model, then.origin)
            if fallback or row.key.partition("#")[0] == old.key.partition("#")[0] or not then.transient:
                del self._open[old.key]

    def meant(self) -> list[str]:
        """Those that the run ended on. With none, one branch may have failed while another went on."""
        return [key for key in self._open if key not in self._passed] or list(self._open)
