"""Tries the orders one after another, for as long as the budget lasts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.testing.exports.folder import Export
from finch_devkit.trial.comparing import Comparison
from finch_devkit.trial.margins import by_offer
from finch_devkit.trial.news import BUDGET_SPENT, INTERRUPTED, Setup
from finch_devkit.trial.orders import Source
from finch_devkit.trial.running import Heard, run_order
from finch_devkit.trial.scoring import Score, add_scores


@dataclass
class Trial:
    app: Path
    values: dict[str, str]  # of the agent's variables
    listing: Listing
    sources: list[Source]
    budget: float
    allowed: list[str]
    real_aws: bool
    score: Score | None

    spent: float = 0
    is_estimated: bool = False  # some reply gave no count of its tokens
    orders: list[Document] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # why each of these is left out
    stopped: str | None = None  # why the rest were not tried

    @property
    def passed(self) -> int:
        return len(self.orders) + len(self.skipped)

    def run(self, scratch: Path, working: Callable[[Heard], None], tried: Callable[[Document], None]) -> None:
        """What has been paid for is kept, however it ends. `scratch` must last until the page is written."""
        (secrets := Secrets()).add(self.values)
        for number, source in enumerate(self.sources):
            if self.stopped is None and round(self.budget - self.spent, 9) <= 0:
                self.stopped = BUDGET_SPENT
            if self.stopped:
                return
            try:
                (folder := scratch / str(number)).mkdir()
                if order := self._try(source(folder / "export"), folder, secrets, working):
                    with suppress(OSError):  # nobody reads the progress any more
                        tried(order)
            except KeyboardInterrupt:
                self.stopped = INTERRUPTED
            except Exception as error:
                why = str(error) if isinstance(error, Problem) else repr(error)
                self.skipped.append(secrets.for_screen(f"Order {number + 1} is left out. {why}"))

    def _try(
        self,
        export: Export,
        folder: Path,
        secrets: Secrets,
        working: Callable[[Heard], None],
    ) -> Document | None:
        """None if its handler never began."""
        left, seconds = self.budget - self.spent, export.clock.deadline - export.clock.started_at
        setup = Setup(str(self.app), str(export.folder), str(folder), left, self.allowed, self.real_aws)
        heard = run_order(setup, self.values, seconds, working)
        self.spent = round(self.spent + heard.usage.usd, 9)
        self.is_estimated |= bool(heard.usage.estimated_calls)
        if heard.stopped and heard.stopped["ends_trial"]:
            self.stopped = secrets.for_screen(heard.stopped["why"])
        if not heard.tmp:
            return None
        self.orders.append(order := Comparison(export, heard, folder, secrets).document())
        if self.score:
            add_scores(order, self.score, secrets.for_screen)
        return order

    def document(self) -> Document:
        return {
            "format": 1,
            "budget_usd": self.budget,
            "spent_usd": self.spent,
            "is_estimated": self.is_estimated,
            "stopped": self.stopped,
            "not_tried": len(self.sources) - self.passed,
            "skipped": self.skipped,
            "scored": self.score is not None,
            "offers": by_offer(self.orders, self.listing),
            "orders": self.orders,
        }
