"""Cleaners and alphabets."""
