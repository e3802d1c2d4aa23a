"""What runs inside the agent's processes."""
