"""`finch-agent trial`: today's agent on past orders, with live model calls and no other effect."""
