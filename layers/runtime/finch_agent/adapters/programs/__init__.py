"""Other programs that an order starts: their model calls, and when they are stopped."""
