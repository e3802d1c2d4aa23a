"""This process's first nursery. Only here do the function's side and the agent's meet."""

from functools import cache

from finch_agent.sandbox.parent.nursery import Nursery, first_nursery


@cache
def process_nursery() -> Nursery:
    return first_nursery(_import_agent)


def _import_agent(line: int, bell: int) -> None:
    """In a fork of the nursery, so that the function itself never loads the SDK."""
    from finch_agent.sandbox.child.imported import serve

    serve(line, bell)
