"""The Direct API: its schemas, its values and one request."""
