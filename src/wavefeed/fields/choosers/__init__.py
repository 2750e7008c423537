"""Choosing what is read: which clip, and which part of it."""
