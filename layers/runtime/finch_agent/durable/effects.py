"""When an effect is in doubt, beyond what its own row says.

A framework hands a tool's error to the model, which tries again. After an error nobody knows that nothing was
bought, so the same call is refused. After a timeout something may well have been, and the model may change a
word, so every call of that tool is.
"""

from typing import NoReturn

from finch_agent.durable.branches import Try, here, unheard
from finch_agent.durable.call import Call
from finch_agent.durable.notices import warn
from finch_agent.durable.outcomes import failed
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.run import Run
from finch_agent.errors import Fail

ONCE = "Where you know that nothing has happened, raise Busy or return a value that says so."
MENDS = {
    Kind.HTTP: (
        "request",
        "If it only reads, name it in Agent(reads=[...]). If it may repeat, give it an Idempotency-Key "
        "header, or make it in a @saved function.",
    ),
    Kind.MCP: (
        "MCP call",
        "If it may repeat, have its server mark it read-only or idempotent, or make it in a @saved function.",
    ),
}


def refuse(run: Run, row: Row) -> NoReturn:
    """Because that row is in doubt."""
    if run.cleaning:
        warn("a clean-up ends here, since an effect is in doubt", step=row.key)
    failure = Fail("step_in_doubt", "The task was interrupted in a step that must not run twice.")
    how = f"ended in {row.error}" if row.error else "started, and its result was never seen"
    what, mend = MENDS.get(row.kind) or (f"once=True {row.kind}", ONCE)
    shown = f"{row.name!r} ({row.arguments})" if row.kind in MENDS else repr(row.name)
    failure.add_note(
        f"The {what} {shown} {how}. So it was not called again: check whether it took effect. {mend}"
    )
    run.halt(failed(failure))


def refuse_if_in_doubt(run: Run, call: Call, key: str) -> None:
    """`key` is the call's own row."""
    if not call.tool:  # a request's client tries again as it would with no saving
        return
    own = {
        each for branch in (here(), *(step.caller for step in here().tries())) for each in branch.lineage()
    }
    lost = [each for each in list(unheard) if isinstance(each, Try) and each.caller.given_up]
    given_up = {
        one for each in lost if each.caller not in own for one in (each.row.key, *each.effects)
    } - run.heard
    with run.ledger.lock:
        rows = [row for each in {*run.ledger.unsure, *given_up} - {key} if (row := run.ledger.rows.get(each))]
    for row in rows:
        is_unknown = row.lost or row.state is State.STARTED or row.key in given_up
        if row.content == call.content or (is_unknown and row.tool == call.tool):
            refuse(run, row)


def leaked(attempt: Try) -> tuple[str, ...]:
    """A branch that outlives its step is some library's worker, and may have acted for another caller."""
    effects = list(attempt.effects.items())
    return tuple(key for key, by in effects if any(each.alive and each.maker for each in by.lineage()))
