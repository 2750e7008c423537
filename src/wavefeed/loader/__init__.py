"""Threads, prefetch, state and the hand-over to the device."""
