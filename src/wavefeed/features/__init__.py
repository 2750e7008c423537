"""Spectrograms and log-mel features."""
