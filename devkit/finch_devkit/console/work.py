"""An order's work as a reader follows it: its rows and what the log adds, each call under its own step."""

from collections.abc import Iterable
from dataclasses import replace

from finch_agent.durable.costs import CUT_OFF
from finch_agent.durable.row import Kind, Row, State
from finch_agent.redaction import Secrets
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.console.logged import SAVING
from finch_devkit.operate.orders.steps import Step, outline

as_logged = Secrets().for_log


def merged(saved: Iterable[Step], unsaved: Iterable[Step]) -> list[Step]:
    """A row has the last word, unless a later try has begun."""
    steps, left = [], {step.row.key: step for step in unsaved}
    for step in saved:
        row = step.row
        if row.error == CUT_OFF:  # its row waits for an equal call, which may never come
            step = replace(step, state="interrupted", ended_at=row.saved_at)
        if (begun := left.pop(row.key, None) or left.pop(as_logged(row.key), None)) is None:
            steps.append(step)
            continue
        tries, earlier = max(row.tries or 0, begun.row.tries or 0), [row.earlier_errors]
        is_later = row.state is State.STARTED or tries > (row.tries or 0)
        if row.kind is Kind.QUESTION:
            step = replace(step, started_at=min(begun.started_at, row.saved_at))
        elif is_later and not row.finished and begun.state in ("running", "interrupted", "failed"):
            earlier.append(row.error and f"Try {row.tries}: {row.error}")
            row = row._replace(error=begun.row.error)
            step = replace(step, state=begun.state, ended_at=begun.ended_at)
        errors = "\n".join(filter(None, [*earlier, begun.row.earlier_errors]))
        steps.append(replace(step, row=row._replace(tries=tries, earlier_errors=errors)))
    rest = [
        replace(step, state=step.state.replace(SAVING, "running")) for step in left.values() if step.state
    ]
    return steps + rest


def nested(steps: Iterable[Step], task: TaskRecord | None) -> list[Step]:
    """As an outline, in which every step that a call ran inside has a line."""
    run = task.fence if task and task.run_id else None
    found, state = {step.row.key: step for step in steps}, "running" if run else "unsaved"
    for step in sorted(found.values(), key=lambda step: step.place):
        within = tuple(_known(each, found) for each in step.row.within)
        for depth, key in enumerate(within):
            if key not in found:  # it has no row yet, and the log is late or gone
                found[key] = Step(_row_of(key, within[:depth]), state, step.started_at)
        # An effect is stored as it begins, and so is a model call under a budget.
        if run and (step.state, step.row.run, step.row.error) == ("started", run, ""):
            step = replace(step, state="running")
        found[step.row.key] = replace(step, row=step.row._replace(within=within))
    return outline(sorted(found.values(), key=lambda step: step.place))


def _known(key: str, found: dict[str, Step]) -> str:
    return logged if key not in found and (logged := as_logged(key)) in found else key


def _row_of(key: str, within: tuple[str, ...]) -> Row:
    """The key of a step or a tool holds its name."""
    if key.startswith(("step:", "tool:")):
        return Row.read(key, {"state": State.WAITING, "within": within})
    return Row(key, Kind.MCP if key.startswith("mcp:") else Kind.STEP, "", State.WAITING, within)
