"""Progress reports, and the look at the task that comes before anything new."""

import math

from finch_agent.durable.stopping import Stopping
from finch_agent.errors import Misuse
from finch_agent.protocol import replies
from finch_agent.protocol.documents import Document

WRITE_SECONDS = 2
# A look is trusted for this long. Before the agent's own work, which may do anything, it must be fresher.
LOOK_SECONDS, FRESH_SECONDS = 1, 0.25
MAX_STAGE_LENGTH = 200


class Progress:
    def __init__(self, run: Stopping) -> None:
        self._run = run
        # A run that begins after the end only replays to where the task stood, and is told there.
        self.late = run.ended
        self._percent = 0
        self._pending: Document | None = None
        self._written_at = -math.inf
        self._looked_at = run.host.now()

    def report(self, stage: str, percent: float | None) -> None:
        if percent is not None:
            if not isinstance(percent, int | float) or not math.isfinite(percent):
                raise Misuse(f"percent must be a number from 0 to 100, not {percent!r}")
            self._percent = min(100, max(0, round(percent)))
        self._run.refuse_if_stopping()
        if not (self.late or self._run.replaying):
            stage = str(stage).strip()[:MAX_STAGE_LENGTH] or "Working"
            self._pending = replies.progress(stage, self._percent)
            self.check(flush=self._run.host.now() - self._written_at >= WRITE_SECONDS)

    def check(self, flush: bool = True, every: float = FRESH_SECONDS) -> None:
        """Held-back progress goes out, and a cancel is raised."""
        self.look(flush, every)
        self._run.refuse_if_ended()

    def look(self, flush: bool = False, every: float = LOOK_SECONDS) -> None:
        run, now, progress = self._run, self._run.host.now(), None
        if flush and self._pending:
            progress, self._pending, self._written_at = self._pending, None, now
        if run.durable and not run.ended and (progress or now - self._looked_at >= every):
            with run.noting():
                run.host.checkpoint(progress)
            self._looked_at = run.host.now()
        if run.ended:
            run.cancel_async_calls()
