"""A synthetic corpus to try wavefeed on."""
