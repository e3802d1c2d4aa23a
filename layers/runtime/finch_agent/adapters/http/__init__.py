"""One adapter for each HTTP client. Each is handed its library, so that none is imported for nothing."""
