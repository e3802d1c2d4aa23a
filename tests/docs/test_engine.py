"""The tables in docs/engine.md are drawn from the rules. Run this module to print them."""

from pathlib import Path

import pytest

from finch_agent.durable.rules import DECIDE, SETTLE

PAGE = Path(__file__).parents[2] / "docs/engine.md"


def table(*rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def decide_table():
    rows = [(f"`{state}`" if state else "No row", *moves) for state, moves in DECIDE.items()]
    return table(("The row", "A call that may repeat", "Any other effect"), *rows)


def settle_table():
    rows = [(ending, f"`{state}`", move) for ending, (state, move) in SETTLE.items()]
    return table(("How the try ended", "The row becomes", "Next"), *rows)


DRAWINGS = (decide_table, settle_table)


@pytest.mark.parametrize("draw", DRAWINGS)
def test_the_page_shows_the_engines_rules(draw):
    advice = "Paste the output of `python tests/docs/test_engine.py` into docs/engine.md."
    assert f"\n\n{draw()}\n" in PAGE.read_text("utf-8"), advice


if __name__ == "__main__":
    print(*(draw() for draw in DRAWINGS), sep="\n")
