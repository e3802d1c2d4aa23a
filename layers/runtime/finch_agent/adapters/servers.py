"""A server that the order has started is new in each run, so a replay must talk to it again."""

from finch_agent.adapters.watching import Watch


def is_the_orders(watch: Watch, host: str, port: int) -> bool:
    return False
