"""Tries the orders one after another, for as long as the budget lasts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.stack.agent_files import read_secrets
from finch_devkit.trial.comparing import compare
from finch_devkit.trial.margins import by_offer
from finch_devkit.trial.news import BUDGET_SPENT, INTERRUPTED, Setup
from finch_devkit.trial.orders import Source
from finch_devkit.trial.running import Heard, run_order
from finch_devkit.trial.scoring import Score, add_scores


@dataclass
class Trial:
    app: Path
    listing: Listing
    sources: list[Source]
    budget: float
    allowed: list[str]
    real_aws: bool
    score: Score | None

    spent: float = 0
    orders: list[Document] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # why each order could not be read
    stopped: str | None = None  # why the rest were not tried

    @property
    def passed(self) -> int:
        return len(self.orders) + len(self.skipped)

    def run(self, scratch: Path, working: Callable[[Heard], None], tried: Callable[[Document], None]) -> None:
        """What has been paid for is kept, however it ends. `scratch` must last until the page is written."""
        values, secrets = read_secrets(self.app.parent), Secrets()
        secrets.add(values)
        try:
            for number, source in enumerate(self.sources):
                if self.stopped is None and round(self.budget - self.spent, 9) <= 0:
                    self.stopped = BUDGET_SPENT
                if self.stopped:
                    return
                (folder := scratch / str(number)).mkdir()
                try:
                    export = source(folder / "export")
                except Problem as problem:
                    self.skipped.append(secrets.for_screen(str(problem)))
                    continue
                left, seconds = self.budget - self.spent, export.clock.deadline - export.clock.started_at
                setup = Setup(
                    str(self.app), str(export.folder), str(folder), left, self.allowed, self.real_aws
                )
                heard = run_order(setup, values, seconds, working)
                self.spent = round(self.spent + heard.usage.usd, 9)
                if heard.stopped and heard.stopped["ends_trial"]:
                    self.stopped = secrets.for_screen(heard.stopped["why"])
                if heard.tmp:  # or its handler never began
                    self.orders.append(order := compare(export, heard, folder, secrets))
                    if self.score:
                        add_scores(order, self.score, secrets.for_screen)
                    tried(order)
        except KeyboardInterrupt:
            self.stopped = INTERRUPTED

    def document(self) -> Document:
        return {
            "format": 1,
            "budget_usd": self.budget,
            "spent_usd": self.spent,
            "stopped": self.stopped,
            "not_tried": len(self.sources) - self.passed,
            "skipped": self.skipped,
            "scored": self.score is not None,
            "offers": by_offer(self.orders, self.listing),
            "orders": self.orders,
        }
