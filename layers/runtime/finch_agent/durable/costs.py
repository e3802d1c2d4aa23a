"""The driver's part in a call that is paid for by the try. No try goes uncounted, and none is counted twice.

A row's usage is that of all its tries. Under a budget, a try is stored with an estimate before it starts, but
the ledger is not told. So a run counts that estimate only if an earlier run died in the try.
"""

import os
from collections.abc import Generator
from contextlib import suppress

from finch_agent.durable.branches import running_loop
from finch_agent.durable.call import Call, Cost
from finch_agent.durable.outcomes import Overtaken, Pause
from finch_agent.durable.row import Row, State
from finch_agent.durable.run import Run

CUT_OFF = "interrupted"


def paid_key() -> str:
    """For a row that only counts a cost, which no replay looks for."""
    return f"paid:{os.urandom(8).hex()}"


def reserve(run: Run, call: Call) -> Generator[float, None, None]:
    for seconds in call.cost.reserve(running_loop() if call.is_async else None) if call.cost else ():
        yield seconds
        run.refuse_if_stopping()
        run.refuse_if_ended()


def store_as_begun(run: Run, call: Call, row: Row) -> None:
    if call.cost and call.cost.is_capped and run.context:
        with run.strictly():
            run.ledger.make_room(row.key)
        run.write(row._replace(state=State.STARTED, usage=call.cost.if_cut_off(row)), for_later=True)


def count_cut_off(run: Run, call: Call, cost: Cost, row: Row) -> None:
    """A timer or a cancel has stopped the try. An equal call goes on from its row."""
    if not isinstance(run.stop, Overtaken):
        state = State.STARTED if row.effect else State.WAITING
        call.written(row := row._replace(state=state, until=0, error=CUT_OFF, usage=cost.if_cut_off(row)))
        with suppress(Pause):  # which has been noted
            run.write(row)
