"""Keyed random draws and the epoch plan."""
