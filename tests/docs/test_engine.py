"""The diagram and tables in docs/engine.md are drawn from the rules. Run this module to print them."""

from pathlib import Path

import pytest

from finch_agent.durable.row import State
from finch_agent.durable.rules import DECIDE, SETTLE, Move

PAGE = Path(__file__).parents[2] / "docs/engine.md"


def table(*rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def decide_table():
    rows = [(f"`{state}`" if state else "No row", *moves) for state, moves in DECIDE.items()]
    return table(("The row", "A call that may repeat", "Any other effect"), *rows)


def settle_table():
    rows = [(ending, f"`{state}`", move) for ending, (state, move) in SETTLE.items()]
    return table(("How the try ended", "The row becomes", "Next"), *rows)


def diagram():
    def node(each):
        return each.name if each else "NONE"

    lines = [f"{node(state)}[{state or 'no row'}]" for state in DECIDE]
    lines += [f"{node(move)}([{move}])" for move in Move if any(move in moves for moves in DECIDE.values())]
    for state, (ordinary, effect) in DECIDE.items():
        arrows = (
            {ordinary: "-- may repeat -->", effect: "-- effect -->"}
            if ordinary != effect
            else {effect: "-->"}
        )
        lines += [f"{node(state)} {arrow} {node(move)}" for move, arrow in arrows.items()]
    lines.append(f"{node(Move.EXECUTE)} -. an effect begins .-> {node(State.STARTED)}")
    lines += [
        f'{node(Move.EXECUTE)} -- "{ending}" --> {node(state)}' for ending, (state, _) in SETTLE.items()
    ]
    return "```mermaid\n" + "\n    ".join(["flowchart LR", *lines]) + "\n```\n"


DRAWINGS = (diagram, decide_table, settle_table)


@pytest.mark.parametrize("draw", DRAWINGS)
def test_the_page_shows_the_engines_rules(draw):
    advice = "Paste the output of `python tests/docs/test_engine.py` into docs/engine.md."
    assert f"\n\n{draw()}\n" in PAGE.read_text("utf-8"), advice


if __name__ == "__main__":
    print(*(draw() for draw in DRAWINGS), sep="\n")
