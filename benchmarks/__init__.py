"""Measurements. docs/evidence.md gives their figures."""
