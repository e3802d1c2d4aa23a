"""Each adapter turns something that an agent does into calls of the engine."""
