"""Which of an export's rows a replay takes as saved, and which work it does again.

Finished work stays saved. The step whose error ended the order loses its row, so that it runs and a
debugger can reach it. An error that the order survived stays saved: a model may have been told of it.

A model call inside a step that runs again has been paid for, but the journal never replays it. So it goes
to the spare replies, which stand in for the model. So does a call whose key no longer fits its request,
because the export took a secret out of it.
"""

from collections.abc import Collection
from typing import NamedTuple

from finch_agent.durable.ports import FINISHED
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.folder import Export, Saved

COMPARED = 200  # characters of an error. A long traceback has lost its middle


class Choice(NamedTuple):
    journal: list[Saved]
    spare: list[Saved]


def choose(export: Export, again: Collection[str], live: bool) -> Choice:
    rows = [row for row in export.saved if row.kind != "diverged" and (row.kind != "model" or row.reply)]
    if unknown := set(again) - {name for row in rows for name in (row.name, row.key)}:
        names = ", ".join(dict.fromkeys(repr(row.name) for row in rows)) or "nothing"
        raise Problem(f"The order saved nothing named {min(unknown)!r}. It has {names}.")
    named = {row.key for row in rows if row.name in again or row.key in again}
    if live and rows and rows[-1].kind == "model" and rows[-1].facts["error"]:
        named.add(rows[-1].key)
    rows = [row for row in rows if row.key not in named and not _broke_the_order(row, export)]
    rows = [row for row in rows if row.key.startswith("paid:") or not named & set(_within(row))]
    finished = {row.key for row in rows if row.facts["state"] in FINISHED}
    repeated = [row for row in rows if _is_repeated(row, finished)]
    # The last run's calls are made again, and so counted again. What earlier runs paid stays on the meter.
    last_run = {_subject(row): row.facts.get("run") for row in repeated}
    spare = [row for row in repeated if row.facts.get("run") == last_run[_subject(row)]]
    keys = {row.key for row in spare}
    return Choice([row for row in rows if row.key not in keys], [row for row in spare if row.request])


def _broke_the_order(row: Saved, export: Export) -> bool:
    state, error = row.facts["state"], row.facts.get("error")
    if row.kind not in ("step", "tool") or not error:
        return False
    return state == "raised" or (
        state in ("failed", "started") and error[:COMPARED] in (export.order["cause"] or "")
    )


def _is_repeated(row: Saved, finished: set[str]) -> bool:
    if row.key.startswith("paid:"):
        return not finished & set(_within(row))
    return bool(row.request and not row.key.startswith(f"model:{row.request.digest}#"))


def _within(row: Saved) -> list[str]:
    return list(row.facts.get("within", ()))


def _subject(row: Saved) -> str:
    return row.request.digest if row.request else row.name
