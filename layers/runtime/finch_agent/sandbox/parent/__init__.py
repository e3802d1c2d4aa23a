"""The function's side: it has the agent's processes started and ended, and serves their calls."""
