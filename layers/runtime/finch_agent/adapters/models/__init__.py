"""Recognises an agent's model calls at its HTTP client, and retries, meters and saves them."""
