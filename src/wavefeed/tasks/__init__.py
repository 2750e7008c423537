"""Planned examples to a batch."""
