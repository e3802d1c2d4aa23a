"""How long an order would have taken, had its buyer and its recorded calls been as slow as they were."""

from collections.abc import Collection, Iterable, Iterator

from finch_agent.durable.row import Kind, Row
from finch_agent.protocol.times import read_time
from finch_devkit.testing.exports.folder import Export

Span = tuple[float, float]


def seconds_of(
    export: Export, used: Collection[str], rows: Iterable[Row], began: float, ended: float
) -> float:
    """`used` are the keys of the export's rows that answered a call, and `rows` are the trial's own."""
    stood_at = read_time(export.order["ended_at"]) if export.order["ended_at"] else export.clock.now
    then = _spans([each.row for each in export.saved], export.clock.started_at, stood_at)
    now = _spans(sorted(rows, key=lambda row: row.started_at or row.saved_at), began, ended)
    recorded = _covered(span for row, span in then if row.key in used)
    # The gap round a question also holds unsaved work, which has now been done again.
    return ended - began + max(0, recorded - _covered(span for row, span in now if row.kind is Kind.QUESTION))


def _spans(rows: list[Row], began: float, ended: float) -> Iterator[tuple[Row, Span]]:
    """A question has no times, so it is taken to fill the gap between the work before and after it."""
    idle_since, waiting = began, list[Row]()
    for row in rows:
        if row.kind is Kind.QUESTION:
            waiting.append(row)
        elif row.started_at and row.kind is not Kind.CLOCK:
            yield from ((question, (idle_since, row.started_at)) for question in waiting)
            yield row, (row.started_at, end := max(row.started_at + (row.seconds or 0), row.until))
            idle_since, waiting = max(idle_since, end), []
    yield from ((question, (idle_since, ended)) for question in waiting)


def _covered(spans: Iterable[Span]) -> float:
    seconds = reached = 0.0
    for start, end in sorted(spans):
        seconds, reached = seconds + max(0, end - max(start, reached)), max(reached, end)
    return seconds
