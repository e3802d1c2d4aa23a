"""The state diagram in docs/architecture.md is drawn from TRANSITIONS. Run this module to print it."""

from pathlib import Path

from finch_agent.protocol.lifecycle import TRANSITIONS, Status


def diagram():
    arrows = [f"{start} --> {end}: {why}" for start, ends in TRANSITIONS.items() for end, why in ends.items()]
    lines = ["stateDiagram-v2", f"[*] --> {Status.QUEUED}: accepted", *arrows]
    return "```mermaid\n" + "\n    ".join(lines) + "\n```"


def test_the_docs_show_the_transition_table():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    assert diagram() in page, "Paste the output of `python tests/tasks/test_diagram.py` into that page."


if __name__ == "__main__":
    print(diagram())
