"""Results and errors, to and from the bytes that are saved."""
