"""A trial's progress and its sums, for a terminal."""

from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from finch_agent.protocol.documents import Document
from finch_devkit.operate.orders.usage import dollars
from finch_devkit.operate.terminal import columns, quoted
from finch_devkit.stack.display import harmless
from finch_devkit.trial.margins import SIDES
from finch_devkit.trial.news import How
from finch_devkit.trial.page import cost, signed
from finch_devkit.trial.running import Heard
from finch_devkit.trial.trial import Trial


class _Progress(Console):
    def on_broken_pipe(self) -> None:
        """The page is still worth writing."""
        self.quiet = True


def run_with_progress(trial: Trial, scratch: Path) -> None:
    console, count = _Progress(stderr=True, highlight=False, soft_wrap=True), len(trial.sources)
    console.print(
        Text(f"Trying {count:,} order{'s' * (count != 1)}, with a budget of {dollars(trial.budget)}.")
    )

    def working(heard: Heard) -> None:
        usage, place = heard.usage, f"Order {trial.passed + 1} of {count}"
        status.update(
            f"{place}: {usage.model_calls:,} model calls. {dollars(trial.spent + usage.usd)} spent in all."
        )

    def tried(order: Document) -> None:
        before, after = (order[side] for side in SIDES)
        change = f"{before['status']} → {after['status']}, {cost(before)} → {cost(after)}"
        marks = dict.fromkeys(
            f"{each['name']}: {each['how']}" for each in order["effects"] if each["how"] != How.SAME
        )
        code = after["error"] and after["error"]["code"]
        notes = filter(None, [after["note"], code, after.get("score_error"), *marks, *order["notes"]])
        lines = [
            f"{trial.passed:>{len(str(count))}}/{count}  {order['task_id']}  {change}",
            *map(quoted, notes),
        ]
        console.print(Text(harmless("\n".join(lines))))

    with suppress(OSError), console.status("Starting") as status:
        trial.run(scratch, working, tried)


def summary(trial: Document) -> str:
    def row(offer: Document) -> list[str]:
        before, after, change = offer["before"], offer["after"], offer["margin_change_usd"]
        scores = "-" if after["score"] is None else f"{before['score']:.3g} → {after['score']:.3g}"
        return [
            offer["name"],
            f"{offer['compared']} of {offer['orders']}",
            f"{before['completed']} → {after['completed']}",
            f"{cost(before)} → {cost(after)}",
            "-" if change is None else signed(change),
            *[scores] * trial["scored"],
        ]

    head = ["OFFER", "COMPARED", "COMPLETED", "COST", "CHANGE IN MARGIN", *["SCORE"] * trial["scored"]]
    spent = "about " * trial["is_estimated"] + dollars(trial["spent_usd"])
    left = f" Orders not tried: {trial['not_tried']:,}." if trial["not_tried"] else ""
    lines = [
        f"\n{columns([head, *map(row, trial['offers'])])}\n",
        *trial["skipped"],
        *([trial["stopped"] + left] if trial["stopped"] else []),
        f"Spent {spent} of {dollars(trial['budget_usd'])}. Wrote {trial['page']}",
        "It holds buyers' data: share it with care, and delete it when you are done.",
    ]
    return harmless("\n".join(lines))
