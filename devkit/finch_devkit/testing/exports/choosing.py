"""Which of an export's rows a replay takes as saved, and which work it does again.

Finished work stays saved. The step whose error ended the order loses its row, so that it runs and a
debugger can reach it. An error that the order survived stays saved: a model may have been told of it.

A model call inside a step that runs again has been paid for, but the journal never replays it. So it goes
to the spare replies, which stand in for the model. So does a call whose key no longer fits its request,
because the export took a secret out of it.

The clock's readings have a row of their own in an export, so none is lost with the row that carried it.

Today's agent gives its own reply and files. Only an earlier release's file stays, since it was saved as it
was attached.
"""

from collections.abc import Collection
from typing import NamedTuple

from finch_agent.adapters.http.records import REST
from finch_agent.durable.row import Kind, Row, State
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.folder import Export, Saved
from finch_devkit.testing.replaying import is_aside, names_of

COMPARED = 200  # characters of an error. A long traceback has lost its middle

OF_THE_JOURNAL = (Kind.CLOCK, Kind.HTTP, Kind.MCP)  # a run reads these rows even if no call comes for them


class Choice(NamedTuple):
    journal: list[Saved]
    spare: list[Saved]


def choose(export: Export, again: Collection[str], live: bool) -> Choice:
    saved = {each.row.key: each for each in export.saved if _is_work(each)}
    rows = [each.row for each in saved.values()]
    names = dict.fromkeys(name for row in rows for name in _names(row))
    if unknown := set(again) - {*names, *saved}:
        known = ", ".join(map(repr, names)) or "nothing"
        raise Problem(f"The order saved nothing named {min(unknown)!r}. It has {known}.")
    named = {row.key for row in rows if {row.key, *_names(row)} & set(again)}
    last = next((row for row in reversed(rows) if not is_aside(row)), None)
    if live and last and last.kind in (Kind.MODEL, Kind.HTTP, Kind.MCP) and last.error and not last.effect:
        named.add(last.key)
    named |= {key + REST for key in named}
    rows = [row for row in rows if row.kind is not Kind.FILE or row.branch is None]
    rows = [row for row in rows if row.key not in named and not _broke_the_order(row, export)]
    rows = [row for row in rows if not (row.replayed and named & set(row.within))]
    finished = {row.key for row in rows if row.finished}
    repeated = [saved[row.key] for row in rows if _is_repeated(saved[row.key], finished)]
    # The last run's calls are made again, and so counted again. What earlier runs paid stays on the meter.
    last_run = {_subject(each): each.row.run for each in repeated}
    spare = {each.row.key: each for each in repeated if each.row.run == last_run[_subject(each)]}
    journal = [saved[row.key] for row in rows if row.key not in spare]
    return Choice(journal, [each for each in spare.values() if each.reply])


def _is_work(saved: Saved) -> bool:
    kind = saved.row.kind
    if kind is Kind.HTTP:  # the export leaves out a reply that it cannot search for secrets
        return saved.record is not None or not saved.row.finished
    if kind is Kind.MODEL:  # one that was cut off, or only counted, has a cost and no reply
        return saved.reply is not None or not (saved.row.finished and saved.row.replayed)
    return kind not in (Kind.DIVERGED, Kind.REPLY)


def _names(row: Row) -> list[str]:
    """A file that a step attached is made again by that step."""
    is_done_again = row.replayed or row.kind not in OF_THE_JOURNAL
    return is_done_again * [*names_of(row), *(file.name for file in row.files)]


def _broke_the_order(row: Row, export: Export) -> bool:
    if row.kind not in (Kind.STEP, Kind.TOOL) or row.state not in (State.RAISED, State.FAILED):
        return False
    return not (row.finished or row.effect) or row.error[:COMPARED] in (export.order["cause"] or "")


def _is_repeated(saved: Saved, finished: set[str]) -> bool:
    if saved.row.kind in OF_THE_JOURNAL:
        return False
    if not saved.row.replayed:
        return not finished & set(saved.row.within)
    return bool(saved.digest and saved.digest not in saved.row.key)


def _subject(saved: Saved) -> str:
    return saved.digest or saved.row.name
