"""The engine: every piece of an order's work is a Call, and its record is a Row. See docs/engine.md."""
